"""Arrow's rows as a vector. A column is converted when a function first reads it."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmr.data import columns
from daskmr.data.columns import Array
from daskmr.vector.operations.times import Times
from daskmr.vector.vectors import (
    Dicts,
    Lists,
    Numbers,
    Texts,
    Vector,
    coded_by,
    from_floats,
    none_at,
    pack,
    replaced,
)

_PLAIN_TIMES = (pa.date32(), *map(pa.timestamp, ("s", "ms", "us")))
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


def rows_of(table: pa.Table | pa.RecordBatch) -> Dicts:
    return Dicts(table.schema.names, lambda name: from_arrow(table.column(name)), table.num_rows)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Vector:
    """The vector of `array.to_pylist()`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.type == pa.string_view():  # which Arrow cannot filter
        array = array.cast(pa.large_string())
    if array.null_count:
        valid = _bools(pc.is_valid(array))
        return replaced(none_at(valid), valid, lambda rows: from_arrow(array.drop_null()))
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return coded_by(
            from_arrow(array.dictionary), columns.numbers_of(array.indices.cast(pa.int64()), np.int64)
        )
    if types.is_integer(kind) and kind != pa.uint64():
        return Numbers(columns.numbers_of(array.cast(pa.int64()), np.int64))
    if kind in (pa.float32(), pa.float64()):
        return from_floats(columns.numbers_of(array.cast(pa.float64()), np.float64))
    if types.is_boolean(kind):
        return Numbers(_bools(array))
    if kind in (pa.string(), pa.large_string()):
        return Texts.from_arrow(array.cast(pa.large_string()))
    if kind in _PLAIN_TIMES:
        ticks = columns.numbers_of(array, np.int32 if kind == pa.date32() else np.int64)
        moments = ticks.astype(np.int64).view(f"M8[{getattr(kind, 'unit', 'D')}]")
        if (
            len(moments)
            and moments.min().astype("M8[D]") >= _FIRST_DAY
            and moments.max().astype("M8[D]") <= _LAST_DAY
        ):
            return Times(moments)
    if types.is_list(kind) or types.is_large_list(kind):
        offsets = columns.numbers_of(array.offsets.cast(pa.int64()), np.int64)
        return Lists.of(from_arrow(array.flatten()), offsets - offsets[0])
    if types.is_struct(kind) and len({one.name for one in kind}) == kind.num_fields:
        return Dicts([one.name for one in kind], lambda name: from_arrow(array.field(name)), len(array))
    return pack(array.to_pylist())


def _bools(array: pa.Array) -> Array:
    return columns.numbers_of(array.cast(pa.uint8()), np.uint8).view(np.bool_)
