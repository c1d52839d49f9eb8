from operator import add, itemgetter

import plain

import daskmr as mr

orders = mr.read_csv("orders.csv", types={"cents": int, "items": int})
sums = orders.foldby(itemgetter("city"), lambda total, order: total + order["cents"], 0, add, 0)
result = mr.compute(sums, cache="cache")
assert result.value == plain.CENTS
assert plain.IS_RERUN or plain.ran_on_columns(result)
plain.check_reuse(result)

# The same code reads another column in the second process.
FIELD = "items" if plain.IS_RERUN else "cents"
total = orders.map(lambda order: order[FIELD]).sum()
assert total.compute(cache="cache") == sum(order[FIELD] for order in plain.ORDERS)
