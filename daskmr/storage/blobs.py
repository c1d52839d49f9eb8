"""Blobs: values that one task stores and others load, from scratch space or from the handle itself.

Sorted runs and stored partitions are both blobs. A blob is pickled blocks, and then a table of them. Each has
a checksum, keyed by a secret that only the handle holds, and nothing is unpickled until that is checked. So
damage is found, and whoever can write to scratch space cannot have a worker run code.
"""

from __future__ import annotations

import errno
import hmac
import io
import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, Generic, NamedTuple, TypeVar

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from daskmr import context
from daskmr.data.pickling import dumps
from daskmr.errors import ClusterError, OutputError
from daskmr.storage.location import Location

Value = TypeVar("Value")
Label = TypeVar("Label")

#: A file in each folder that tasks write to, for as long as their job runs.
MARKER = "alive"

_CHECKSUM_BYTES = 16
_MOST_BYTES_A_CALL = 2**30


class BlockTable(NamedTuple, Generic[Label]):
    """The offsets around a blob's blocks, and what their writer said of each."""

    offsets: list[int]
    labels: list[Label]


@dataclass(frozen=True)
class Blob(Generic[Value, Label]):
    """The handle to blocks that were written once, and that any worker can load."""

    content: bytes | Location = field(repr=False)
    table_start: int
    size: int
    secret: bytes = field(repr=False)

    def table(self) -> BlockTable[Label]:
        return BlockTable(*self._unpickled([self.table_start, self.size])[0])  # type: ignore[misc]

    def load(self, offsets: Sequence[int]) -> list[Value]:
        """The blocks between some neighbouring offsets of the table, fetched in one request."""
        return self._unpickled(offsets)

    def prefetch(self, start: int, end: int) -> None:
        """Have the disk start on a range that will soon be read, while the task does something else."""
        if isinstance(self.content, Location) and self.content.is_local and hasattr(os, "posix_fadvise"):
            with suppress(OSError), open(self.content.path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_WILLNEED)

    def delete(self) -> None:
        if isinstance(self.content, Location):
            with _explained(self.content):
                self.content.remove()

    def __sizeof__(self) -> int:
        return 200 + (len(self.content) if isinstance(self.content, bytes) else 0)

    def _unpickled(self, offsets: Sequence[int]) -> list[Value]:
        base, blocks = offsets[0], []
        data = memoryview(self._read(base, offsets[-1]))
        for start, end in pairwise(offsets):
            cut = end - base - _CHECKSUM_BYTES
            pickled, checksum = data[start - base : cut], bytes(data[cut : end - base])
            if not hmac.compare_digest(checksum, _checksum(self.secret, start, pickled)):
                where = f"the scratch file {self.content}" if isinstance(self.content, Location) else "a run"
                raise ClusterError(
                    f"{where} changed after it was written: bytes {start:,} to {end:,} fail their checksum"
                )
            blocks.append(pickle.loads(pickled))
        return blocks

    def _read(self, start: int, end: int) -> bytes | memoryview:
        if isinstance(self.content, bytes):
            return memoryview(self.content)[start:end]
        with _explained(self.content):
            if not self.content.is_local:
                return self.content.read(start, end)
            with open(self.content.path, "rb") as file:  # a merge makes many reads, and fsspec's cost more
                file.seek(start)
                return file.read(end - start)


class BlobWriter(Generic[Value, Label]):
    """Writes a blob in a folder, or with None in memory. Its name is unique to this attempt."""

    def __init__(self, folder: Location | None) -> None:
        self._folder, self._secret = folder, os.urandom(16)
        self._location = folder and folder / uuid.uuid4().hex
        self._table: BlockTable[Label] = BlockTable([0], [])
        with _explained(self._location):
            self._file: IO[bytes] = self._location.open("wb") if self._location else io.BytesIO()

    def append(self, pickled: bytes, label: Label) -> None:
        """Add a block, as `dumps` gave it."""
        self._table.offsets.append(self._write(pickled))
        self._table.labels.append(label)

    def finish(self) -> Blob[Value, Label]:
        table_start, size = self._table.offsets[-1], self._write(dumps(tuple(self._table)))
        if self._location is None or self._folder is None:
            assert isinstance(self._file, io.BytesIO)
            return Blob(self._file.getvalue(), table_start, size, self._secret)
        with _explained(self._location):
            self._file.close()
            withdraw_if_late(self._location, self._folder)
        task = context.current()
        task.spills, task.spilled_bytes = task.spills + 1, task.spilled_bytes + size
        return Blob(self._location, table_start, size, self._secret)

    def _write(self, pickled: bytes) -> int:
        start = self._table.offsets[-1]
        with _explained(self._location):
            self._file.write(pickled)
            self._file.write(_checksum(self._secret, start, memoryview(pickled)))
        return start + len(pickled) + _CHECKSUM_BYTES


def _checksum(secret: bytes, offset: int, data: memoryview) -> bytes:
    """GMAC, over ten times as fast as SHA-256. The offset is its nonce, so blocks cannot be moved."""
    cipher, checksum = AESGCM(secret), b""
    for start in range(0, max(len(data), 1), _MOST_BYTES_A_CALL):  # each call covers the one before
        piece = data[start : start + _MOST_BYTES_A_CALL]
        checksum = cipher.encrypt((offset + start).to_bytes(12), checksum, piece)[-_CHECKSUM_BYTES:]
    return checksum


def withdraw_if_late(file: Location, folder: Location) -> None:
    """Delete a file that a late task wrote after its job ended.

    On a disk the write fails, because the folder is gone. An object store has no folders.
    """
    if not file.is_local and not (folder / MARKER).exists():
        file.remove()
        raise FileNotFoundError(errno.ENOENT, "its job has ended")


def remove_job_folder(folder: Location) -> None:
    """The marker goes first, so a late file is either seen here or deleted by its own task."""
    with suppress(OSError):
        (folder / MARKER).remove()
        folder.remove_tree()


@contextmanager
def _explained(location: Location | None) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ClusterError(
            f"worker {context.current().worker} cannot see {location}. "
            "Scratch space must be a folder or bucket that every worker shares."
        ) from None
    except OSError as error:
        raise OutputError(
            f"worker {context.current().worker} cannot use scratch file {location}: {error.strerror or error}"
        ) from None
