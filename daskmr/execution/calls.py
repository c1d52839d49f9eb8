"""A user's function with the arguments that were given to `map` or `map_partitions` along with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from daskmr.base.errors import UnalignedError
from daskmr.columns.batches import AnyBatch, placed, places_of, records_of
from daskmr.io.storage.partitions import Records, batches_of, each_record

_ABSENT = object()


@dataclass(frozen=True)
class FromBag:
    """Stands for the record or the partition of one of the step's Bags."""

    number: int


@dataclass(frozen=True)
class FromValue:
    """Stands for the value of an Item or a Delayed."""

    number: int


@dataclass(frozen=True)
class Call:
    """`function(first, *arguments, **keywords)`, or with `starred`, `function(*first, **keywords)`."""

    function: Callable[..., Any]
    arguments: Sequence[Any] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    starred: bool = False

    def of_record(self, shared: Sequence[object]) -> Callable[[Any], Any]:
        """A function of one record. With several Bags, that is a tuple of a record from each."""
        if any(isinstance(one, FromBag) for one in (*self.arguments, *self.keywords.values())):
            return partial(self.of_several, shared)
        arguments, keywords = self._filled(shared, ())
        function = partial(self.function, **keywords) if keywords else self.function
        if self.starred:
            return lambda record: function(*record)
        return (lambda record: function(record, *arguments)) if arguments else function

    def of_several(self, shared: Sequence[object], own: Sequence[object]) -> Any:
        arguments, keywords = self._filled(shared, own)
        return self.function(own[0], *arguments, **keywords)

    def _filled(self, shared: Sequence[object], own: Sequence[object]) -> tuple[list[Any], dict[str, Any]]:
        def filled(one: object) -> object:
            if isinstance(one, FromBag):
                return own[one.number]
            return shared[one.number] if isinstance(one, FromValue) else one

        return list(map(filled, self.arguments)), {name: filled(one) for name, one in self.keywords.items()}


def zipped(*given: Any) -> Iterator[AnyBatch]:
    """Tuples of a record from each of some partitions, in the places of the first's."""
    first: Records = given[0]
    others = [each_record(partition) for partition in given[1:-1]]
    for batch in batches_of(first):
        rows = list(zip(records_of(batch), *others, strict=False))
        if len(rows) < len(batch):
            raise _unequal()
        yield placed(rows, places_of(batch))
    if any(next(other, _ABSENT) is not _ABSENT for other in others):
        raise _unequal()


def _unequal() -> UnalignedError:
    return UnalignedError("map: the Bags must have the same number of records in each partition")
