"""Needs: the parts of a record that later steps can look at, and leaving out the rest.

Needs are a tree of dicts, with a branch for each key, index or attribute that is read. They say nothing of
the record's type. A read that does not suit it, such as an index into a dict, needs everything there.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from typing import TypeAlias

from daskmr.columns.classes import Attribute, key_of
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


def of_member(needs: Needs, kind: type, keys: Sequence[Hashable], key: Hashable) -> Needs | None:
    """Of what a dict, a tuple, a list or an object has at one of its keys."""
    if kind is dict:
        return of_field(needs, key)
    # An attribute that is no field may be a property, which could read any.
    read = [(key_of(kind, one.name) if isinstance(one, Attribute) else one, needs[one]) for one in needs]
    read = [(one, inner) for one, inner in read if one in keys or not _is_of_class(kind, one)]
    if isinstance(key, int):
        return of_item(combined({one: inner} for one, inner in read), key, len(keys))
    return needs.get(key) if all(one in keys for one, _ in read) else ALL


def _is_of_class(kind: type, key: Hashable) -> bool:
    """Whether it names a number or a text that the class has for all its objects."""
    return isinstance(key, Attribute) and type(getattr(kind, key.name, None)) in (int, float, str)


def projected(vector: Vector, needs: Needs | None) -> Vector:
    """Dicts lose the fields that are not needed, and in any other struct None takes an item's place."""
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

        def item(key: Hashable) -> Vector:
            inner = of_member(needs, vector.kind, vector.keys, key)
            return Constant(None, len(vector)) if inner is None else projected(vector.item(key), inner)

        return vector.like(item, len(vector))
    if isinstance(vector, Lists):
        return Lists(vector.kind, projected(vector.items, of_item(needs)), vector.starts, vector.ends)
    return vector.each(lambda part: projected(part, needs)) if isinstance(vector, Mixed) else vector
