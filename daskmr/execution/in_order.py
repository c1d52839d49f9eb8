"""Steps whose output depends on where in the Bag a record is."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from daskmr.columns.batches import AnyBatch, Rows, VectorBatch, placed, places_of, records_of, sliced
from daskmr.columns.sizes import chunked
from daskmr.columns.snapshots import snapshot, snapshots
from daskmr.io.storage.partitions import Records, batches_of, each_record


def head(count: int, partitions: int | None, partition: Records, number: int) -> Iterator[AnyBatch]:
    """The first `count` records of each of the first `partitions`. It asks for no batch after those."""
    if count <= 0 or (partitions is not None and number >= partitions):
        return
    for batch in batches_of(partition):
        yield sliced(batch, 0, count)
        count -= len(batch)
        if count <= 0:
            return


def length(partition: Records, number: int) -> int:
    return sum(map(len, batches_of(partition)))


def starts(lengths: list[int]) -> list[int]:
    """How many records come before each partition."""
    return list(itertools.accumulate(lengths, initial=0))


def sampled(
    probability: float, seed: int, partition: Records, number: int, before: Sequence[int]
) -> Iterator[AnyBatch]:
    """A Bag's nth record is kept or not by the nth draw from one stream of random numbers."""
    draws = np.random.Generator(np.random.PCG64(seed).advance(before[number]))
    for batch in batches_of(partition):
        rows, places = (draws.random(len(batch)) < probability).nonzero()[0], places_of(batch)
        if isinstance(batch, VectorBatch | Rows):
            yield VectorBatch(batch.as_vector().take(rows), places and places.at(rows))
        else:
            yield placed(list(map(records_of(batch).__getitem__, rows.tolist())), places and places.at(rows))


def accumulated(
    binop: Callable[[Any, Any], Any], initial: list[Any], partition: Records, number: int
) -> Iterator[AnyBatch]:
    records = itertools.chain(snapshot(initial), each_record(partition))
    for state in records:
        yield from chunked(snapshots(_running(binop, snapshot(state), records)))


def _running(binop: Callable[[Any, Any], Any], state: Any, records: Iterator[Any]) -> Iterator[Any]:
    """`itertools.accumulate`, which would take a StopIteration from `binop` for the end."""
    yield state
    for record in records:
        state = binop(state, record)
        yield state
