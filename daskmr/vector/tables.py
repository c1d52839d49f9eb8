"""Arrow's rows as a vector. A column is converted when a function first reads it."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from daskmr.data import arrow_compute as pc
from daskmr.data import columns
from daskmr.data.buffers import bits_of, to_numpy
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

_NUMBERS = frozenset(
    pa.type_for_alias(name) for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8")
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
        valid = bits_of(array, 0) if array.type in _NUMBERS else to_numpy(pc.is_valid(array))
        return replaced(none_at(valid), valid, partial(_without_nulls, array))
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return coded_by(from_arrow(array.dictionary), to_numpy(array.indices).astype(np.int64, copy=False))
    if kind in _NUMBERS:
        return _numbers(to_numpy(array))
    if types.is_boolean(kind):
        return Numbers(to_numpy(array))
    if kind in (pa.string(), pa.large_string()):
        return Texts.from_arrow(array)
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


def _without_nulls(array: pa.Array, rows: Array) -> Vector:
    return _numbers(to_numpy(array).take(rows)) if array.type in _NUMBERS else from_arrow(array.drop_null())


def _numbers(values: Array) -> Vector:
    if values.dtype.kind == "f":
        return from_floats(values.astype(np.float64, copy=False))
    return Numbers(values.astype(np.int64, copy=False))
