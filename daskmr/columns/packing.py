"""`pack`: a vector of any Python values."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter, countOf, itemgetter
from typing import Any

import numpy as np

from daskmr.columns.buffers import bounds_of, objects
from daskmr.columns.classes import Attribute, is_frozen, is_known_by_identity, keys_of, traits_of
from daskmr.columns.instances import Instances
from daskmr.columns.scalars import PACKERS, pack_scalars
from daskmr.columns.vector import MAX_ROWS, Numbers, Objects, Vector
from daskmr.columns.vectors import Constant, Dicts, Failure, Fields, Lists, Mixed, Struct, merge, replaced

#: Containers that are nested deeper than this stay objects. One may hold itself.
_MOST_LEVELS = 8


def pack(values: Sequence[Any], level: int = 0) -> Vector:
    """The compact vector from which `tolist` gives back equal values, of the same types."""
    if not values:
        return Constant(None, 0)
    kind = type(values[0])
    is_mixed = countOf(map(type, values), kind) < len(values)
    if is_mixed or (kind is Failure and countOf(values, values[0]) < len(values)):
        types, held = list(map(type, values)) if is_mixed else values, objects(values)
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(types))}
        tags = np.fromiter(map(numbers.__getitem__, types), np.int64, len(values))
        groups = np.split(np.argsort(tags, kind="stable"), np.cumsum(np.bincount(tags))[:-1])
        return merge(len(values), [(rows, pack(held.take(rows).tolist(), level)) for rows in groups])
    if kind is type(None) or kind is Failure:
        return Constant(values[0], len(values))
    if kind in PACKERS:
        packed = pack_scalars(values) or (_with_nans(values) if kind is float else None)
    elif kind in (tuple, list, dict):
        packed = _containers(values, level + 1)
    else:
        packed = _instances(values, level + 1)
    return Objects(kind, objects(values)) if packed is None else packed


def _containers(values: Sequence[Any], level: int) -> Vector | None:
    kind, sizes = type(values[0]), list(map(len, values))
    width, is_even = sizes[0], countOf(sizes, sizes[0]) == len(sizes)
    if level > _MOST_LEVELS:
        return None
    if kind is dict:
        names = list(values[0])
        is_table = (
            is_even and 0 < width <= min(Dicts.MOST, len(values) // 2) and set(map(type, names)) == {str}
        )
        if not is_table or countOf(map(list, values), names) < len(values):
            return None
        return Dicts.of(
            {name: pack(list(map(itemgetter(name), values)), level) for name in names}, len(values)
        )
    if kind is tuple and is_even and 0 < width <= Fields.MOST:
        return Fields(tuple, [pack(list(map(itemgetter(at), values)), level) for at in range(width)])
    if sum(sizes) > MAX_ROWS:  # one long list may stand in many rows
        return None
    return Lists.of(pack(list(chain.from_iterable(values)), level), bounds_of(np.array(sizes)), kind)


def _instances(values: Sequence[Any], level: int) -> Vector | None:
    """Objects stay as they are if anyone could tell them from copies: by `==`, or by what they share."""
    kind = type(values[0])
    if level > _MOST_LEVELS or is_known_by_identity(kind):
        return None
    taken = opened(values, level)
    if taken is None or len(taken.keys) > min(Dicts.MOST, len(values) // 2):
        return None
    if not issubclass(kind, tuple) and len(set(map(id, values))) < len(values):
        return None
    whole = taken.each(lambda item: item, len(values))
    return None if not is_frozen(kind) and _may_link(whole) else whole


def _may_link(vector: Vector) -> bool:
    """Whether it holds objects that could refer back to what holds them, as a tree's nodes do."""
    if isinstance(vector, Struct | Lists):
        return any(map(_may_link, vector.items if isinstance(vector, Struct) else [vector.items]))
    if isinstance(vector, Mixed):
        return any(_may_link(part) for _, part in vector.parts())
    return isinstance(vector, Objects) and (not vector.is_plain or traits_of(vector.kind) is not None)


def opened(values: Sequence[Any], level: int = 0) -> Instances | None:
    """Objects of one class with the same fields, as a vector in which a field is packed when it is read."""
    kind = type(values[0])
    if (traits := traits_of(kind)) is None or (keys := keys_of(values, traits)) is None:
        return None

    def field(key: Any) -> Vector:
        read = attrgetter(key.name) if isinstance(key, Attribute) else itemgetter(key)
        return pack(list(map(read, values)), level)

    return Instances(kind, keys, field, len(values))


def _with_nans(values: Sequence[float]) -> Vector:
    """Each NaN stays the object that it was."""
    numbers = np.array(values)
    return replaced(Numbers(numbers), np.isnan(numbers), lambda rows: Objects(float, objects(values)[rows]))
