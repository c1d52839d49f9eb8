"""The k largest of some values, with ties in input order."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from daskmr.data.columns import Array
from daskmr.data.keys import Descending
from daskmr.vector.totals import as_floats
from daskmr.vector.vectors import Fields, Numbers, Texts, Vector

NAN_HAS_NO_ORDER = "NaN is neither smaller nor larger than any value"

_NEVER_NAN = frozenset({int, bool, str, bytes})


class Top:
    """Values are added in input order. It holds the best so far, and at most as many again."""

    __slots__ = ("_k", "_ranks", "_smallest", "_values")

    def __init__(self, k: int, *, smallest: bool = False) -> None:
        self._k, self._smallest = k, smallest
        self._ranks: list[Any] = []
        self._values: list[Any] = []

    def add(self, ranks: Sequence[Any], values: Sequence[Any]) -> Top:
        self._ranks += ranks
        self._values += values
        if len(self._ranks) >= 2 * self._k:
            self._cut()
        return self

    def merge(self, later: Top) -> Top:
        return self.add(later._ranks, later._values)

    def best(self) -> list[Any]:
        self._cut()
        return self._values

    def _cut(self) -> None:
        pick = heapq.nsmallest if self._smallest else heapq.nlargest  # both are stable
        kept = pick(self._k, range(len(self._ranks)), key=self._ranks.__getitem__)
        self._ranks, self._values = [self._ranks[n] for n in kept], [self._values[n] for n in kept]


def contenders(ranks: Vector, k: int, *, smallest: bool) -> Array | None:
    """Some rows, in order, among which are the best k. None if that cannot be told from a number in each."""
    fields = ranks.items if isinstance(ranks, Fields) else [ranks]
    first = as_floats(fields[0])
    if first is None or not (
        0 < k < len(ranks) and all(isinstance(one, Numbers | Texts) for one in fields[1:])
    ):
        return None
    position = k - 1 if smallest else len(ranks) - k
    bar = np.partition(first, position)[position]
    return np.flatnonzero(first <= bar if smallest else first >= bar)


def has_nan(ranks: Sequence[Any]) -> bool:
    """Whether any is NaN, or a tuple or a list with one inside.

    >>> has_nan([(1, "a"), (float("nan"), "b")]), has_nan([1.5, "a"])
    (True, False)
    """
    kinds = set(map(type, ranks))
    if kinds <= _NEVER_NAN:
        return False
    if any(issubclass(kind, tuple | list | Descending) for kind in kinds):
        return has_nan(list(chain.from_iterable(map(_parts, ranks))))
    return any(rank != rank for rank in ranks)


def _parts(rank: Any) -> Sequence[Any]:
    return rank if isinstance(rank, tuple | list) else [rank.value if isinstance(rank, Descending) else rank]
