"""Put the customer's name on each order. `daskmr.join` does this for you; here is how it works.

Both tables are keyed by customer, and the customer's own row is sorted before the orders.

daskmr run examples/reduce_side_join.py examples/data/shop
"""

from collections.abc import Iterable, Iterator
from typing import Any

import daskmr as mr

Row = dict[str, Any]


class OrdersWithNames(mr.Job):
    def read(self, inputs: Any, **options: Any) -> Any:
        return mr.read_jsonl(inputs, **options)

    def mapper(self, row: Row) -> Iterator[tuple[str, Row]]:
        yield row["customer"], row

    def sort_values(self, row: Row) -> bool:
        return "order" in row

    def reducer(self, customer: str, rows: Iterable[Row]) -> Iterator[tuple[str, Any]]:
        name = None
        for row in rows:
            if "order" not in row:
                name = row["name"]
            elif name is None:
                mr.increment("Join", "Orders with no customer")
            else:
                yield customer, (name, row["order"], row["total"])
