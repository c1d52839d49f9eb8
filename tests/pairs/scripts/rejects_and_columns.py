from ast import literal_eval

import plain

import daskmr as mr

orders = mr.read_csv("orders.csv", types={"id": int, "cents": int, "items": int})
prices = orders.map(lambda order: (order["city"], order["cents"] // order["items"]))
result = mr.compute(prices, max_bad_records=10)
assert result.value == plain.UNIT_PRICES
# A reject has its whole row, with the column that nothing reads.
assert [literal_eval(reject.record) for reject in result.rejects] == plain.EMPTY_ORDERS
assert all("ZeroDivisionError" in reject.error for reject in result.rejects)
assert plain.ran_on_columns(result)
