import plain

from daskmr import UserCodeError, compute, map_reduce, read_text


def parse(line):
    city, cents = line.split()
    yield city, int(cents)


def total(city, cents):
    yield city, sum(cents)


totals = map_reduce(read_text("dirty.txt"), parse, total)
result = compute(totals, cache="cache", max_bad_records=3)
assert result.value == plain.CENTS
assert plain.rejects_of(result) == plain.BAD_LINES
plain.check_reuse(result)

# What was kept under an allowance is no answer for a run that has none.
try:
    compute(totals, cache="cache")
except UserCodeError as error:
    assert "Oslo twelve" in str(error)
else:
    raise AssertionError("the bad lines went unseen")
