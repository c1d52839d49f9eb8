"""Records that Python made, as a vector, if nobody could tell.

A vector gives back new dicts and lists, and a translated function may change those that it is given. So they
are taken apart only if nothing else refers to them: not another record, and no variable of the user's.
"""

from __future__ import annotations

import gc
import sys
from enum import Enum
from functools import partial
from operator import countOf, itemgetter
from typing import Any

import numpy as np

from daskmr.columns.packing import pack
from daskmr.columns.plain import SCALARS
from daskmr.columns.snapshots import IMMUTABLE
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Dicts, Lists, Mixed, Struct

#: Dicts with more sets of keys than this are not rows of a table.
_MOST_LAYOUTS = 8
_MOST_LEVELS = 8
_UNCHANGING = IMMUTABLE | SCALARS


def viewed(values: list[Any], holders: float = 1, level: int = 0) -> Vector:
    """`pack`, but what is shared stays an object, and a dict's field is not packed until it is read.

    `holders` is how many references each value is known to have, with that of this list.
    """
    if values and countOf(map(type, values), dict) == len(values) and level < _MOST_LEVELS:
        rows = _rows(values, holders, level) if _references(values) <= holders else None
        return _as_objects(values) if rows is None else rows
    vector = pack(values, level)
    return _as_objects(values) if _copies(vector) and _is_any_shared(values, holders) else vector


def _rows(dicts: list[dict[Any, Any]], holders: float, level: int) -> Vector | None:
    keys = list(map(tuple, dicts))
    layouts = [keys[0]] if countOf(keys, keys[0]) == len(keys) else list(dict.fromkeys(keys))
    if len(layouts) > _MOST_LAYOUTS or any(type(name) is not str for names in layouts for name in names):
        return None

    def field(some: list[dict[Any, Any]], name: str) -> Vector:
        return viewed(list(map(itemgetter(name), some)), max(holders, 2), level + 1)

    if len(layouts) == 1:
        return Dicts(list(layouts[0]), partial(field, dicts), len(dicts))
    tags = np.fromiter(map({names: tag for tag, names in enumerate(layouts)}.get, keys), np.int64, len(keys))
    pieces: list[tuple[Any, Vector]] = []
    for tag, names in enumerate(layouts):
        rows = (tags == tag).nonzero()[0]
        some = list(map(dicts.__getitem__, rows.tolist()))
        pieces.append((rows, Dicts(list(names), partial(field, some), len(rows))))
    return Mixed(len(dicts), pieces)


def _as_objects(values: list[Any]) -> Vector:
    return pack(values, level=sys.maxsize)


def _copies(vector: Vector) -> bool:
    """Whether it stands for anything that can be changed."""
    if isinstance(vector, Struct | Lists):
        inner = vector.items if isinstance(vector, Struct) else [vector.items]
        return not issubclass(vector.kind, tuple) or any(map(_copies, inner))
    return isinstance(vector, Mixed) and any(_copies(part) for _, part in vector.parts())


def _is_any_shared(values: list[Any], holders: float) -> bool:
    """Of these, or of what they hold. A tuple may be shared, so long as nothing in it can be changed."""
    is_inside_shared = False
    for _ in range(2 * _MOST_LEVELS):
        kinds = {kind for kind in set(map(type, values)) - _UNCHANGING if not issubclass(kind, type | Enum)}
        if not kinds:
            return False
        tuples = [one for one in values if type(one) in kinds and isinstance(one, tuple)]
        others = [one for one in values if type(one) in kinds and not isinstance(one, tuple)]
        if others and (is_inside_shared or _references(others) > holders + 1):
            return True
        is_inside_shared |= _references(tuples) > holders + 1
        values, holders = gc.get_referents(*tuples, *others), max(holders, 2)
    return True


def _references(values: list[Any]) -> int:
    """The most that any of them has."""
    return max(map(sys.getrefcount, values), default=0) - _OF_THE_COUNT


_OF_THE_COUNT = max(map(sys.getrefcount, [[]])) - 1
