"""Aggregates that are made of others: of one field of each value, and several side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from daskmr.columns import needs as parts
from daskmr.columns.batches import AnyBatch, Rows, VectorBatch, records_of, vector_in
from daskmr.columns.needs import ALL, KeyPath, Needs
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Dicts, Fields, Struct
from daskmr.execution.aggregate.protocol import Accumulator, Aggregator, Grouping
from daskmr.expressions.flow import part_of
from daskmr.expressions.shapes import OTHER, Shape, display


class Accumulators(Accumulator):
    """Several that see the same groups. The state is the tuple of theirs."""

    def __init__(self, parts: Sequence[Accumulator]) -> None:
        self.parts = parts

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def prepare(self, values: AnyBatch) -> Any:
        shared = VectorBatch(values.as_vector()) if isinstance(values, Rows) else values
        return [part.prepare(shared) for part in self.parts]

    def update(self, grouping: Grouping, prepared: Any) -> None:
        for part, own in zip(self.parts, prepared, strict=True):
            part.update(grouping, own)

    def states(self) -> Vector:
        return Fields(tuple, [part.states() for part in self.parts])

    def check(self, states: Vector) -> None:
        for part, own in zip(self.parts, cast(Fields, states).items, strict=True):
            part.check(own)

    def merge(self, grouping: Grouping, states: Vector) -> None:
        for part, own in zip(self.parts, cast(Fields, states).items, strict=True):
            part.merge(grouping, own)


class _Named(Accumulators):
    def __init__(self, named: Mapping[str, Accumulator]) -> None:
        super().__init__(list(named.values()))
        self._names = list(named)

    def finish(self) -> Vector:
        results = [part.finish() for part in self.parts]
        return Dicts.of(dict(zip(self._names, results, strict=True)), len(results[0]))


@dataclass(frozen=True)
class Together(Aggregator):
    """The result is a dict of theirs."""

    named: Mapping[str, Aggregator]

    def start(self) -> Accumulator:
        return _Named({name: one.start() for name, one in self.named.items()})

    def needs(self, of_result: Needs | None) -> Needs | None:
        found = [one.needs(ALL) for one in self.named.values()]
        return None if found.count(None) == len(found) else parts.combined(found)

    def gives(self, value: Shape) -> Shape:
        return display(dict, ((name, one.gives(value)) for name, one in self.named.items()))

    def sees_order(self, value: Shape, key: KeyPath | None = None) -> bool:
        return any(one.sees_order(value) for one in self.named.values())


class _OfField(Accumulators):
    def __init__(self, name: Any, inner: Accumulator) -> None:
        super().__init__([inner])
        self._name = name

    def prepare(self, values: AnyBatch) -> Any:
        vector, name = vector_in(values) if isinstance(values, VectorBatch | Rows) else None, self._name
        if isinstance(vector, Struct) and type(name) in (int, str) and name in vector.keys:
            return super().prepare(VectorBatch(vector.item(name)))
        if isinstance(vector, Dicts):
            raise LookupError(f"there is no field {name!r}. The fields are {', '.join(vector.keys)}")
        return super().prepare([value[name] for value in records_of(values)])

    def finish(self) -> Vector:
        return self.parts[0].finish()


@dataclass(frozen=True)
class OfField(Aggregator):
    name: Any
    inner: Aggregator

    def start(self) -> Accumulator:
        return _OfField(self.name, self.inner.start())

    def needs(self, of_result: Needs | None) -> Needs | None:
        return parts.under((self.name,), self.inner.needs(of_result) or {}) if self._is_simple else ALL

    def gives(self, value: Shape) -> Shape:
        return self.inner.gives(self._field(value))

    def sees_order(self, value: Shape, key: KeyPath | None = None) -> bool:
        return self.inner.sees_order(self._field(value))

    @property
    def _is_simple(self) -> bool:
        return type(self.name) in (int, str)

    def _field(self, value: Shape) -> Shape:
        return part_of(value, self.name) if self._is_simple else OTHER
