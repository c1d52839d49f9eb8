import plain

from daskmr import compute, increment, read_text


def cents_of(line):
    increment("Lines", "parsed")  # a line that is set aside counts for nothing
    return int(line.split()[1])


result = compute(read_text("dirty.txt").map(cents_of).sum(), max_bad_records=3)
assert result.value == sum(order["cents"] for order in plain.ORDERS)
assert result.counters["Lines"] == {"parsed": len(plain.GOOD_LINES)}
assert result.counters["Map-Reduce Framework"]["Rejected records"] == len(plain.BAD_LINES)
assert plain.rejects_of(result) == plain.BAD_LINES
