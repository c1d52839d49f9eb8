from contextlib import suppress

import plain

import daskmr as mr


class Sales(mr.Job):
    def mapper(self, line):
        with suppress(ValueError):  # which keeps the mapper in Python
            city, cents = line.split()
            mr.increment("Sales", city)
            yield city, int(cents)

    def reducer(self, city, cents):
        yield city, sum(cents)


result = mr.compute(Sales()(mr.read_text("sales")), cache="cache")
assert result.value == plain.CENTS
assert result.counters["Sales"] == dict(plain.COUNTS)
plain.check_reuse(result)
