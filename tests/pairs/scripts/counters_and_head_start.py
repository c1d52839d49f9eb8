import plain

from daskmr import Job, increment


class Sales(Job):
    reducers = 3

    def mapper(self, line):
        city, cents = line.split()
        increment("Sales", city)
        yield city, int(cents)

    def reducer(self, city, cents):
        yield city, sum(cents)

    combiner = reducer


for output in ("first", "second"):  # the second job's counters start from zero
    result = Sales().run("sales", output)
    assert sorted(plain.pairs_in(output)) == plain.CENTS
    assert result.counters["Sales"] == dict(plain.COUNTS)
    assert result.counters["Map-Reduce Framework"]["Map input records"] == len(plain.ORDERS)
assert plain.had_head_start()
