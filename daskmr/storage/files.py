"""A file that a job reads."""

from __future__ import annotations

import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

from daskmr.errors import InputError
from daskmr.storage.compression import DECOMPRESSORS
from daskmr.storage.location import Location


class UnreadableError(InputError):
    """A disk or a store did not hand over a file. Unlike damage in the file, that may pass."""


DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class InputFile:
    """A file to read, or one member of a zip archive."""

    location: Location
    #: Bytes as stored, so before any decompression.
    size: int
    member: str | None = None

    @property
    def name(self) -> str:
        """The whole path, for messages and reports."""
        return str(self.location) if self.member is None else f"{self.location}/{self.member}"

    @property
    def compression(self) -> str:
        """The suffix that says how the file is compressed, or an empty string."""
        suffix = posixpath.splitext(self.name)[1].lower()
        return suffix if suffix in DECOMPRESSORS else ""

    @property
    def basename(self) -> str:
        """The last part of the name, with no compression suffix."""
        name = posixpath.basename(self.name)
        return name[: len(name) - len(self.compression)]

    @property
    def splittable(self) -> bool:
        """Whether a task can start reading in the middle."""
        return self.member is None and not self.compression

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed as they are read. A failure to read them is an `InputError`."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.location.open())
                if self.member is not None:
                    stream = stack.enter_context(
                        stack.enter_context(zipfile.ZipFile(stream)).open(self.member)
                    )
                if self.compression:
                    stream = stack.enter_context(DECOMPRESSORS[self.compression](stream))
                yield stream
        except DAMAGE as error:
            raise unreadable(self.name, error) from None


def unreadable(name: str, error: BaseException) -> InputError:
    if isinstance(error, OSError) and error.strerror:
        return UnreadableError(f"{name}: cannot be read: {error.strerror}")
    return InputError(f"{name}: the file is cut short or damaged: {error}")
