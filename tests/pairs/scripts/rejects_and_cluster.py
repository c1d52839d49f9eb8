import plain

import daskmr as mr


class BadSale(Exception):
    def __init__(self, line, reason):
        super().__init__(f"{reason}: {line}")


def parse(line):
    city, _, cents = line.partition(" ")
    if not cents.isdigit():
        raise BadSale(line, "no amount")
    return city, int(cents)


sales = mr.read_text("dirty.txt", split_size="10kB").map(parse)
result = mr.compute(mr.fold_by_key(sales, mr.folds.sum), max_bad_records=3, workers=2)
assert result.value == plain.CENTS
assert plain.rejects_of(result) == plain.BAD_LINES
assert all(f"no amount: {reject.record}" in reject.error for reject in result.rejects)
assert plain.has_cluster()
