"""`top_by_key` and `distinct`: folds that keep some of the values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from dask.bag import Bag

from daskmr.data.keys import encode
from daskmr.operators.fold_by_key import fold_by_key
from daskmr.operators.folds import Fold
from daskmr.operators.map_reduce import map_reduce


def top_by_key(pairs: Bag, k: int, key: Callable[[Any], Any] | None = None) -> Bag:
    """Keep the k largest values of each key, largest first. With `key=`, the largest by `key(value)`.

    The same as grouping, sorting each group and slicing it, but a task holds at most 2k values a key.
    Ties keep input order. Values are ordered as keys are, so NaN is an error.

    >>> import dask.bag as db
    >>> top_by_key(db.from_sequence([("a", 1), ("a", 3), ("b", 2)]), 1).compute(scheduler="sync")
    [('a', [3]), ('b', [2])]
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")

    def best(ranked: list[tuple[bytes, Any]]) -> list[tuple[bytes, Any]]:
        return sorted(ranked, key=itemgetter(0), reverse=True)[:k]

    def add(ranked: list[tuple[bytes, Any]], value: Any) -> list[tuple[bytes, Any]]:
        ranked.append((encode(key(value) if key else value), value))
        return ranked if len(ranked) < 2 * k else best(ranked)

    fold = Fold(
        list,
        add,
        lambda ranked, later: best(ranked + later),
        lambda ranked: [value for _, value in best(ranked)],
    )
    return fold_by_key(pairs, fold, name="top_by_key")


def distinct(bag: Bag, key: Callable[[Any], Any] | None = None) -> Bag:
    """Keep the first of each set of equal records, or of records with equal `key(record)`, in key order.

    Unlike `Bag.distinct`, the result has many partitions, and need not fit in memory.

    >>> import dask.bag as db
    >>> distinct(db.from_sequence(["b", "A", "a", "B"]), key=str.lower).compute(scheduler="sync")
    ['A', 'b']
    """
    if key is None:
        return map_reduce(bag, _as_key, _the_key, combiner=_first_pair, name="distinct")
    return map_reduce(bag, partial(_keyed, key), _first_value, combiner=_first_pair, name="distinct")


def _as_key(record: Any) -> Iterator[Any]:
    yield record, 0


def _keyed(key: Callable[[Any], Any], record: Any) -> Iterator[Any]:
    yield key(record), record


def _first_pair(key: Any, values: Iterator[Any]) -> Iterator[Any]:
    yield key, next(values)


def _the_key(key: Any, values: Iterable[Any]) -> Iterator[Any]:
    yield key


def _first_value(key: Any, values: Iterator[Any]) -> Iterator[Any]:
    yield next(values)
