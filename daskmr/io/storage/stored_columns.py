"""A batch of rows that is stored a column at a time, so that a query loads only the columns that it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskmr.base.errors import Place
from daskmr.columns import arrow_compute as pc
from daskmr.columns.arrow import from_arrow
from daskmr.columns.batches import AnyBatch, Places, Rows, VectorBatch
from daskmr.columns.buffers import to_numpy
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Dicts

_SAMPLED_TEXTS, _MOST_DISTINCT = 1_000, 500
_NARROW_INTS = (np.int8, np.int16, np.int32)


class Header(NamedTuple):
    """The block that comes before those of a batch's columns."""

    names: list[str]
    length: int
    nbytes: int
    places: Places | None
    #: That of Arrow's rows. With None, the columns are vectors.
    schema: pa.Schema | None


def blocks_of(batch: AnyBatch) -> Iterator[object]:
    """A header and the columns, or else just the batch."""
    if isinstance(batch, Rows) and len(names := batch.table.schema.names) == len(set(names)) > 0:
        yield Header(names, len(batch), batch.nbytes, batch.places, batch.table.schema)
        yield from map(_smallest, batch.table.columns)
    elif isinstance(batch, VectorBatch) and isinstance(batch.vector, Dicts):
        yield Header(list(batch.vector.keys), len(batch), batch.nbytes, batch.places, None)
        yield from batch.vector.items
    else:
        yield batch


def batch_of(first: Any, load: Callable[[int], Any]) -> AnyBatch:
    """From the first of `blocks_of`, and a function that loads the nth of the others."""
    if not isinstance(first, Header):
        return first
    if first.schema is not None:
        return StoredRows(first, load)
    columns = Dicts(first.names, lambda name: load(first.names.index(name)), first.length)
    return VectorBatch(columns, first.places)


class StoredRows(Rows):
    def __init__(self, header: Header, load: Callable[[int], pa.Array]) -> None:
        self._header, self._load = header, load

    @cached_property
    def table(self) -> pa.Table:
        schema: pa.Schema = self._header.schema
        columns = [pc.cast(self._column(name), schema.field(name).type) for name in schema.names]
        return pa.Table.from_arrays(columns, schema=schema)

    def _column(self, name: str) -> pa.Array:
        return self._load(self._header.names.index(name))

    def __len__(self) -> int:
        return self._header.length

    def as_vector(self) -> Vector:
        return Dicts(self._header.names, lambda name: from_arrow(self._column(name)), len(self))

    @property
    def nbytes(self) -> int:
        return self._header.nbytes

    most_bytes = nbytes

    def place(self, index: int) -> Place | None:
        return self.places[index] if self.places else None

    @property
    def places(self) -> Places | None:
        return self._header.places

    def compact(self) -> StoredRows:
        """With all its columns in memory, since the file may go before the batch does."""
        return StoredRows(self._header, list(map(self._load, range(len(self._header.names)))).__getitem__)

    def __reduce__(self) -> tuple[object, ...]:
        compact = self.compact()
        return StoredRows, (compact._header, compact._load)


def _smallest(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Small ints in a narrower type, and text that repeats as a dictionary."""
    # A copy, since a slice would be pickled with all that it is a slice of.
    array = pa.concat_arrays(column.chunks if isinstance(column, pa.ChunkedArray) else [column])
    if array.type == pa.int64() and not array.null_count:
        least, most = (values := to_numpy(array)).min(), values.max()
        fitting = (one for one in _NARROW_INTS if np.iinfo(one).min <= least and most <= np.iinfo(one).max)
        return pc.cast(array, pa.from_numpy_dtype(next(fitting, np.int64)))
    is_text = array.type in (pa.string(), pa.large_string())
    if is_text and len(array[:_SAMPLED_TEXTS].unique()) <= _MOST_DISTINCT:
        return array.dictionary_encode()
    return array
