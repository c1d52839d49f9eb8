"""Objects of the user's classes, as a vector for each field."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from daskmr.columns.classes import declared_fields, key_of, made
from daskmr.columns.plain import is_plain_class
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Dicts, Fields, Struct


class Instances(Struct):
    """Objects of one of the user's `classes`. Its keys are a named tuple's positions, or `Attribute`s."""

    def __init__(self, kind: type, keys: Sequence[Any], make: Callable[[Any], Vector], size: int) -> None:
        super().__init__(keys, make, size)
        self.kind = kind

    @classmethod
    def of(cls, kind: type, items: Mapping[Any, Vector], size: int) -> Instances:
        return cls(kind, list(items), items.__getitem__, size)

    def tolist(self) -> list[Any]:
        return made(self.kind, self.keys, (item.tolist() for item in self.items), self.size)

    def with_item(self, key: Any, value: Vector) -> Instances:
        other = Instances(
            self.kind, self.keys if key in self.keys else [*self.keys, key], self._make, self.size
        )
        other._made = {**self._made, key: value}
        return other

    @property
    def is_plain(self) -> bool:
        return is_plain_class(self.kind) and super().is_plain

    def __reduce__(self) -> tuple[object, ...]:
        return Instances.of, (self.kind, dict(zip(self.keys, self.items, strict=True)), self.size)


def as_tuples(vector: Vector) -> Vector:
    """Named tuples as tuples. Any other vector stays as it is."""
    if not (isinstance(vector, Instances) and issubclass(vector.kind, tuple)):
        return vector
    tuples = Fields.__new__(Fields)
    Struct.__init__(tuples, range(len(vector.keys)), vector.item, len(vector))
    tuples.kind = tuple
    return tuples


def as_dicts(vector: Vector) -> Vector:
    """Named tuples and dataclasses as dicts of their fields. Any other vector stays as it is."""
    if not isinstance(vector, Instances) or (names := declared_fields(vector.kind)) is None:
        return vector
    keys = {name: key_of(vector.kind, name) for name in names}
    if not set(keys.values()) <= set(vector.keys):
        return vector
    return Dicts(names, lambda name: vector.item(keys[name]), len(vector))
