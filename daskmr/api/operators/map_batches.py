"""`map_batches`: a function of whole columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import dask.bag as db
import pyarrow as pa

from daskmr.api.bag import Bag, plan_of
from daskmr.base.errors import JobError
from daskmr.columns.tables import as_schema
from daskmr.execution.map_batches import MapBatches
from daskmr.execution.tabulating import Tabulator
from daskmr.plan.steps import Gather, Step, Transform, name_of


def map_batches(
    bag: db.Bag,
    function: Callable[[Any], Any],
    *,
    format: Literal["arrow", "pandas"] = "arrow",
    schema: pa.Schema | Mapping[str, type | pa.DataType] | None = None,
    name: str | None = None,
) -> Bag[dict[str, Any]]:
    """Call `function` on a Bag's rows, many at a time: as an Arrow record batch, or as a pandas frame.

    It returns or yields record batches, tables, frames or dicts of columns, with any number of rows. The new
    Bag's records are dicts. Between a table reader and `fold_by_key(..., key=)` or a table writer, no Python
    object is made for a row. Where a batch ends is not defined, so the function should not depend on it.

    Every batch has the same columns and types: those of `schema`, or of the table reader that made the Bag.
    With neither, they are those that hold every record, and the records wait in scratch space until all
    are made.

    >>> from daskmr import from_sequence
    >>> sales = from_sequence([{"price": 2.5, "sold": 4}, {"price": 1.0, "sold": 3}])
    >>> takings = map_batches(sales, lambda frame: {"taken": frame.price * frame.sold}, format="pandas")
    >>> takings.compute(scheduler="sync")
    [{'taken': 10.0}, {'taken': 3.0}]
    """
    if format not in ("arrow", "pandas"):
        raise JobError(f'map_batches: format must be "arrow" or "pandas", not {format!r}')
    name = name or name_of(function, "map_batches")
    source, tabulator = with_one_schema(plan_of(bag), Tabulator(name), schema)
    operation = MapBatches(name, function, format, tabulator)
    return Bag.of(Transform(name=name, inputs=(source,), function=operation, phase="map"))


def with_one_schema(
    source: Step, tabulator: Tabulator, schema: pa.Schema | Mapping[str, type | pa.DataType] | None
) -> tuple[Step, Tabulator]:
    """A step with the source's rows, and a tabulator that gives all of its tables the same schema."""
    if schema is not None:
        return source, replace(tabulator, given=as_schema(schema))
    if (model := source.schema()) is not None:
        return source, replace(tabulator, model=model)
    spools = Transform(name="tabulate", inputs=(source,), function=tabulator.spool)
    common = Gather(name="schema", inputs=(spools,), merge=tabulator.schema_of_all, is_barrier=True)
    return Transform(name="cast", inputs=(spools, common), function=tabulator.unspool), tabulator
