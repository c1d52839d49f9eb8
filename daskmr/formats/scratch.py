"""Temporary data that other tasks will read: a file in scratch space, or bytes in Dask's memory."""

from __future__ import annotations

import io
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from daskmr import context
from daskmr.errors import ClusterError, OutputError
from daskmr.formats.paths import Location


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

    def delete(self) -> None:
        if isinstance(self.content, Location):
            with suppress(FileNotFoundError):
                self.content.fs.rm_file(self.content.path)

    @property
    def held_bytes(self) -> int:
        """How much memory this handle takes."""
        return len(self.content) if isinstance(self.content, bytes) else 0


class BlobWriter:
    """Appends to a new blob. Its name is unique to this attempt, so no other attempt can touch it."""

    def __init__(self, *, in_memory: bool = False) -> None:
        scratch = None if in_memory else context.current().scratch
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
        assert self._location is not None
        with _explained(self._location):
            self._file.close()
        return Blob(self._location)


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
