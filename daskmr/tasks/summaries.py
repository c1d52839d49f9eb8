"""One value from a whole Bag, the same however the Bag is split."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np

from daskmr.data.batches import AnyBatch, place_in, records_of
from daskmr.data.snapshots import snapshot
from daskmr.errors import blame, call_each, describe
from daskmr.storage.partitions import Records, as_sequence, batches_of, each_record
from daskmr.tasks.accumulators import ExactSum, Grouping, exact_sums, rounded
from daskmr.tasks.folding import LeftFold
from daskmr.tasks.keying import Keying, itself
from daskmr.tasks.mapping import as_column, as_list
from daskmr.tasks.top import NAN_HAS_NO_ORDER, Top, contenders, has_nan
from daskmr.vector.batches import VectorBatch
from daskmr.vector.functions import Translation
from daskmr.vector.vectors import Vector

State = TypeVar("State")


class Summary(Generic[State]):
    """Each partition becomes a state. States are merged in input order, and the last is finished."""

    def of(self, partition: Records, number: int) -> State:
        raise NotImplementedError

    def merge(self, states: list[State]) -> State:
        raise NotImplementedError

    def finish(self, state: State) -> Any:
        return state


class Count(Summary[int]):
    def of(self, partition: Records, number: int) -> int:
        return sum(map(len, batches_of(partition)))

    def merge(self, states: list[int]) -> int:
        return sum(states)


@dataclass(frozen=True)
class Truth(Summary[bool]):
    """`any` or `all`. It reads every record, so that counters do not depend on where partitions end."""

    test: Callable[[list[Any]], bool]

    def of(self, partition: Records, number: int) -> bool:
        return self.test([self.test(records_of(batch)) for batch in batches_of(partition)])

    def merge(self, states: list[bool]) -> bool:
        return self.test(states)


class Sum(Summary[tuple[Any, int]]):
    """The state is the exact sum, and the count."""

    def of(self, partition: Records, number: int) -> tuple[Any, int]:
        total, count = 0, 0
        for batch in batches_of(partition):
            column = as_column(batch.vector if isinstance(batch, VectorBatch) else records_of(batch))
            one_group = Grouping(np.zeros(len(batch), np.int64), np.zeros(1, np.int64))
            try:
                total = total + exact_sums(column, one_group).tolist()[0]
            except TypeError:
                call_each("sum", lambda value, total=total: total + value, records_of(batch), place_in(batch))  # type: ignore[misc]
                raise
            count += len(batch)
        return total, count

    def merge(self, states: list[tuple[Any, int]]) -> tuple[Any, int]:
        return sum(total for total, _ in states), sum(count for _, count in states)

    def finish(self, state: tuple[Any, int]) -> Any:
        return rounded(state[0])


class Mean(Sum):
    def finish(self, state: tuple[Any, int]) -> Any:
        total, count = state
        if not count:
            raise ZeroDivisionError("an empty Bag has no mean")
        return total.divided_by(count) if isinstance(total, ExactSum) else total / count


#: The count, and the exact sums of the values and of their squares. With NaN or infinity those are NaN.
Moments = tuple[int, Fraction | float, Fraction | float]


@dataclass(frozen=True)
class Variance(Summary[Moments]):
    ddof: int

    def of(self, partition: Records, number: int) -> Moments:
        # Numerators are added up for each denominator, of which floats have few.
        sums: Counter[int] = Counter()
        squares: Counter[int] = Counter()
        count, not_finite = 0, 0
        for value in each_record(partition):
            count += 1
            value = value.item() if isinstance(value, np.generic) else value
            if not isinstance(value, int | float | Decimal | Fraction):
                raise TypeError(f"a variance needs real numbers, not {type(value).__name__}")
            try:
                numerator, denominator = value.as_integer_ratio()
            except (ValueError, OverflowError):
                not_finite += 1
                continue
            sums[denominator] += numerator
            squares[denominator] += numerator * numerator
        if not_finite:
            return count, math.nan, math.nan
        total = sum((Fraction(top, bottom) for bottom, top in sums.items()), Fraction())
        return count, total, sum((Fraction(top, bottom**2) for bottom, top in squares.items()), Fraction())

    def merge(self, states: list[Moments]) -> Moments:
        counts, totals, squares = zip(*states, strict=True)
        return sum(counts), sum(totals), sum(squares)

    def finish(self, state: Moments) -> float:
        count, total, squares = state
        if count <= self.ddof:
            raise ZeroDivisionError(f"a variance with ddof={self.ddof} needs more than {count} records")
        return float((squares - total * total / count) / (count - self.ddof))


@dataclass(frozen=True)
class Largest(Summary[Top]):
    """`topk`. The result is a list."""

    name: str
    k: int
    key: Callable[[Any], Any] | None = None
    smallest: bool = False
    translation: Translation | None = None

    def of(self, partition: Records, number: int) -> Top:
        top = Top(self.k, smallest=self.smallest)
        keying = Keying(self.name, self.key or itself, translation=self.translation)
        for ranks, records, batch in keying.chunks(batches_of(partition)):
            if isinstance(ranks, Vector) and isinstance(records, Vector):
                rows = contenders(ranks, self.k, smallest=self.smallest)
                ranks, records = (ranks, records) if rows is None else (ranks.take(rows), records.take(rows))
            ranks, records = as_list(ranks), as_list(records)
            top.add(self._checked(batch, ranks, records), records)
        top.best()
        return top

    def _checked(self, batch: AnyBatch, ranks: list[Any], records: list[Any]) -> list[Any]:
        if has_nan(ranks):
            index = next(index for index, rank in enumerate(ranks) if has_nan([rank]))
            raise blame(
                self.name, ValueError(NAN_HAS_NO_ORDER), describe(place_in(batch)(index), records[index])
            )
        return ranks

    def merge(self, states: list[Top]) -> Top:
        return reduce(Top.merge, states, Top(self.k, smallest=self.smallest))

    def finish(self, state: Top) -> Any:
        return state.best()


class Extreme(Largest):
    """`min` or `max`."""

    def finish(self, state: Top) -> Any:
        for value in state.best():
            return value
        raise ValueError(f"an empty Bag has no {self.name}")


@dataclass(frozen=True)
class Reduction(Summary[list[Any]]):
    """`Bag.reduction`. The state is a list of one result, or of none where there were no records."""

    per_partition: Callable[[Any], Any]
    aggregate: Callable[[Any], Any]

    def of(self, partition: Records, number: int) -> list[Any]:
        records = partition if isinstance(partition, Iterator) else as_sequence(partition)
        unread = iter(records)
        for first in unread:
            return [_listed(self.per_partition(chain([first], unread) if unread is records else records))]
        return []

    def merge(self, states: list[list[Any]]) -> list[Any]:
        results = list(chain.from_iterable(states))
        return [_listed(self.aggregate(results))] if results else []

    def finish(self, state: list[Any]) -> Any:
        return (state or self.merge([[self.per_partition([])]]))[0]


@dataclass(frozen=True)
class Folded(Summary[list[Any]]):
    """`Bag.fold`. The state is a list of one value or of none."""

    fold: LeftFold
    combine: Callable[[Any, Any], Any]

    def of(self, partition: Records, number: int) -> list[Any]:
        fold, on_columns = self.fold, self.fold.on_columns()
        state: list[Any] = []
        for batch in filter(len, batches_of(partition)):
            if on_columns and (made := on_columns.of_batch(state or on_columns.start, batch)):
                state = made
            else:
                records = iter(records_of(batch))
                state = [reduce(fold.add, records, state[0] if state else fold.begin(next(records)))]
        return state

    def merge(self, states: list[list[Any]]) -> list[Any]:
        values = list(chain.from_iterable(states))
        # `combine` may change its first argument, which Dask keeps in case this task is run again.
        return [reduce(self.combine, values[1:], snapshot(values[0]))] if values[1:] else values

    def finish(self, state: list[Any]) -> Any:
        if state:
            return state[0]
        if self.fold.start is None:
            raise TypeError("an empty Bag cannot be folded without an initial value")
        return self.fold.start()


def _listed(result: Any) -> Any:
    return list(result) if isinstance(result, Iterator) else result
