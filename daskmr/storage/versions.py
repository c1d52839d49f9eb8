"""Reading one whole version of a file: the one that was listed.

A file that has changed since then is refused. The exception is a file on a disk that has only grown, as a
live log does: it ends at the last line that was whole when it was listed.
"""

from __future__ import annotations

import errno
import io
import os
import socket
import zlib
from collections.abc import Mapping
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from daskmr.errors import InputError
from daskmr.storage.location import Location
from daskmr.storage.remote import READ_BLOCK_BYTES, RemoteFile, speaks

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_HOST = socket.gethostname()
_BUFFER_BYTES = 2**16
# A sample is all of a small file, and evenly spaced blocks of a large one, from its start to its end.
_WHOLE_SAMPLE_BYTES = 2**16
_SAMPLE_BLOCKS, _SAMPLE_BLOCK_BYTES = 8, 4096
# What each kind of store calls the thing that changes with a file, the best first.
_TAGS = ("ETag", "etag", "generation", "mtime", "modificationTime", "Last-Modified", "created")


class DiskVersion(NamedTuple):
    """A file on a disk, at one moment."""

    size: int
    modified_ns: int
    #: The rest of its `stat` means something only on the host that saw it, even where a mount is shared.
    changed_ns: int
    inode: int
    device: int
    host: str
    #: A checksum of some of its bytes, which tells a file that grew from one that was rewritten.
    sample: int | None = None

    @classmethod
    def of(cls, stat: os.stat_result) -> DiskVersion:
        fields = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino, stat.st_dev, _HOST, None
        return tuple.__new__(cls, fields)  # twice as fast as the constructor, and there is one for each file

    @classmethod
    def sampled(cls, path: str) -> DiskVersion:
        with io.FileIO(path) as file:
            version = cls.of(os.fstat(file.fileno()))
            return version._replace(sample=_sample(file, version.size))


class RemoteVersion(NamedTuple):
    """A file in a store, at one moment."""

    #: None if a web server does not say.
    size: int | None
    #: Its ETag, or failing that its time.
    tag: str | None
    #: False if it can only be read from start to end.
    seekable: bool = True

    @classmethod
    def of(cls, info: Mapping[str, Any], seekable: bool = True) -> RemoteVersion:
        tag = next((info[name] for name in _TAGS if info.get(name)), None)
        # A listing and a single look-up may spell the same tag differently.
        tag = tag.timestamp() if isinstance(tag, datetime) else tag
        return cls(info.get("size"), None if tag is None else str(tag).strip('"'), seekable)


Version = DiskVersion | RemoteVersion


def open_version(location: Location, version: Version | None, *, whole_lines: bool) -> IO[bytes]:
    """The bytes of this version. A file that has grown ends at a line's end if `whole_lines`."""
    if isinstance(version, DiskVersion):
        return io.BufferedReader(_DiskStream(location.path, version, whole_lines), _BUFFER_BYTES)
    if version is None and location.is_local:
        return location.open()
    version = version or RemoteVersion(None, None)
    buffer = min(max(version.size or READ_BLOCK_BYTES, _BUFFER_BYTES), READ_BLOCK_BYTES)
    return io.BufferedReader(_RemoteStream(location, version), buffer)


def require_version(location: Location, version: Version | None) -> None:
    """Raise an `InputError` if the file has changed, and an `OSError` if it cannot be seen."""
    if isinstance(version, DiskVersion):
        _DiskStream(location.path, version, whole_lines=False).close()
    elif (info := location.info()) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    elif version and version.size is not None and RemoteVersion.of(info, version.seekable) != version:
        raise _changed(str(location), version.size, info["size"])


class _DiskStream(io.RawIOBase):
    """Looks at the file's `stat` after each read, so no byte of another version gets out."""

    _file: io.FileIO | None = None

    def __init__(self, path: str, listed: DiskVersion, whole_lines: bool) -> None:
        self._path, self._listed, self._whole_lines = path, listed, whole_lines
        self._position = self._furthest = 0
        self._accepted: DiskVersion | None = None
        #: Where a file that has grown is cut off.
        self._end: int | None = None
        self._file = io.FileIO(path)
        try:
            self._check(self._file)
        except BaseException:
            self.close()
            raise

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self._listed.size if self._end is None else self._end
        position = offset + (0, self._position, end)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        assert self._file is not None
        self._file.seek(self._position)
        count = self._file.readinto(buffer) or 0
        self._check(self._file)
        if self._end is not None:
            count = max(min(count, self._end - self._position), 0)
        self._position += count
        if count:
            self._furthest = max(self._furthest, self._position)
        return count

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(min(self._listed.size + _BUFFER_BYTES, 2**22)), b""))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _check(self, file: io.FileIO) -> None:
        listed, now = self._listed, DiskVersion.of(os.fstat(file.fileno()))
        if now == self._accepted:
            return
        is_same_mount = (now.host, now.device) == (listed.host, listed.device)
        sample_fits = listed.sample is not None and _sample(file, listed.size) == listed.sample
        if now.size > listed.size:
            is_fine = sample_fits and (now.inode == listed.inode or not is_same_mount)
        elif now.size < listed.size or (listed.sample is not None and not sample_fits):
            is_fine = False
        else:
            is_fine = (sample_fits and listed.size <= _WHOLE_SAMPLE_BYTES) or (
                now.modified_ns == listed.modified_ns
                and (now.changed_ns == listed.changed_ns or not is_same_mount)
            )
        if not is_fine:
            raise _changed(self._path, listed.size, now.size)
        if now.size > listed.size and self._end is None:
            end = _last_line_end(file, listed.size) if self._whole_lines else listed.size
            # A last line that was begun while the file was still unchanged is read to where it then ended.
            self._end = end if self._furthest <= end else listed.size
        self._accepted = now


class _RemoteStream(io.RawIOBase):
    """Looks the file up again after each read, unless all reads are sure to be of one version."""

    _file: RemoteFile | None = None

    def __init__(self, location: Location, listed: RemoteVersion) -> None:
        self._location, self._listed = location, listed
        self._is_pinned = listed.size is None  # there is nothing to compare
        location.fs.invalidate_cache()
        self._file = RemoteFile(location.fs, location.path, "rb", cached=False, seekable=listed.seekable)
        if speaks(location.fs, "s3a"):  # s3fs asks for each range only if the ETag is still the one it opened
            self._is_pinned |= RemoteVersion.of(self._file.details) == listed

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._listed.seekable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert self._file is not None
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        assert self._file is not None
        return self._file.tell()

    def readinto(self, buffer: WriteableBuffer) -> int:
        assert self._file is not None
        if self._listed.size is not None and self._file.tell() >= self._listed.size:
            return 0
        view = memoryview(buffer).cast("B")
        try:
            data = self._file.read(len(view))
        except OSError:
            self._explain_failure()
            raise
        if not self._is_pinned:
            require_version(self._location, self._listed)
            self._is_pinned = not self._listed.seekable  # the rest is of the same response
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(READ_BLOCK_BYTES), b""))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _explain_failure(self) -> None:
        try:
            require_version(self._location, self._listed)
        except OSError:
            return  # the read's own error says more


def _sample(file: io.FileIO, size: int) -> int:
    if size <= _WHOLE_SAMPLE_BYTES:
        file.seek(0)
        return zlib.crc32(file.read(size))
    checksum = 0
    for block in range(_SAMPLE_BLOCKS):
        file.seek((size - _SAMPLE_BLOCK_BYTES) * block // (_SAMPLE_BLOCKS - 1))
        checksum = zlib.crc32(file.read(_SAMPLE_BLOCK_BYTES), checksum)
    return checksum


def _last_line_end(file: io.FileIO, size: int) -> int:
    for end in range(size, 0, -_BUFFER_BYTES):
        start = file.seek(max(end - _BUFFER_BYTES, 0))
        block = file.read(end - start)
        if cut := max(block.rfind(b"\n"), block.rfind(b"\r")) + 1:
            return start + cut + (block[cut : cut + 1] == b"\0")  # in UTF-16, the line end's second byte
    return 0


def _changed(name: str, listed: int, now: int | None) -> InputError:
    sizes = f" It had {listed:,} bytes, and now has {now:,}." if now not in (None, listed) else ""
    return InputError(
        f"{name}: the file was changed or replaced after the job listed it.{sizes} "
        "Run the job again once nothing is writing it."
    )
