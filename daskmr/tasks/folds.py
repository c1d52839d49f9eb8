"""Folds: how `fold_by_key` turns a key's values into one.

The stock folds are `sum`, `fsum`, `count`, `min`, `max` and `mean`. They run on whole columns.
`of` points a fold at one field, and `together` runs several in one pass.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from daskmr.data import columns
from daskmr.data.columns import Array, Column
from daskmr.data.snapshots import snapshot
from daskmr.tasks import accumulators
from daskmr.tasks.accumulators import EXACT_SCALE, Accumulator, ExactSum, addend, rounded
from daskmr.tasks.top import NAN_HAS_NO_ORDER

__all__ = ["Fold", "count", "fsum", "max", "mean", "min", "sum", "together"]


@dataclass(frozen=True)
class Columnar:
    """A fold as columns of state, and the function from those to the column of results."""

    accumulators: tuple[Accumulator, ...]
    finish: Callable[..., Column]


def _itself(state: Any) -> Any:
    return state


@dataclass(frozen=True)
class Fold:
    """A key's result is `finish(reduce(add, values, start))`, however the values are split among tasks.

    `start` is a function that makes an empty state, or a value that is copied for each key.
    `add(state, value)` and `merge(state, later_state)` return the new state, and may change the first one.

    >>> documents = Fold(set, lambda seen, name: seen | {name}, set.union, finish=sorted)
    """

    start: Any
    add: Callable[[Any, Any], Any]
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any] = _itself
    columnar: Columnar | None = field(default=None, repr=False)

    def new_state(self) -> Any:
        return self.start() if callable(self.start) else snapshot(self.start)

    def merged(self, states: Iterable[Any]) -> Any:
        """The result of a key's states, in input order."""
        return self.finish(reduce(self.merge, states))

    def of(self, name: Any) -> Fold:
        """The same fold, of `value[name]`."""
        columnar = self.columnar and replace(
            self.columnar,
            accumulators=tuple(
                part if part.path is None else replace(part, path=(name, *part.path))
                for part in self.columnar.accumulators
            ),
        )
        return replace(self, add=lambda state, value: self.add(state, value[name]), columnar=columnar)


def together(**named: Fold) -> Fold:
    """Several folds in one pass. The result is a dict of their results.

    >>> stats = together(rows=count, lowest=min.of("price"), average=mean.of("price"))
    """
    if not named:
        raise TypeError("together() needs at least one fold")
    folds = list(named.values())
    return Fold(
        lambda: [fold.new_state() for fold in folds],
        lambda states, value: [fold.add(state, value) for fold, state in zip(folds, states, strict=True)],
        lambda states, later: [fold.merge(*pair) for fold, *pair in zip(folds, states, later, strict=True)],
        lambda states: {name: named[name].finish(state) for name, state in zip(named, states, strict=True)},
        _side_by_side(list(named), [fold.columnar for fold in folds if fold.columnar]),
    )


def _side_by_side(names: list[str], parts: list[Columnar]) -> Columnar | None:
    if len(parts) < len(names):
        return None
    spans = list(pairwise(accumulate((len(part.accumulators) for part in parts), initial=0)))

    def finish(*states: Array) -> Column:
        results = [
            columns.to_list(part.finish(*states[start:end]))
            for part, (start, end) in zip(parts, spans, strict=True)
        ]
        return columns.objects([dict(zip(names, row, strict=True)) for row in zip(*results, strict=True)])

    return Columnar(tuple(one for part in parts for one in part.accumulators), finish)


def _extreme(pick: Callable[..., Any], ufunc: np.ufunc) -> Fold:
    """The state is a list of the best value so far, since any value at all could be the first."""

    def add(best: list[Any], value: Any) -> list[Any]:
        if value != value:
            raise ValueError(NAN_HAS_NO_ORDER)
        return [pick([*best, value])]

    reduction = partial(accumulators.extreme, ufunc)
    columnar = Columnar((Accumulator(reduction, reduction),), _itself)
    return Fold(list, add, lambda best, later: [pick(best + later)], operator.itemgetter(0), columnar)


def _add_exactly(scaled: int, value: Any) -> int:
    number = accumulators.as_float(value)
    if not math.isfinite(number):
        raise ValueError("NaN and infinity have no exact sum")
    return scaled + ExactSum.of(number).scaled


def _rounded_sums(totals: Array) -> Column:
    return columns.pack(list(map(rounded, totals))) if totals.dtype == object else totals


def _rounded(scaled: Any) -> Any:
    return scaled / 2**EXACT_SCALE


_SUM = Accumulator(accumulators.exact_sums, accumulators.total)
_COUNT = Accumulator(accumulators.size, accumulators.total, path=None)
_EXACT_SUM = Accumulator(accumulators.exact_total, accumulators.total)

#: The exact sum, of ints of any size too. With a float among the values it is a float, rounded once.
sum = Fold(
    int, lambda total, value: total + addend(value), operator.add, rounded, Columnar((_SUM,), _rounded_sums)
)
#: What `math.fsum` gives for all of a key's values, however they are split.
fsum = Fold(
    int,
    _add_exactly,
    operator.add,
    _rounded,
    Columnar((_EXACT_SUM,), lambda scaled: _rounded(scaled).astype(float)),
)
count = Fold(int, lambda seen, value: seen + 1, operator.add, columnar=Columnar((_COUNT,), _itself))
min = _extreme(builtins.min, np.minimum)
max = _extreme(builtins.max, np.maximum)
#: The exact sum of the values as floats, divided by their count and rounded once.
mean = Fold(
    (0, 0),
    lambda state, value: (_add_exactly(state[0], value), state[1] + 1),
    lambda state, later: (state[0] + later[0], state[1] + later[1]),
    lambda state: state[0] / (state[1] << EXACT_SCALE),
    Columnar(
        (_EXACT_SUM, _COUNT),
        lambda scaled, seen: (scaled / (seen.astype(object) << EXACT_SCALE)).astype(float),
    ),
)
