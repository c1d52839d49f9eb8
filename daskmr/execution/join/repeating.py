"""A side's rows, once for each of their matches."""

from __future__ import annotations

import numpy as np

from daskmr.columns.buffers import Array, objects
from daskmr.columns.texts import CodedTexts, Texts
from daskmr.columns.vector import Objects, Vector
from daskmr.columns.vectors import Dicts, Lists, Mixed, Struct, none_at, replaced

#: Texts and lists are shared if their copies would take this much in a batch, or this much in each row.
_MOST_COPIED_BYTES, _LONG_BYTES = 2**25, 2**10
_ITEM_BYTES = 40


def repeated(vector: Vector, rows: Array) -> Vector:
    """`vector.take(rows)`, for rows that may have many matches.

    Each match has its own dict, which a function may change. Long texts and lists are shared, as in Python.
    """
    if isinstance(vector, Struct):
        return vector.like(lambda key: repeated(vector.item(key), rows), len(rows))
    if isinstance(vector, Mixed):
        return vector.taken_by(repeated, rows)
    taken = vector.take(rows)
    if isinstance(taken, Objects) and taken.kind is dict:  # too few for columns, which would make each anew
        return taken.like(objects([one.copy() if len(one) <= Dicts.MOST else one for one in taken.tolist()]))
    if isinstance(taken, Texts | Lists) and not isinstance(taken, CodedTexts) and _are_long(taken):
        distinct, places = np.unique(rows, return_inverse=True)
        if 2 * len(distinct) <= len(rows):
            return Objects(taken.kind, objects(vector.take(distinct).tolist())).take(places)
    return taken


def repeated_or_none(vector: Vector, rows: Array) -> Vector:
    """With None for a row of -1."""
    return replaced(none_at(rows), rows >= 0, lambda found: repeated(vector, rows.take(found)))


def _are_long(values: Texts | Lists) -> bool:
    size = int(values.ends.sum() - values.starts.sum()) * (_ITEM_BYTES if isinstance(values, Lists) else 1)
    return size > min(_MOST_COPIED_BYTES, _LONG_BYTES * len(values))
