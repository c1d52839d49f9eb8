import plain

from daskmr import compute, map_reduce, read_jsonl

RATES = {"Lima": 0.27, "Oslo": 0.09, "Pune": 0.012}


def in_dollars(order):
    yield order["city"], order["cents"] * RATES.get(order["city"], 1.0) / 100


def total(city, dollars):
    yield city, sum(dollars)  # whose rounding depends on the version of Python


def expected():
    pairs = [pair for order in plain.ORDERS for pair in in_dollars(order)]
    return [(city, sum(dollars for key, dollars in pairs if key == city)) for city, _ in plain.COUNTS]


totals = map_reduce(read_jsonl("orders.jsonl", split_size="100kB"), in_dollars, total)
for rate in (0.09, 0.1):  # the workers stay, and the second job must not have the first one's constants
    RATES["Oslo"] = rate
    result = compute(totals, workers=2)
    assert result.value == expected()
    assert plain.ran_on_columns(result)
assert plain.has_cluster()
