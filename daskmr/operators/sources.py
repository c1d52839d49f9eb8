"""Bags whose partitions are read from splits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dask.bag import Bag

from daskmr.stages import Stage, bag_of, literal
from daskmr.storage.files import InputFile
from daskmr.storage.partitions import Source


def from_splits(
    read: Callable[[Any], Iterable[Any]],
    splits: Iterable[Any],
    *,
    files: Sequence[InputFile] = (),
    name: str = "read",
) -> Bag:
    """A Bag with one partition for each split: the way to write a reader for a format of your own.

    `read(split)` yields batches, each a list of records or an Arrow record batch or table. It runs inside
    the task that uses the records, so a split of any size takes one batch of memory. `files` are listed in
    a job's report, and are never overwritten by it.

    >>> def read(size):
    ...     yield list(range(size))
    >>> from_splits(read, [2, 3]).compute(scheduler="sync")
    [0, 1, 0, 1, 2]
    """
    arguments = [[literal(split)] for split in splits]
    if not arguments:
        read, arguments = iter, [[literal(())]]  # a Bag needs a partition
    return bag_of(Stage(name, "read", Reading(read), files), arguments)


@dataclass(frozen=True)
class Reading:
    """Makes a split's partition."""

    read: Callable[[Any], Iterable[Any]]

    def __call__(self, split: Any) -> Source:
        return Source(self.read, split)
