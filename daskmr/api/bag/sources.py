"""Bags from what a program has in hand: a sequence, a Bag of Dask's, or splits of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import dask.bag as db

from daskmr.api.bag.bag import Bag
from daskmr.api.bag.sequences import sequence_step
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import InputSource, Listing
from daskmr.plan.dask_graphs import step_of
from daskmr.plan.steps import Read, Step

T = TypeVar("T")


def plan_of(bag: db.Bag) -> Step:
    """The plan of one of our Bags, or of one of Dask's."""
    if not isinstance(bag, db.Bag):
        raise TypeError(
            f"expected a Bag, not {type(bag).__name__}. Make one with read_text or from_sequence."
        )
    return step_of(bag)


def from_dask_bag(bag: db.Bag) -> Bag[Any]:
    """One of Dask's Bags as one of ours. The steps that it has already stay Dask's."""
    return Bag.of(plan_of(bag))


def from_splits(
    read: Callable[[Any], Iterable[Any]],
    splits: Iterable[Any],
    *,
    files: Sequence[InputFile] = (),
    name: str = "read",
) -> Bag[Any]:
    """A Bag with one partition for each split: the way to write a reader for a format of your own.

    `read(split)` yields batches, each a list of records or an Arrow record batch or table. It runs inside
    the task that uses the records, so a split of any size takes one batch of memory. `files` are listed in
    a job's report, and are never overwritten by it.

    >>> def read(size):
    ...     yield list(range(size))
    >>> from_splits(read, [2, 3]).compute(scheduler="sync")
    [0, 1, 0, 1, 2]
    """
    return Bag.of(Read(name=name, source=InputSource.fixed(Listing(read, list(splits), files))))


def from_sequence(
    seq: Iterable[T], partition_size: int | None = None, npartitions: int | None = None
) -> Bag[T]:
    """A Bag of records that are in memory. With neither size, a run chooses how to partition it."""
    return Bag.of(sequence_step(list(seq), partition_size, npartitions))
