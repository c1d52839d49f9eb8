"""Which batches a translated function runs on."""

from __future__ import annotations

from daskmr.columns.batches import AnyBatch, Rows, VectorBatch, records_of, vector_in
from daskmr.columns.packing import pack
from daskmr.columns.plain import SCALARS
from daskmr.columns.vector import MAX_BYTES, Objects, Vector
from daskmr.columns.vectors import Dicts, Fields, Lists, Mixed
from daskmr.io.formats.text.blocks import TextBlock

#: With fewer records than this, and fewer bytes, Python is done before the first operation would be.
MIN_RECORDS, MIN_BYTES = 200, 2**13

TOO_FEW = "the batch is small"
_TOO_LARGE = "a record is very large"
OBJECTS = "the records are not text, numbers, tuples of those, or rows of a reader"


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
    if _has_objects(pack(records[:1])) or _has_objects(vector := pack(records)):
        return OBJECTS
    return vector


def _is_too_large(batch: Rows | TextBlock) -> bool:
    at_most = batch.most_bytes if isinstance(batch, Rows) else batch.nbytes
    return at_most > MAX_BYTES // 4 and batch.nbytes > MAX_BYTES // 4


def _has_objects(vector: Vector) -> bool:
    """Whether there is a dict, or anything else that costs more to take apart than kernels would save."""
    if isinstance(vector, Mixed):
        return any(_has_objects(part) for _, part in vector.parts())
    if isinstance(vector, Fields | Lists):
        return any(map(_has_objects, vector.items if isinstance(vector, Fields) else [vector.items]))
    return isinstance(vector, Dicts) or (isinstance(vector, Objects) and vector.kind not in SCALARS)
