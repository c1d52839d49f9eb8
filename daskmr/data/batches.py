"""Batches: the pieces in which records move through a task.

A batch is a plain list of records, or a `Batch` that makes its records only if someone asks. Operators that
know a batch's backing read that, and never make the Python objects.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from daskmr.data import columns
from daskmr.data.columns import Column
from daskmr.data.pickling import estimate_bytes
from daskmr.errors import Place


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

    table: Any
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


def as_batch(batch: Any) -> AnyBatch:
    """A batch from a list, a `Batch`, or an Arrow record batch or table."""
    return batch if isinstance(batch, list | Batch) else Rows(batch)


def records_of(batch: AnyBatch) -> list[Any]:
    return batch if isinstance(batch, list) else batch.records()


def place_in(batch: AnyBatch) -> Callable[[int], Place | None]:
    """A function from a record's index in the batch to its place in the input."""
    return (lambda index: None) if isinstance(batch, list) else batch.place


def size_of(batch: AnyBatch) -> int:
    return estimate_bytes(batch) if isinstance(batch, list) else batch.nbytes
