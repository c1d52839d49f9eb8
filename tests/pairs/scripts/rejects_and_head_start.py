import os

import plain

from daskmr import JobError, read_text, write_text


def parse(line):
    city, cents = line.split()
    return city, int(cents)


sales = read_text("dirty.txt", split_size="10kB").map(parse)
# No task has more than one bad line, so only the job's total is over the limit.
try:
    write_text(sales, "out", max_bad_records=2)
except JobError as error:
    assert "max_bad_records" in str(error)
assert not os.path.exists("out")

write_text(sales, "out", max_bad_records=3)
assert plain.pairs_in("out") == [(order["city"], order["cents"]) for order in plain.ORDERS]
assert plain.rejects_in("out") == plain.BAD_LINES
assert plain.had_head_start()
