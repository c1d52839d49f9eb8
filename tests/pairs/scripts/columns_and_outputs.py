import plain
import pyarrow.parquet as pq

import daskmr as mr

orders = mr.read_csv("orders.csv", types={"id": int, "cents": int, "items": int})
large = orders.filter(lambda order: order["cents"] > 5_000)
# One output needs every column, and the other needs one.
result = mr.compute(
    [
        mr.write_parquet(large, "large", compute=False),
        mr.write_text(large.map(lambda order: order["city"]).frequencies(), "counts", compute=False),
    ]
)
expected = [order for order in plain.ORDERS if order["cents"] > 5_000]
assert pq.read_table(result.value[0].paths).to_pylist() == expected
assert plain.pairs_in("counts") == plain.totals((order["city"], 1) for order in expected)
assert plain.ran_on_columns(result)
