"""Folds: how `fold_by_key` turns a key's values into one.

The stock folds are `sum`, `fsum`, `count`, `min`, `max` and `mean`. They run on whole columns.
`of` points a fold at one field, and `together` runs several in one pass.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from daskmr.columns.snapshots import snapshot
from daskmr.execution.aggregate.best import NAN_HAS_NO_ORDER, Best, Ranking
from daskmr.execution.aggregate.composed import OfField, Together
from daskmr.execution.aggregate.exact import EXACT_SCALE, ExactSum, addend, as_float, rounded
from daskmr.execution.aggregate.protocol import Aggregator
from daskmr.execution.aggregate.python_fold import PythonFold
from daskmr.execution.aggregate.sums import Count, FloatSum, Mean, Sum

__all__ = ["Fold", "count", "fsum", "max", "mean", "min", "sum", "together"]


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
    #: How a stock fold runs on columns.
    stock: Aggregator | None = field(default=None, repr=False)

    def new_state(self) -> Any:
        return self.start() if callable(self.start) else snapshot(self.start)

    def aggregator(self, step: str) -> Aggregator:
        return self.stock or PythonFold(step, self.add, self.new_state, self.merge, finish=self.finish)

    def of(self, name: Any) -> Fold:
        """The same fold, of `value[name]`."""
        stock = self.stock and OfField(name, self.stock)
        return replace(self, add=lambda state, value: self.add(state, value[name]), stock=stock)


def together(**named: Fold) -> Fold:
    """Several folds in one pass. The result is a dict of their results.

    >>> stats = together(rows=count, lowest=min.of("price"), average=mean.of("price"))
    """
    if not named:
        raise TypeError("together() needs at least one fold")
    folds = list(named.values())
    stock = {name: fold.stock for name, fold in named.items() if fold.stock}
    return Fold(
        lambda: [fold.new_state() for fold in folds],
        lambda states, value: [fold.add(state, value) for fold, state in zip(folds, states, strict=True)],
        lambda states, later: [fold.merge(*pair) for fold, *pair in zip(folds, states, later, strict=True)],
        lambda states: {name: named[name].finish(state) for name, state in zip(named, states, strict=True)},
        Together(stock) if len(stock) == len(named) else None,
    )


def _extreme(pick: Callable[..., Any]) -> Fold:
    """The state is a list of the best value so far, since any value at all could be the first."""

    def add(best: list[Any], value: Any) -> list[Any]:
        if value != value:
            raise ValueError(NAN_HAS_NO_ORDER)
        return [pick([*best, value])]

    stock = Best(Ranking(greatest=pick is builtins.max), is_single=True)
    return Fold(list, add, lambda best, later: [pick(best + later)], operator.itemgetter(0), stock)


def _add_exactly(scaled: int, value: Any) -> int:
    number = as_float(value)
    if not math.isfinite(number):
        raise ValueError("NaN and infinity have no exact sum")
    return scaled + ExactSum.of(number).scaled


#: The exact sum, of ints of any size too. With a float among the values it is a float, rounded once.
sum = Fold(int, lambda total, value: total + addend(value), operator.add, rounded, Sum())
#: What `math.fsum` gives for all of a key's values, however they are split.
fsum = Fold(int, _add_exactly, operator.add, lambda scaled: scaled / 2**EXACT_SCALE, FloatSum())
count = Fold(int, lambda seen, value: seen + 1, operator.add, stock=Count())
min = _extreme(builtins.min)
max = _extreme(builtins.max)
#: The exact sum of the values as floats, divided by their count and rounded once.
mean = Fold(
    (0, 0),
    lambda state, value: (_add_exactly(state[0], value), state[1] + 1),
    lambda state, later: (state[0] + later[0], state[1] + later[1]),
    lambda state: state[0] / (state[1] << EXACT_SCALE),
    Mean(),
)
