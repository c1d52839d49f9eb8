"""Arrow's rows as a vector. A column is converted when a function first reads it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmr.data import columns
from daskmr.data.columns import Array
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


class TableRows(Dicts):
    """All the rows of a table, or some `rows` of a `whole` that has them all."""

    def __init__(
        self, table: pa.Table | pa.RecordBatch, whole: TableRows | None = None, rows: Array | None = None
    ) -> None:
        names = table.schema.names if whole is None else whole.names
        make = partial(_column, table) if whole is None or rows is None else partial(_rows_of, whole, rows)
        super().__init__(names, make, table.num_rows if rows is None else len(rows))
        self.table, self._whole, self._rows = table, whole, rows

    def take(self, rows: Array) -> Vector:
        return TableRows(
            self.table, self._whole or self, rows if self._rows is None else self._rows.take(rows)
        )

    def tolist(self) -> list[Any]:
        return (
            self.table if self._rows is None else self.table.take(columns.to_arrow(self._rows))
        ).to_pylist()


def _column(table: pa.Table | pa.RecordBatch, name: str) -> Vector:
    return from_arrow(table.column(name))


def _rows_of(whole: TableRows, rows: Array, name: str) -> Vector:
    return whole.field(name).take(rows)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Vector:
    """The vector of `array.to_pylist()`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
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
    if types.is_list(kind) or types.is_large_list(kind):
        offsets = columns.numbers_of(array.offsets.cast(pa.int64()), np.int64)
        return Lists.of(from_arrow(array.flatten()), offsets - offsets[0])
    if types.is_struct(kind) and len({one.name for one in kind}) == kind.num_fields:
        return Dicts([one.name for one in kind], lambda name: from_arrow(array.field(name)), len(array))
    return pack(array.to_pylist())


def _bools(array: pa.Array) -> Array:
    return columns.numbers_of(array.cast(pa.uint8()), np.uint8).view(np.bool_)
