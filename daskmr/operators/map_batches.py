"""`map_batches`: a function of whole columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import dask.bag as db

from daskmr.bag import Bag, plan_of
from daskmr.errors import JobError
from daskmr.plan.steps import Transform, name_of
from daskmr.tasks.map_batches import MapBatches


def map_batches(
    bag: db.Bag,
    function: Callable[[Any], Any],
    *,
    format: Literal["arrow", "pandas"] = "arrow",
    name: str | None = None,
) -> Bag[dict[str, Any]]:
    """Call `function` on a Bag's rows, many at a time: as an Arrow record batch, or as a pandas frame.

    It returns or yields record batches, tables, frames or dicts of columns, with any number of rows. The new
    Bag's records are dicts. Between a table reader and `fold_by_key(..., key=)` or a table writer, no Python
    object is made for a row. Where a batch ends is not defined, so the function should not depend on it.

    >>> from daskmr import from_sequence
    >>> sales = from_sequence([{"price": 2.5, "sold": 4}, {"price": 1.0, "sold": 3}])
    >>> takings = map_batches(sales, lambda frame: {"taken": frame.price * frame.sold}, format="pandas")
    >>> takings.compute(scheduler="sync")
    [{'taken': 10.0}, {'taken': 3.0}]
    """
    if format not in ("arrow", "pandas"):
        raise JobError(f'map_batches: format must be "arrow" or "pandas", not {format!r}')
    name = name or name_of(function, "map_batches")
    operation = MapBatches(name, function, format)
    return Bag.of(Transform(name=name, inputs=(plan_of(bag),), function=operation, phase="map"))
