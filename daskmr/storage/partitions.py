"""Partitions: sequences of records that keep their batches.

Bag's own methods iterate a partition like a list. Our operators call `batches_of`, and see the backing.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, count, islice, pairwise
from typing import Any

from daskmr import context
from daskmr.data.batches import AnyBatch, as_batch, place_in, records_of, size_of
from daskmr.data.pickling import chunked, dumps
from daskmr.errors import preview
from daskmr.storage.blobs import Blob, BlobWriter


class Partition(Sequence[Any]):
    """Records in batches. It can be read any number of times."""

    def batches(self) -> Iterator[AnyBatch]:
        raise NotImplementedError

    def stored(self) -> Stored:
        """The same records, with all the work of making them done."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return iterate(self.batches())

    def __len__(self) -> int:
        return self.stored().length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return next(islice(self, range(len(self))[index], None))


class Stored(Partition):
    """Batches that have been made: in memory while they are few, and beyond that in scratch space."""

    def __init__(self, batches: Iterable[AnyBatch]) -> None:
        task = context.current()
        self.length = 0
        self._held: list[AnyBatch] = []
        self._held_bytes = 0
        self._ends = [0]
        writer: BlobWriter | None = None
        for batch in batches:
            self.length += len(batch)
            if writer:
                self._ends.append(writer.append(dumps(batch)))
                continue
            self._held.append(batch)
            self._held_bytes += size_of(batch)
            if task.scratch and self._held_bytes > task.buffer_bytes // 2:
                writer = BlobWriter()
                self._ends += [writer.append(dumps(held)) for held in self._held]
                self._held, self._held_bytes = [], 0
        self._blob = writer.finish() if writer else Blob(b"")

    def batches(self) -> Iterator[AnyBatch]:
        yield from self._held
        for start, end in pairwise(self._ends):
            yield pickle.loads(self._blob.read(start, end))

    def stored(self) -> Stored:
        return self

    def __sizeof__(self) -> int:
        return self._held_bytes + 8 * len(self._ends)


class _Lazy(Partition):
    """Batches that are made as they are read, unless someone needed them stored."""

    _outcome: Stored | Exception | None = None

    def _make(self) -> Iterator[AnyBatch]:
        raise NotImplementedError

    def batches(self) -> Iterator[AnyBatch]:
        return self._make() if self._outcome is None else self.stored().batches()

    def stored(self) -> Stored:
        if self._outcome is None:
            try:
                self._outcome = Stored(self._make())
            except Exception as error:
                self._outcome = error  # Bag's reductions swallow an error from len(), and then iterate
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


class Source(_Lazy):
    """Records that are read from a split each time that they are wanted, and counted the first time."""

    def __init__(self, read: Callable[[Any], Iterable[Any]], split: Any) -> None:
        self._read, self._split = read, split
        self._counted = 0

    def _make(self) -> Iterator[AnyBatch]:
        task = context.current()
        task.split = _described(self._split)
        batches = iter(self._read(self._split))
        for number in count():
            with task.set_aside() if number < self._counted else nullcontext():
                batch = next(batches, None)
            self._counted = max(self._counted, number + 1)
            if batch is None:
                return
            yield as_batch(batch)


def _described(split: Any) -> str:
    """A split may be anything, even the data itself, whose whole text would be huge."""
    kind: Any = type(split)
    return preview(split) if kind.__str__ is object.__str__ else str(split)


class Stream(_Lazy):
    """An operator's output, made as it is read, so that a reducer streams into the next step.

    User code must run once, and only our own operators promise to make a single pass. So for any other
    reader the records are stored first.
    """

    def __init__(self, batches: Iterable[AnyBatch]) -> None:
        self._batches: Iterable[AnyBatch] | None = batches

    def _make(self) -> Iterator[AnyBatch]:
        batches, self._batches = self._batches, None
        assert batches is not None, "an operator read its input twice"
        return iter(batches)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.stored())


def stream(batches: Iterable[AnyBatch]) -> Partition:
    """An operator's output. Under a plain `.compute()` nobody would finish a lazy one inside its task."""
    return Stream(batches) if context.CURRENT.get() else Stored(batches)


def batches_of(partition: Iterable[Any]) -> Iterator[AnyBatch]:
    """The batches of any partition, none of them empty. Call it once for a partition."""
    return filter(len, partition.batches() if isinstance(partition, Partition) else chunked(partition))


def each_record(partition: Iterable[Any]) -> Iterator[Any]:
    """The records of any partition, in one pass, with the task's cursor on the record in hand."""
    if isinstance(partition, Partition):
        return iterate(partition.batches())
    return iterate([partition]) if isinstance(partition, list) else iter(partition)


def iterate(batches: Iterable[AnyBatch]) -> Iterator[Any]:
    """The records of some batches, with the task's cursor on the record in hand."""
    return chain.from_iterable(_cursors(batches))


def _cursors(batches: Iterable[AnyBatch]) -> Iterator[Iterator[Any]]:
    task = context.current()
    for batch in filter(len, batches):
        records = records_of(batch)
        task.cursor = context.Cursor(records, iter(records), place_in(batch))
        yield task.cursor.unread
        task.cursor = None
