import plain

import daskmr as mr


def write_both(orders):
    outputs = [
        mr.write_jsonl(orders, "orders", overwrite=True, compute=False),
        mr.write_text(orders.map(unit_price), "prices", overwrite=True, compute=False),
    ]
    mr.compute(outputs, workers=2)


def unit_price(order):
    return order["city"], order["cents"] // order["items"]


orders = mr.read_jsonl("orders.jsonl", split_size="100kB")
write_both(orders.filter(lambda order: order["items"]))
try:
    write_both(orders)
except mr.UserCodeError as error:
    assert "ZeroDivisionError" in str(error)

# One output of the second job failed, so neither was replaced.
assert plain.json_in("orders") == [order for order in plain.ORDERS if order["items"]]
assert plain.pairs_in("prices") == plain.UNIT_PRICES
assert plain.has_cluster()
