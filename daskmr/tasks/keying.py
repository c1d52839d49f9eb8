"""Finding the key and the value of each record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from daskmr.data.batches import AnyBatch, place_in, records_of
from daskmr.errors import call_each
from daskmr.tasks.mapping import Chunk, sides_of, unzip
from daskmr.vector.batches import VectorBatch
from daskmr.vector.functions import Translation, completed
from daskmr.vector.vectors import Vector


class Keyed(NamedTuple):
    """The keys and the values of a batch."""

    keys: list[Any] | Vector
    values: list[Any] | Vector
    batch: AnyBatch


@dataclass(frozen=True)
class Keying:
    """Where a step finds its keys. By default the records are pairs. Otherwise each is its own value."""

    step: str
    key: Callable[[Any], Any] | None = None
    #: The name of a field, or a tuple of names, if that is what `key` takes from a row.
    fields: str | tuple[str, ...] | None = None
    translation: Translation | None = None

    def chunks(self, batches: Iterable[AnyBatch]) -> Iterator[Keyed]:
        """Like `pairs` of each batch, but on columns where they can be."""
        runner = self.translation.start(self.key) if self.translation and self.key else None
        for batch in batches:
            if runner and (found := runner.on(batch)):
                (keys,) = completed(batch, *found, partial(self._key_of, batch))
                yield Keyed(
                    keys.vector if isinstance(keys, VectorBatch) else records_of(keys), found[0], batch
                )
            elif self.key is itself and isinstance(batch, VectorBatch):
                yield Keyed(batch.vector, batch.vector, batch)
            else:
                yield Keyed(*(self.pairs(batch) if self.key else sides_of(self.step, batch)), batch)

    def _key_of(self, batch: AnyBatch, record: Any, row: int) -> list[Any]:
        assert self.key is not None
        return call_each(f"{self.step}: key", self.key, [record], lambda _: place_in(batch)(row))

    def pairs(self, batch: AnyBatch) -> Chunk:
        if self.key is None:
            return unzip(self.step, batch)
        records = records_of(batch)
        if self.key is itself:
            return records, records
        return call_each(f"{self.step}: key", self.key, records, place_in(batch)), records


def itself(value: Any) -> Any:
    return value
