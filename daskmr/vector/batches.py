"""Batches as vectors, and vectors as batches."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Batch, Pairs, Placed, Places, Rows, places_of, records_of
from daskmr.data.columns import Array, Column
from daskmr.data.pickling import estimate_bytes
from daskmr.errors import Place
from daskmr.formats.text.blocks import TextBlock
from daskmr.kernels.intrinsics import PADDING
from daskmr.kernels.lines import copy_and_find_ends
from daskmr.vector.operations.dispatch import IMMUTABLE
from daskmr.vector.tables import rows_of
from daskmr.vector.vectors import (
    MAX_BYTES,
    Fields,
    Lists,
    Mixed,
    Numbers,
    Objects,
    Texts,
    Vector,
    from_column,
    pack,
)

#: With fewer records than this, and fewer bytes, Python is done before the first operation would be.
MIN_RECORDS, MIN_BYTES = 200, 2**13

TOO_FEW = "the batch is small"
_TOO_LARGE = "a record is very large"
_OBJECTS = "the records are not text, numbers, tuples of those, or rows of a reader"


class VectorBatch(Batch):
    """Records as a vector. Their places are worked out only if someone asks."""

    def __init__(self, vector: Vector, places: Callable[[], Places | None] = lambda: None) -> None:
        self.vector, self._places = vector, places
        self._records: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.vector)

    def records(self) -> list[Any]:
        if self._records is None:
            self._records = self.vector.tolist()
        return self._records

    @property
    def nbytes(self) -> int:
        return estimate_bytes(self.records())

    def place(self, index: int) -> Place | None:
        return self.places[index] if self.places else None

    @cached_property
    def places(self) -> Places | None:
        return self._places()

    def __reduce__(self) -> tuple[object, ...]:
        return (Placed, (self.records(), self.places)) if self.places else (list, (self.records(),))


def derived(source: AnyBatch, vector: Vector, rows: Callable[[], Array]) -> VectorBatch:
    """A batch of values that were each made from some row of another."""

    def places() -> Places | None:
        found = places_of(source)
        return found and found.of(np.asarray(found.lines).take(rows()).tolist())

    return VectorBatch(vector, places)


def without_places(vector: Vector) -> AnyBatch:
    """Plain pairs become `Pairs`, which writers format with no Python objects."""
    is_pairs = isinstance(vector, Fields) and vector.kind is tuple and vector.width == 2
    if is_pairs and all(isinstance(item, Texts | Numbers) and item.kind is not bool for item in vector.items):  # type: ignore[attr-defined]
        return Pairs(*(item.column() for item in vector.items))  # type: ignore[attr-defined]
    return VectorBatch(vector)


def is_few(records: int) -> bool:
    return records < MIN_RECORDS


def is_small(batch: AnyBatch) -> bool:
    if isinstance(batch, VectorBatch) or not is_few(len(batch)):
        return False
    return not isinstance(batch, TextBlock) or batch.nbytes < MIN_BYTES


def vector_of(batch: AnyBatch) -> Vector | str:
    """A batch's records, or the reason why they cannot be a vector."""
    if isinstance(batch, VectorBatch):
        return batch.vector
    if isinstance(batch, Rows | TextBlock) and _is_too_large(batch):
        return _TOO_LARGE
    if isinstance(batch, TextBlock) and not batch.binary:
        return lines_of(batch)
    if isinstance(batch, Rows):
        return rows_of(batch.table)
    if isinstance(batch, Pairs):
        return vector_of_column(columns.Tuples([batch.keys, batch.values]))
    records = records_of(batch)
    first = _if_plain(pack, records[:1])
    return first if isinstance(first, str) else _if_plain(pack, records)


def _is_too_large(batch: Rows | TextBlock) -> bool:
    # The exact size of a table takes long to work out.
    at_most = batch.table.get_total_buffer_size() if isinstance(batch, Rows) else batch.nbytes
    return at_most > MAX_BYTES // 4 and batch.nbytes > MAX_BYTES // 4


def vector_of_column(column: Column) -> Vector | str:
    return _if_plain(from_column, column)


def lines_of(block: TextBlock) -> Texts:
    survey = block.survey
    source = np.frombuffer(block.data if survey.ends_with_feeds else block.with_line_feeds(), np.uint8)
    data, ends = np.empty(len(source) + PADDING, np.uint8), np.empty(len(block) + 16, np.int64)
    data[len(source) :] = 0
    count = copy_and_find_ends(source, len(source), data, ends)
    starts = np.empty(count, np.int64)
    starts[:1] = 0
    np.add(ends[: count - 1], 1, out=starts[1:])
    ends = ends[:count]
    if survey.has_returns:
        ends -= data.take(ends - 1) == ord("\r")
    return Texts(data, starts, ends, survey.is_ascii)


def is_plain(vector: Vector) -> bool:
    """Whether no operation on some packed values can run code of the user's."""
    if isinstance(vector, Objects):
        return vector.kind in IMMUTABLE and vector.kind is not bytes
    if isinstance(vector, Fields | Mixed):
        return all(map(is_plain, vector.items if isinstance(vector, Fields) else vector.choices))
    return not isinstance(vector, Lists) or is_plain(vector.items)


def _if_plain(convert: Callable[[Any], Vector], values: object) -> Vector | str:
    try:
        vector = convert(values)
    except RecursionError:  # a list that holds itself
        return _OBJECTS
    return vector if is_plain(vector) else _OBJECTS
