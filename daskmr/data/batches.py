"""Batches: the pieces in which records move through a task.

A batch is a plain list of records, or a `Batch` that makes its records only if someone asks. Operators that
know a batch's backing read that, and never make the Python objects.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pyarrow as pa

from daskmr.data import columns
from daskmr.data.columns import Column
from daskmr.data.pickling import estimate_bytes
from daskmr.errors import Place

_IPC_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@dataclass(frozen=True)
class Places:
    """Where in one file the records of a batch were read: each is some lines after `first`."""

    first: Place
    lines: Sequence[int]

    def __getitem__(self, index: int) -> Place:
        return replace(self.first, number=self.first.number + int(self.lines[index]))

    def of(self, lines: Sequence[int]) -> Places:
        return Places(self.first, lines)


class Batch(ABC):
    """Records in a compact form."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def records(self) -> list[Any]: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    def place(self, index: int) -> Place | None:
        """Where in the input a record came from, if that is known."""
        return None

    @property
    def places(self) -> Places | None:
        """Where all the records came from, in a form that outlives the batch."""
        first, last = (self.place(0), self.place(len(self) - 1)) if len(self) else (None, None)
        if first is None or last is None:
            return None
        if last.number - first.number == len(self) - 1:
            return Places(first, range(len(self)))
        return Places(
            first, [(self.place(index) or first).number - first.number for index in range(len(self))]
        )


AnyBatch: TypeAlias = "Batch | list[Any]"


@dataclass
class Listed(Batch):
    """Records that are Python objects already. A subclass says where they came from."""

    values: list[Any]

    def __len__(self) -> int:
        return len(self.values)

    def records(self) -> list[Any]:
        return self.values

    @property
    def nbytes(self) -> int:
        return estimate_bytes(self.values)


@dataclass
class Placed(Listed):
    """Python objects, each made from some line of an input."""

    origin: Places

    def place(self, index: int) -> Place:
        return self.origin[index]

    @property
    def places(self) -> Places:
        return self.origin


@dataclass
class Pairs(Batch):
    """`(key, value)` records, as two columns."""

    keys: Column
    values: Column

    def __len__(self) -> int:
        return len(self.keys)

    def records(self) -> list[Any]:
        return list(zip(columns.to_list(self.keys), columns.to_list(self.values), strict=True))

    @property
    def nbytes(self) -> int:
        return columns.size_of(self.keys) + columns.size_of(self.values)


@dataclass
class Rows(Batch):
    """Dict records, as an Arrow record batch or table. `first` is where its first row was read."""

    table: pa.RecordBatch | pa.Table
    first: Place | None = None

    def __len__(self) -> int:
        return self.table.num_rows

    def records(self) -> list[Any]:
        return self.table.to_pylist()

    @property
    def nbytes(self) -> int:
        return self.table.nbytes

    def place(self, index: int) -> Place | None:
        return self.first and replace(self.first, number=self.first.number + index)

    def __getstate__(self) -> dict[str, object]:
        """Pickled, a slice of a table would take the whole table along."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.table.schema, options=_IPC_OPTIONS) as stream:
            stream.write(self.table)
        return {**vars(self), "table": sink.getvalue()}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, table=pa.ipc.open_stream(state["table"]).read_all())


def as_batch(batch: AnyBatch | pa.RecordBatch | pa.Table) -> AnyBatch:
    """A batch from a list, a `Batch`, or an Arrow record batch or table."""
    return batch if isinstance(batch, list | Batch) else Rows(batch)


def records_of(batch: AnyBatch) -> list[Any]:
    return batch if isinstance(batch, list) else batch.records()


def place_in(batch: AnyBatch) -> Callable[[int], Place | None]:
    """A function from a record's index in the batch to its place in the input."""
    return (lambda index: None) if isinstance(batch, list) else batch.place


def places_of(batch: AnyBatch) -> Places | None:
    return None if isinstance(batch, list) else batch.places


def placed(records: list[Any], places: Places | None) -> AnyBatch:
    return Placed(records, places) if places else records


def sliced(batch: AnyBatch, start: int, end: int) -> AnyBatch:
    """Some of a batch's records. All of them stay in the form that they have."""
    if start == 0 and end >= len(batch):
        return batch
    places = places_of(batch)
    return placed(records_of(batch)[start:end], places and places.of(places.lines[start:end]))


def size_of(batch: AnyBatch) -> int:
    return estimate_bytes(batch) if isinstance(batch, list) else batch.nbytes
