"""Needs: the parts of a record that later steps can look at, and leaving out the rest.

Needs are a tree of dicts, with a branch for each key or index that is read. They say nothing of the record's
type. A read that does not suit it, such as an index into a dict, is taken to need everything there.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from enum import Enum
from typing import TypeAlias

from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Constant, Dicts, Lists, Mixed, Struct


class Read(Enum):
    """The reads that are not of one key."""

    WHOLE = "whole"
    EACH = "each item"
    LENGTH = "length"
    #: It is taken for a dict.
    MAPPING = "mapping"


WHOLE, EACH, LENGTH, MAPPING = Read
KeyPath: TypeAlias = tuple[Hashable, ...]
Needs: TypeAlias = "dict[Hashable, Needs]"
ALL: Needs = {WHOLE: {}}


def under(path: KeyPath, needs: Needs) -> Needs:
    """The needs of a record that has a value with `needs` at some path."""
    return {path[0]: under(path[1:], needs)} if path else needs


def combined(some: Iterable[Needs | None]) -> Needs:
    """None stands for a value that is not needed at all."""
    branches: dict[Hashable, list[Needs]] = {}
    for needs in some:
        for key, inner in (needs or {}).items():
            branches.setdefault(key, []).append(inner)
    return ALL if WHOLE in branches else {key: combined(inner) for key, inner in branches.items()}


def of_field(needs: Needs, name: Hashable) -> Needs | None:
    """Of one field of a dict."""
    return needs.get(name) if are_of_fields(needs) else ALL


def are_of_fields(needs: Needs) -> bool:
    return all(type(key) is str or key is MAPPING for key in needs)


def of_item(needs: Needs, index: int | None = None, length: int = 0) -> Needs | None:
    """Of one item of a tuple or a list of some length, or with no index of every item."""
    if not all(type(key) is int or key in (EACH, LENGTH) for key in needs):
        return ALL
    keys = [
        key for key in needs if key is not LENGTH and (index is None or key in (EACH, index, index - length))
    ]
    return combined(needs[key] for key in keys) if keys else None


def projected(vector: Vector, needs: Needs | None) -> Vector:
    """Dicts lose the fields that are not needed, and in a tuple or a list None takes an item's place."""
    if needs is None:
        return Constant(None, len(vector))
    if WHOLE in needs:
        return vector
    if isinstance(vector, Dicts):
        names = [name for name in vector.keys if name in needs] if are_of_fields(needs) else None
        return (
            vector
            if names is None
            else Dicts(names, lambda name: projected(vector.item(name), needs[name]), len(vector))
        )
    if isinstance(vector, Struct):

        def item(index: int) -> Vector:
            inner = of_item(needs, index, len(vector.keys))
            return Constant(None, len(vector)) if inner is None else projected(vector.item(index), inner)

        return vector.like(item, len(vector))
    if isinstance(vector, Lists):
        return Lists(vector.kind, projected(vector.items, of_item(needs)), vector.starts, vector.ends)
    return vector.each(lambda part: projected(part, needs)) if isinstance(vector, Mixed) else vector
