import plain

import daskmr as mr


def parse(line):
    city, cents = line.split()
    mr.increment("Sales", city)
    return city, int(cents)


sales = mr.read_text("sales").map(parse)  # both outputs need it, and it is counted once
result = mr.compute(
    {
        "all": mr.write_text(sales, "all", compute=False),
        "cents": mr.write_text(mr.fold_by_key(sales, mr.folds.sum), "cents", compute=False),
    }
)
assert plain.pairs_in("all") == [(order["city"], order["cents"]) for order in plain.ORDERS]
assert plain.pairs_in("cents") == plain.CENTS
assert result.counters["Sales"] == dict(plain.COUNTS)
for output in ("all", "cents"):
    assert plain.report_in(output)["counters"]["Sales"] == dict(plain.COUNTS)
