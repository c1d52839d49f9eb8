import plain

import daskmr as mr


def is_large(order):
    mr.increment("Cents", order["city"], order["cents"])
    if order["cents"] > 9_000:
        mr.increment("Orders", "large")
        return True
    return False


result = mr.compute(mr.read_jsonl("orders.jsonl").filter(is_large).pluck("id"))
assert result.value == [order["id"] for order in plain.ORDERS if order["cents"] > 9_000]
assert result.counters["Cents"] == dict(plain.CENTS)
assert result.counters["Orders"] == {"large": len(result.value)}
assert plain.ran_on_columns(result)
