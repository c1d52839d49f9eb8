"""`reduce_batches`: a function of whole groups, as columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import dask.bag as db
import pyarrow as pa

from daskmr.api.bag import Bag, plan_of
from daskmr.api.operators.map_batches import with_one_schema
from daskmr.base.errors import JobError, preview
from daskmr.execution.map_batches import MapBatches
from daskmr.execution.reduce_batches import ReduceBatches
from daskmr.execution.tabulating import Tabulator
from daskmr.plan.steps import Shuffle, name_of


def reduce_batches(
    bag: db.Bag,
    by: str | Sequence[str],
    function: Callable[[Any], Any],
    *,
    format: Literal["arrow", "pandas"] = "arrow",
    schema: pa.Schema | Mapping[str, type | pa.DataType] | None = None,
    npartitions: int | None = None,
    name: str | None = None,
) -> Bag[dict[str, Any]]:
    """Group a Bag's rows by the columns `by`, and call `function` on many whole groups at a time.

    The same as a stable sort by those columns, then `map_batches` with no batch ending inside a group. So
    groups come in key order, with a null key first, and each group's rows are in input order. A batch holds
    one group or many: the function should group it again, and not depend on where it ends. Each group must
    fit in a worker's memory; `fold_by_key` and `map_reduce` take larger ones.
    `schema` is as in `map_batches`.

    >>> from daskmr import from_sequence
    >>> sales = from_sequence([{"shop": shop, "sold": sold} for shop, sold in zip("baba", [1, 2, 4, 8])])
    >>> def medians(frame):
    ...     return frame.groupby("shop").median()
    >>> reduce_batches(sales, "shop", medians, format="pandas").compute(scheduler="sync")
    [{'shop': 'a', 'sold': 5.0}, {'shop': 'b', 'sold': 2.5}]
    """
    columns = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not columns or not all(isinstance(column, str) for column in columns):
        raise JobError(f"reduce_batches: by must be a column's name or a list of names, not {preview(by)}")
    if format not in ("arrow", "pandas"):
        raise JobError(f'reduce_batches: format must be "arrow" or "pandas", not {format!r}')
    name = name or name_of(function, "reduce_batches")
    keys = tuple(map(str, columns))
    source, tabulator = with_one_schema(plan_of(bag), Tabulator(name, keys), schema)
    operation = ReduceBatches(keys, MapBatches(name, function, format, tabulator))
    return Bag.of(Shuffle(name=name, inputs=(source,), operation=operation, ranges=npartitions))
