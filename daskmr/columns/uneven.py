"""Dicts whose keys differ, as parsed JSON's do, as a table. A key that a dict lacks is a null."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from daskmr.columns.arrays import MisfitError, array_of, field_names
from daskmr.columns.arrow import to_arrow
from daskmr.columns.batches import AnyBatch, Rows, VectorBatch
from daskmr.columns.buffers import Array, bounds_of, from_numpy
from daskmr.columns.limits import MAX_FIELD_DEPTH
from daskmr.columns.packing import pack
from daskmr.columns.rows import MAX_COLUMNS
from daskmr.columns.tables import depth_of
from daskmr.columns.vector import Objects, Vector
from daskmr.columns.vectors import Dicts, Lists, Piece, merge, none_at


def as_rows(batch: AnyBatch) -> AnyBatch:
    """Any other batch stays as it is, and so does one that no table can hold."""
    if not isinstance(batch, VectorBatch) or isinstance(batch.vector, Objects) or not len(batch):
        return batch
    if all(part.kind is dict for _, part in batch.vector.parts()):
        with suppress(MisfitError, RecursionError):
            array = _array(batch.vector.compact())
            if 0 < array.type.num_fields <= MAX_COLUMNS and depth_of(array.type) <= MAX_FIELD_DEPTH:
                return Rows(pa.Table.from_struct_array(array))
    return batch


def _array(vector: Vector) -> pa.Array:
    """`array_of(vector.tolist())`."""
    size = len(vector)
    pieces = [(np.arange(size) if rows is None else rows, part) for rows, part in vector.parts()]
    pieces = [(rows, part) for rows, part in pieces if part.kind is not type(None) and size]
    absent = np.ones(size, np.bool_)
    for rows, _ in pieces:
        absent[rows] = False
    mask = from_numpy(absent) if absent.any() else None
    if not pieces:
        return pa.nulls(size)
    if all(part.kind is dict for _, part in pieces) and (fields := _fields(size, pieces, absent)):
        return pa.StructArray.from_arrays(list(map(_array, fields.values())), list(fields), mask=mask)
    if len(pieces) == 1 and isinstance(lists := pieces[0][1], Lists):
        lists, sizes = (
            lists if pieces[0][1] is vector else lists.take(np.argsort(pieces[0][0])),
            np.zeros(size, np.int64),
        )
        sizes[~absent] = lists.sizes
        offsets = from_numpy(bounds_of(sizes).astype(np.int32))
        return pa.ListArray.from_arrays(offsets, _array(lists.flat), mask=mask)
    return array_of(vector.tolist()) if (array := to_arrow(vector)) is None else array


def _fields(size: int, pieces: list[Piece], absent: Array) -> dict[str, Vector]:
    """In order of first appearance. Nothing if the dicts are all objects."""
    if not any(isinstance(part, Dicts) for _, part in pieces):
        return {}
    held: list[tuple[Array, Any]] = [
        (rows, part if isinstance(part, Dicts) else part.tolist()) for rows, part in pieces
    ]
    keys: dict[int, Any] = {}
    for rows, part in held:
        keys |= (
            {int(rows.min()): part.keys}
            if isinstance(part, Dicts)
            else dict(zip(rows.tolist(), part, strict=True))
        )

    def item(rows: Array, part: Any, name: str) -> Vector:
        if isinstance(part, Dicts):
            return part.item(name) if name in part.keys else none_at(rows)
        return pack([one.get(name) for one in part])

    nulls = [(rows, none_at(rows)) for rows in [np.flatnonzero(absent)] if len(rows)]
    return {
        name: merge(size, [*nulls, *((rows, item(rows, part, name)) for rows, part in held)])
        for name in field_names(keys[row] for row in sorted(keys))
    }
