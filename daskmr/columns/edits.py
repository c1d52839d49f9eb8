"""Dicts of which some fields were set or deleted. The other fields are never copied for that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from daskmr.columns.buffers import Array, scattered
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Dicts, Piece, Struct, merge

_Makers = Mapping[str, Callable[[], Vector]]


class _Edited(Dicts):
    def __init__(self, base: Struct, keys: Sequence[str], own: _Makers) -> None:
        if isinstance(base, _Edited):
            own, base = {**base.own, **own}, base.base
        self.base: Struct = base
        self.own: _Makers = own
        super().__init__(keys, lambda key: own[key]() if key in own else base.item(key), len(base))

    def like(self, make: Callable[[Any], Vector], size: int) -> Any:
        return Dicts(self.keys, make, size)


def with_field(dicts: Dicts, name: str, value: Vector, /) -> Dicts:
    return _Edited(dicts, dicts.keys if name in dicts.keys else [*dicts.keys, name], {name: lambda: value})


def without_field(dicts: Dicts, name: str, /) -> Dicts | None:
    return _Edited(dicts, [key for key in dicts.keys if key != name], {}) if name in dicts.keys else None


def rejoined(size: int, pieces: Sequence[Piece]) -> Vector:
    """`merge`. Where the pieces are rows of the same dicts, only the fields that one has set are merged."""
    parts = [part for _, part in pieces if isinstance(part, Dicts)]
    if len(parts) < len(pieces) or len({tuple(part.keys) for part in parts}) > 1:
        return merge(size, pieces)
    sources = [(part.base if isinstance(part, _Edited) else part)._source for part in parts]
    views = [source for source in sources if source and sources[0] and source[0] is sources[0][0]]
    if len(views) < len(pieces):
        return merge(size, pieces)
    whole: Struct = views[0][0]
    wanted: Array = scattered(size, [(rows, view[1]) for (rows, _), view in zip(pieces, views, strict=True)])
    if size != len(whole) or not np.array_equal(wanted, np.arange(size)):
        whole = whole.take(wanted)

    def merged(name: str) -> Vector:
        return merge(size, [(rows, part.item(name)) for (rows, _), part in zip(pieces, parts, strict=True)])

    names = {name for part in parts if isinstance(part, _Edited) for name in part.own}
    return _Edited(whole, parts[0].keys, {name: cache(partial(merged, name)) for name in names})
