"""Temporary data that other tasks will read: a file in scratch space, or bytes in Dask's memory."""

from __future__ import annotations

import errno
import io
import os
import pickle
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from daskmr import context
from daskmr.data.pickling import dumps
from daskmr.errors import ClusterError, OutputError
from daskmr.storage.location import Location

#: A file in each folder that tasks write to, for as long as their job runs.
MARKER = "alive"


@dataclass(frozen=True)
class Blob:
    """Bytes that were written once, and can be read by range from any worker."""

    content: bytes | Location

    def read(self, start: int, end: int) -> bytes | memoryview:
        if isinstance(self.content, bytes):
            return memoryview(self.content)[start:end]
        with _explained(self.content):
            if not self.content.is_local:
                return self.content.read(start, end)
            with open(self.content.path, "rb") as file:  # a merge makes many reads, and fsspec's cost more
                file.seek(start)
                return file.read(end - start)

    def prefetch(self, start: int, end: int) -> None:
        """Have the disk start on a range that will soon be read, while the task does something else."""
        if isinstance(self.content, Location) and self.content.is_local and hasattr(os, "posix_fadvise"):
            with suppress(OSError), open(self.content.path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_WILLNEED)

    def delete(self) -> None:
        if isinstance(self.content, Location):
            with _explained(self.content):
                self.content.remove()

    @property
    def held_bytes(self) -> int:
        """How much memory this handle takes."""
        return len(self.content) if isinstance(self.content, bytes) else 0


class BlobWriter:
    """Appends to a new blob. Its name is unique to this attempt, so no other attempt can touch it."""

    def __init__(self, *, in_memory: bool = False) -> None:
        scratch = None if in_memory else context.current().scratch
        self._scratch: Location | None = scratch
        self._location: Location | None = scratch and scratch / uuid.uuid4().hex
        with _explained(self._location):
            self._file = self._location.open("wb") if self._location else io.BytesIO()
        self.size = 0

    def append(self, data: bytes) -> int:
        """Write `data`, and return where it ends."""
        with _explained(self._location):
            self._file.write(data)
        self.size += len(data)
        return self.size

    def finish(self) -> Blob:
        if isinstance(self._file, io.BytesIO) and self._location is None:
            return Blob(self._file.getvalue())
        assert self._location is not None and self._scratch is not None
        with _explained(self._location):
            self._file.close()
            withdraw_if_late(self._location, self._scratch)
        return Blob(self._location)


def withdraw_if_late(file: Location, folder: Location) -> None:
    """Take back a new file if its job has ended. A disk refuses such a file, but an object store cannot."""
    if not file.is_local and not (folder / MARKER).exists():
        file.remove()
        raise FileNotFoundError(errno.ENOENT, "its job has ended")


def remove_job_folder(folder: Location) -> None:
    """The marker goes first, so a late file is either seen here or withdrawn by its task."""
    with suppress(OSError):
        (folder / MARKER).remove()
        folder.remove_tree()


def settled(name: str, proposal: Any) -> Any:
    """What the first attempt to get here proposed under this name, so that a task run again decides alike.

    With no scratch space there is nowhere to keep it, and each attempt gets its own proposal.
    """
    scratch: Location | None = context.current().scratch
    if scratch is None:
        return proposal
    file, data = scratch / name, dumps(proposal)
    with _explained(file):
        try:
            if file.is_local:
                _link_whole(file, data, scratch / uuid.uuid4().hex)
            else:
                file.create(data)
                withdraw_if_late(file, scratch)
        except FileExistsError:
            return pickle.loads(file.read())
    return proposal


def _link_whole(file: Location, data: bytes, draft: Location) -> None:
    """Like `create`, but a worker that is killed half-way leaves nothing under the name."""
    draft.write(data)
    try:
        os.link(draft.path, file.path)
    except FileExistsError:
        raise
    except OSError:  # a file system with no hard links
        file.create(data)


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
