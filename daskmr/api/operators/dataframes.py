"""Bags to and from pandas and dask.dataframe, with no value changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

import dask.bag as db
import pyarrow as pa

from daskmr.api.bag import Bag, from_splits, plan_of
from daskmr.base.errors import JobError
from daskmr.columns.batches import AnyBatch
from daskmr.columns.frames import fields_of_frame
from daskmr.columns.rows import NamedColumns
from daskmr.columns.tables import (
    as_schema,
    batch_of_fields,
    common_schema,
    conform,
    converted,
    of_step,
    table_of,
)
from daskmr.io.storage.partitions import Records, SplitRecords, batches_of
from daskmr.io.storage.splits import SPLITS_MULTIPLE
from daskmr.plan.dask_graphs import step_of
from daskmr.plan.steps import Step, Transform
from daskmr.runtime.persisting import first_records

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

_BATCH_ROWS = 2**15
_STEP = "to_dask_dataframe"


def from_pandas(frame: pd.DataFrame | pd.Series, npartitions: int | None = None) -> Bag[dict[str, Any]]:
    """A frame's rows as dicts. Its index comes first, unless that is of ints and has no name.

    NA and NaT are None, and so is NaN among text. Among floats NaN stays NaN.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"n": pd.array([2**53 + 1, None])}, index=pd.Index(["01", "02"], name="state"))
    >>> from_pandas(frame).compute(scheduler="sync")
    [{'state': '01', 'n': 9007199254740993}, {'state': '02', 'n': None}]
    """
    if npartitions is not None and npartitions < 1:
        raise JobError(f"from_pandas: npartitions must be at least 1, not {npartitions}")
    count = npartitions or max(min(SPLITS_MULTIPLE, len(frame) // 1000), -(-len(frame) // 2**20), 1)
    cuts = [len(frame) * number // count for number in range(count + 1)]
    pieces = [_Piece(frame.iloc[start:end].copy(), start) for start, end in pairwise(cuts)]
    return from_splits(_Piece.batches, pieces, name="from_pandas")


def from_dask_dataframe(frame: dd.DataFrame | dd.Series) -> Bag[dict[str, Any]]:
    """The rows of a Dask data frame, as `from_pandas` gives them, in the same partitions. Nothing runs."""
    frames = step_of(frame.optimize())
    return Bag.of(Transform(name="from_dask_dataframe", inputs=(frames,), function=_partition_of_frame))


def _partition_of_frame(frame: pd.DataFrame | pd.Series, number: int) -> SplitRecords:
    return SplitRecords(_Piece.batches, _Piece(frame, 0))


class _Piece:
    """Some rows of a frame."""

    def __init__(self, frame: pd.DataFrame | pd.Series, start: int) -> None:
        self._frame, self._start = frame if frame.ndim == 2 else frame.to_frame(frame.name or "value"), start

    def __str__(self) -> str:
        return f"rows {self._start:,} to {self._start + len(self._frame):,} of a frame"

    def batches(self) -> Iterator[AnyBatch]:
        for start in range(0, len(self._frame), _BATCH_ROWS):
            yield batch_of_fields(fields_of_frame(self._frame.iloc[start : start + _BATCH_ROWS]))


def to_dask_dataframe(
    bag: db.Bag, schema: pa.Schema | Mapping[str, type | pa.DataType] | None = None
) -> dd.DataFrame:
    """A Bag's records as a Dask data frame, with the columns that `write_parquet` gives them.

    The columns have Arrow's types, so ints with gaps stay exact. Without a `schema`, they are those of the
    table reader that made the Bag, or else of its first records, which are computed now. A later value that
    would have given them other types is an error.
    """
    import dask.dataframe as dd

    source = plan_of(bag)
    known = source.schema() if schema is None else as_schema(schema)
    frame = partial(_frame, _sampled_schema(source) if known is None else known, known is None)
    frames: db.Bag = Bag.of(Transform(name=_STEP, inputs=(source,), function=frame, phase="write"))
    meta = frame([], 0)[0]
    return dd.from_delayed([one[0] for one in frames.to_delayed()], meta=meta, verify_meta=False)


def _frame(schema: pa.Schema, is_sampled: bool, partition: Records, number: int) -> list[pd.DataFrame]:
    import pandas as pd

    def fitted(fields: NamedColumns) -> pa.Table:
        try:
            if not is_sampled:
                return table_of(fields, schema)
            # 2.0 fits a column of ints, but with another split it would have made one of floats.
            fitting = conform(table := table_of(fields), schema)
            for field, wider in zip(schema, common_schema([schema, table.schema]), strict=True):
                if field.type != wider.type:
                    raise JobError(f"field {field.name!r}: it began as {field.type}, and needs {wider.type}")
            return fitting
        except JobError as error:
            raise JobError(f"{error}. Pass a schema= that holds every record.") from None

    tables = list(converted(_STEP, fitted, schema.names, batches_of(partition)))
    return [pa.concat_tables(tables or [schema.empty_table()]).to_pandas(types_mapper=pd.ArrowDtype)]


def _sampled_schema(source: Step) -> pa.Schema:
    samples = Transform(name=_STEP, inputs=(source,), function=_first_schemas, phase="write")
    return common_schema(first_records(samples, 1, None, {"quiet": True}))


def _first_schemas(partition: Records, number: int) -> list[pa.Schema]:
    """The schema of a partition's first records, if it has any."""
    schemas = [table.schema for table in islice(converted(_STEP, table_of, (), batches_of(partition)), 6)]
    with of_step(_STEP):
        return [common_schema(schemas)] if schemas else []
