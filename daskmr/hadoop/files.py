"""The files that a job brings along: read once by the driver, and unpacked once by each worker."""

from __future__ import annotations

import io
import os
import posixpath
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dask.utils import format_bytes

from daskmr.base import context
from daskmr.base.dask_internals import current_worker
from daskmr.base.errors import InputError, JobError
from daskmr.io.storage.location import Location

#: They travel with the job's code, so the driver, the scheduler and every worker hold them in memory.
MAX_BYTES = 2**30

_unpacking = threading.Lock()


class MissingFileError(InputError):
    """A file that the job is to bring along is not there."""

    exit_status = 2


@dataclass
class JobFiles:
    """What every task finds in its folder, by name."""

    plain: dict[str, bytes] = field(default_factory=dict)
    archives: dict[str, bytes] = field(default_factory=dict)
    _sources: dict[str, str] = field(default_factory=dict)
    _unpacked: tempfile.TemporaryDirectory[str] | None = None

    def __contains__(self, name: str) -> bool:
        return posixpath.normpath(name) in self._sources

    def add_named(self, given: str, *, unpack: bool = False) -> None:
        """Add `PATH` or `PATH#NAME`."""
        path, _, name = given.partition("#")
        if "/" in name or name in (".", ".."):
            raise JobError(f"{given}: the name after # must be a plain file name")
        self.add(path, name or Location.parse(path).name, unpack=unpack)

    def add(self, path: str, name: str, *, unpack: bool = False) -> None:
        """Add a file, a folder, or with `unpack` the contents of a tar or zip archive."""
        location = Location.parse(path)
        if name in self._sources:
            if self._sources[name] != str(location):
                raise JobError(
                    f"{self._sources[name]} and {location} would both be {name} in a task's folder"
                )
            return
        try:
            is_folder = location.fs.isdir(location.path)
            self._check_room(
                location, location.fs.du(location.path) if is_folder else location.fs.size(location.path)
            )
            data = _as_tar(location) if is_folder else location.read()
        except FileNotFoundError as error:
            raise MissingFileError(f"{error.filename or location}: no such file or folder") from None
        except OSError as error:
            raise InputError(f"{location}: cannot be read: {error.strerror or error}") from None
        if unpack and not (tarfile.is_tarfile(io.BytesIO(data)) or zipfile.is_zipfile(io.BytesIO(data))):
            raise JobError(f"{location}: not a tar, zip or jar archive")
        (self.archives if unpack or is_folder else self.plain)[name] = data
        self._sources[name] = str(location)

    def _check_room(self, location: Location, size: int) -> None:
        if size + sum(map(len, [*self.plain.values(), *self.archives.values()])) > MAX_BYTES:
            raise JobError(
                f"{location}: a job's files may come to {format_bytes(MAX_BYTES)} in all. "
                "Put larger ones where every worker can read them, and name them by their whole path."
            )

    @contextmanager
    def task_folder(self) -> Iterator[str]:
        """A new folder with a link to each of the files. Its parent is the task's own too."""
        with _unpacking:
            if self._unpacked is None or not os.path.isdir(self._unpacked.name):
                self._unpacked = self._unpack()
        with _temporary_folder() as parent:
            folder = Path(parent, "work")
            folder.mkdir()
            for entry in Path(self._unpacked.name).iterdir():
                (folder / entry.name).symlink_to(entry)
            yield str(folder)

    def _unpack(self) -> tempfile.TemporaryDirectory[str]:
        """The folder is removed when the worker lets go of the job's code."""
        unpacked = _temporary_folder()
        for name, data in self.plain.items():
            path = Path(unpacked.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        for name, data in self.archives.items():
            try:
                _extract(data, Path(unpacked.name, name))
            except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
                raise InputError(f"{self._sources[name]}: cannot be unpacked: {error}") from None
        for path in Path(unpacked.name).rglob("*"):
            if path.is_file() and not path.is_symlink():
                path.chmod(0o500)  # as in Hadoop: any may be a program, and tasks share them
        return unpacked


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder inside one that is cleared away even if this process is killed."""
    worker, scratch = current_worker(), context.current().scratch
    parent = worker.local_directory if worker else scratch.path if scratch and scratch.is_local else None
    return tempfile.TemporaryDirectory(prefix="streaming-", dir=parent, ignore_cleanup_errors=True)


def _as_tar(folder: Location) -> bytes:
    packed = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as copy,
        tarfile.open(fileobj=packed, mode="w", dereference=True) as tar,
    ):
        if not folder.is_local:
            folder.fs.get(f"{folder.path}/", copy, recursive=True)
        tar.add(folder.path if folder.is_local else copy, ".")
    return packed.getvalue()


def _extract(data: bytes, folder: Path) -> None:
    folder.mkdir()
    if tarfile.is_tarfile(io.BytesIO(data)):
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            tar.extractall(folder, filter="tar")  # a packed virtual environment has absolute links
    else:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            archive.extractall(folder)
