"""The members of zip and tar archives.

Opening an archive costs as much as its index, and reaching a member of a compressed tar as much as all that
comes before it. So an archive stays open from one member to the next, and reading them in order is one pass.
"""

from __future__ import annotations

import atexit
import io
import os
import posixpath
import tarfile
import threading
import zipfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple, Self

from daskmr.base.errors import InputError
from daskmr.io.storage.compression import READ_SUFFIXES
from daskmr.io.storage.names import is_hidden

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: From the end of a tar's name to the suffix of its compression.
_TARS = {
    ".tar": "",
    **{f".tar{suffix}": suffix for suffix in READ_SUFFIXES},
    ".tgz": ".gz",
    ".tbz": ".bz2",
    ".tbz2": ".bz2",
    ".txz": ".xz",
    ".tzst": ".zst",
}
ARCHIVE_SUFFIXES = (".zip", *_TARS)
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_CHUNK_BYTES = 2**16
# A tar's member up to this size is kept, since readers often look at a file's head and then open it again.
_KEPT_BYTES = 4 * 2**20
_MAX_IDLE = 4
_MAX_LINKS = 40


class Extent(NamedTuple):
    """Where a member is. Two members may have one name."""

    #: Its number in a zip, or the offset of its bytes in a tar once that is decompressed.
    position: int
    length: int
    is_last: bool = False


class Member(NamedTuple):
    name: str
    stored_bytes: int
    extent: Extent


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def tar_compression(name: str) -> str:
    """The suffix that says how a whole archive is compressed, or an empty string."""
    return next((suffix for end, suffix in _TARS.items() if name.lower().endswith(end)), "")


def list_members(name: str, stream: IO[bytes], size: int) -> list[Member]:
    """The files in an archive of `size` bytes: a zip's by name, and a tar's in the order of their bytes."""
    members = list(_zip_members(name, stream) if is_zip(name) else _tar_members(name, stream, size))
    if members:
        members[-1] = members[-1]._replace(extent=members[-1].extent._replace(is_last=True))
    return members


def _is_hidden(name: str) -> bool:
    return any(is_hidden(part) and part not in (".", "..") for part in name.split("/"))


def _zip_members(name: str, stream: IO[bytes]) -> Iterator[Member]:
    if not stream.seekable():
        raise InputError(
            f"{name}: a zip's index is at its end, and this server sends no ranges. Download it."
        )
    with zipfile.ZipFile(stream) as archive:
        for number, info in sorted(enumerate(archive.infolist()), key=lambda pair: pair[1].filename):
            if info.is_dir() or _is_hidden(info.filename):
                continue
            if info.flag_bits & 1:
                raise InputError(f"{name}: {info.filename} is encrypted")
            if info.compress_type not in _ZIP_METHODS:
                method = {9: "Deflate64"}.get(info.compress_type, f"method {info.compress_type}")
                raise InputError(
                    f"{name}: {info.filename} is compressed with {method}, which daskmr cannot read. "
                    "Unzip it first."
                )
            yield Member(info.filename, info.compress_size, Extent(number, info.file_size))


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a damaged header for the end of the archive, or skips it."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise tarfile.ReadError(str(error)) from None


def _tar_members(name: str, stream: IO[bytes], size: int) -> Iterator[Member]:
    is_compressed = bool(tar_compression(name))
    # With `ignore_zeros`, it reads to the very end: through tars that were joined, and to a codec's checksum.
    with tarfile.open(
        fileobj=stream,
        mode="r:" if stream.seekable() and not is_compressed else "r|",
        bufsize=_CHUNK_BYTES,
        tarinfo=_StrictHeader,
        ignore_zeros=True,
    ) as archive:
        headers, length = archive.getmembers(), archive.offset
    if headers and length - (headers[-1].offset_data + headers[-1].size) < tarfile.BLOCKSIZE:
        raise tarfile.ReadError("the mark of the archive's end is missing")
    by_name = {posixpath.normpath(header.name): header for header in headers}
    members = []
    for header in headers:
        if header.isdir() or _is_hidden(header.name):
            continue
        data = _followed(header, by_name)
        if not data.isreg() or data.issparse():
            raise InputError(
                f"{name}: {header.name} is not a regular file or a link to one. Unpack it first."
            )
        stored = data.size * size // length if is_compressed else data.size
        members.append(Member(posixpath.normpath(header.name), stored, Extent(data.offset_data, data.size)))
    yield from sorted(members, key=lambda member: member.extent.position)


def _followed(header: tarfile.TarInfo, by_name: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo:
    for _ in range(_MAX_LINKS):
        if not (header.islnk() or header.issym()):
            break
        folder = posixpath.dirname(header.name) if header.issym() else ""
        header = by_name.get(posixpath.normpath(posixpath.join(folder, header.linkname)), header)
    return header


class _OpenArchive:
    """An archive that one thread at a time reads members of."""

    def __init__(self, key: Hashable, name: str, opening: AbstractContextManager[IO[bytes]]) -> None:
        self.key = key
        with ExitStack() as stack:
            self._stream = stack.enter_context(opening)
            self._zip = stack.enter_context(zipfile.ZipFile(self._stream)) if is_zip(name) else None
            self.close = stack.pop_all().close
        self._can_seek = self._stream.seekable() and not tar_compression(name)
        self._position = 0
        self._kept: tuple[Extent, bytes] | None = None

    def distance_to(self, extent: Extent) -> int:
        """The bytes that must be skipped to reach a member. It is negative if that has gone by."""
        is_kept = self._kept is not None and self._kept[0].position == extent.position
        return 0 if self._can_seek or is_kept else extent.position - self._position

    def open(self, extent: Extent) -> IO[bytes]:
        if self._zip:
            member = self._zip.open(self._zip.infolist()[extent.position])
            return io.BufferedReader(member, _CHUNK_BYTES)  # type: ignore[type-var]
        if self._kept is None or self._kept[0].position != extent.position:
            if self._can_seek:
                self._position = self._stream.seek(extent.position)
            while self._position < extent.position:
                self._read(min(extent.position - self._position, 2**20))
            if extent.length > _KEPT_BYTES:
                return io.BufferedReader(_Window(self._read, extent.length), _CHUNK_BYTES)
            self._kept = extent, self._read(extent.length)
        return io.BufferedReader(io.BytesIO(self._kept[1]))

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise EOFError("the archive ends inside a member")
        self._position += size
        return data


class _Window(io.RawIOBase):
    """The next `length` bytes of a stream."""

    def __init__(self, read: Callable[[int], bytes], length: int) -> None:
        self._read, self._left = read, length

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer).cast("B")
        count = min(len(view), self._left)
        view[:count] = self._read(count)
        self._left -= count
        return count


class _IdleArchives:
    """The few archives that this process has left open, the most recent last."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._archives: list[_OpenArchive] = []
        self._lock = threading.Lock()

    def take(self, key: Hashable, extent: Extent) -> _OpenArchive | None:
        with self._lock:
            usable = [idle for idle in self._archives if idle.key == key and idle.distance_to(extent) >= 0]
            nearest = min(usable, key=lambda idle: idle.distance_to(extent), default=None)
            if nearest:
                self._archives.remove(nearest)
            return nearest

    def put(self, archive: _OpenArchive) -> None:
        with self._lock:
            self._archives.append(archive)
            oldest = self._archives.pop(0) if len(self._archives) > _MAX_IDLE else None
        if oldest:
            oldest.close()

    def close(self, key: Hashable = None) -> None:
        """Close those of one archive, or all."""
        with self._lock:
            done = [idle for idle in self._archives if key in (None, idle.key)]
            self._archives = [idle for idle in self._archives if idle not in done]
        for archive in done:
            archive.close()


_idle = _IdleArchives()
atexit.register(_idle.close)
if hasattr(os, "register_at_fork"):  # a child would share each file's position with its parent
    os.register_at_fork(after_in_child=_idle.forget)


@contextmanager
def open_member(
    key: Hashable, name: str, open_archive: Callable[[], AbstractContextManager[IO[bytes]]], extent: Extent
) -> Iterator[IO[bytes]]:
    """A member's bytes. `key` stands for one version of the archive."""
    archive = _idle.take(key, extent) or _OpenArchive(key, name, open_archive())
    is_sound = False
    try:
        with closing(archive.open(extent)) as stream:
            yield stream
        is_sound = True
    except GeneratorExit:  # a reader that wanted only the head
        is_sound = True
        raise
    finally:
        if is_sound and not extent.is_last:
            _idle.put(archive)
        else:
            archive.close()
            _idle.close(key)
