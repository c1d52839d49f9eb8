"""Objects that many rows refer to, such as the values of a dict in which each record looks something up."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from daskmr.columns.buffers import Array, objects
from daskmr.columns.classes import code_of
from daskmr.columns.packing import pack
from daskmr.columns.plain import is_plain_class
from daskmr.columns.texts import Bytes, Texts, coded_by
from daskmr.columns.vector import Objects, Vector
from daskmr.columns.vectors import Lists, Mixed, Struct, merge

#: Anything longer costs more to copy for each row than kernels would save.
_MOST_BYTES, _MOST_ITEMS = 1000, 32
_CONTAINERS = frozenset({tuple, list, dict, set, frozenset})


class LateObjects(Objects):
    """Plain objects that are held in another form, and are put in an array only if that is asked for."""

    is_plain = True

    def made(self) -> Sequence[Any] | Array:
        raise NotImplementedError

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return made if isinstance(made := self.made(), np.ndarray) else objects(made)

    def like(self, values: Array) -> Any:
        return Objects(self.kind, values)

    def compact(self) -> Vector:
        return Objects(self.kind, self.values)


class SharedObjects(LateObjects):
    """`dictionary[codes[row]]`. An operation may be worked out once for each."""

    def __init__(self, dictionary: Objects, codes: Array) -> None:
        self.kind, self.dictionary, self.codes = dictionary.kind, dictionary, codes
        # They come from constants, which are plain but for a table of the user's objects.
        self.is_plain = code_of(self.kind) is None or is_plain_class(self.kind)

    def __len__(self) -> int:
        return len(self.codes)

    def made(self) -> Array:
        return self.dictionary.values.take(self.codes)

    def take(self, rows: Array) -> SharedObjects:
        return SharedObjects(self.dictionary, self.codes.take(rows))

    def layout(self) -> Hashable:
        return self.dictionary.layout()


def repeated_by(dictionary: Vector, codes: Array) -> Vector:
    """`dictionary.take(codes)` for plain values, in a form that remembers which rows are the same."""
    if isinstance(dictionary, Mixed):
        return dictionary.taken_by(repeated_by, codes)
    return SharedObjects(dictionary, codes) if type(dictionary) is Objects else coded_by(dictionary, codes)


def pack_to_share(values: Sequence[Any], *, opens_containers: bool) -> Vector:
    """Like `pack`, but long values stay objects, so that repeating them copies nothing."""
    types = list(map(type, values))
    kinds = set(types)
    if len(kinds) > 1:
        held, each = objects(values), objects(types)
        groups = [np.flatnonzero(each == objects([kind])) for kind in kinds]
        pieces = [pack_to_share(held[rows].tolist(), opens_containers=opens_containers) for rows in groups]
        return merge(len(values), list(zip(groups, pieces, strict=True)))
    stay = kinds & _CONTAINERS and not (opens_containers and max(map(len, values)) <= _MOST_ITEMS)
    if not stay and (_is_short(packed := pack(values)) or not values):
        return packed
    return Objects(types[0], objects(values))


def _is_short(vector: Vector) -> bool:
    if isinstance(vector, Texts):
        return bool(vector.sizes.max(initial=0) <= _MOST_BYTES)
    if isinstance(vector, Bytes):
        return vector.nbytes <= _MOST_BYTES * len(vector)
    if isinstance(vector, Lists):
        return vector.sizes.max() <= _MOST_ITEMS and _is_short(vector.items)
    if isinstance(vector, Struct):
        return all(map(_is_short, vector.items))
    return not isinstance(vector, Mixed) or all(_is_short(part) for _, part in vector.parts())
