"""Which batches a translated function runs on."""

from __future__ import annotations

import math

from daskmr.columns.batches import AnyBatch, Listed, Rows, VectorBatch, records_of, vector_in
from daskmr.columns.buffers import Array
from daskmr.columns.classes import code_of
from daskmr.columns.plain import SCALARS
from daskmr.columns.vector import MAX_BYTES, Objects, Vector
from daskmr.columns.vectors import Dicts, Lists, Mixed, Struct
from daskmr.columns.views import viewed
from daskmr.io.formats.text.blocks import TextBlock

#: With fewer records than this, and fewer bytes, Python is done before the first operation would be.
MIN_RECORDS, MIN_BYTES = 200, 2**13

TOO_FEW = "the batch is small"
_TOO_LARGE = "a record is very large"
OBJECTS = "the records are shared, or have no form on columns"


def is_few(records: int) -> bool:
    return records < MIN_RECORDS


def is_small(batch: AnyBatch) -> bool:
    if isinstance(batch, VectorBatch) or not is_few(len(batch)):
        return False
    return not isinstance(batch, TextBlock) or batch.nbytes < MIN_BYTES


def vector_of(batch: AnyBatch) -> Vector | str:
    """A batch's records, or the reason why they are better left to Python."""
    if isinstance(batch, VectorBatch):
        return batch.vector
    if isinstance(batch, Rows | TextBlock):
        return _TOO_LARGE if _is_too_large(batch) else vector_in(batch)
    records = records_of(batch)
    return OBJECTS if _has_objects(vector := viewed(records)) else vector


def is_of_objects(batch: AnyBatch) -> bool:
    """Whether its records are Python's objects already."""
    return isinstance(batch, list | Listed)


def sample_of(batch: AnyBatch, vector: Vector, rows: Array) -> list[Vector]:
    """Some rows of a batch's vector, only to be timed. Python's objects are taken apart again for that."""
    if is_of_objects(batch):
        return [viewed(list(map(records_of(batch).__getitem__, rows.tolist())), math.inf)]
    return [vector.take(rows)]


def _is_too_large(batch: Rows | TextBlock) -> bool:
    at_most = batch.most_bytes if isinstance(batch, Rows) else batch.nbytes
    return at_most > MAX_BYTES // 4 and batch.nbytes > MAX_BYTES // 4


def _has_objects(vector: Vector) -> bool:
    """Whether there are any that no operation can look into. A dict's fields may never be read."""
    if isinstance(vector, Mixed):
        return any(_has_objects(part) for _, part in vector.parts())
    if isinstance(vector, Struct | Lists) and not isinstance(vector, Dicts):
        return any(map(_has_objects, vector.items if isinstance(vector, Struct) else [vector.items]))
    if not isinstance(vector, Objects) or vector.kind in SCALARS:
        return False
    return code_of(vector.kind) is None
