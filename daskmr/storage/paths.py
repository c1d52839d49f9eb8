"""From paths, folders, globs and URLs to the files that a job reads."""

from __future__ import annotations

import errno
import glob
import lzma
import os
import posixpath
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, TypeAlias, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskmr.errors import InputError, JobError
from daskmr.storage.compression import DECOMPRESSORS
from daskmr.storage.remote import RemoteFile, as_os_errors, is_object_store, scrubbed, without_secrets

PathLike: TypeAlias = "str | os.PathLike[str]"
Paths: TypeAlias = "PathLike | Iterable[PathLike]"
StorageOptions: TypeAlias = "Mapping[str, Any] | None"

SUCCESS = "_SUCCESS"
TEMPORARY = "_temporary"


class UnreadableError(InputError):
    """A disk or a store did not hand over a file. Unlike damage in the file, that may pass."""


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path on a file system. On any of them, its methods fail with an `OSError`."""

    fs: Any
    path: str

    @classmethod
    def parse(cls, url: PathLike, storage_options: StorageOptions = None) -> Location:
        text = os.fspath(url)
        if not text:
            raise JobError("a path cannot be empty")
        if "://" not in text and not text.startswith("file:"):
            return cls(
                LocalFileSystem(), LocalFileSystem._strip_protocol(os.path.abspath(os.path.expanduser(text)))
            )
        shown = without_secrets(text)
        if text.startswith(("s3://", "s3a://")) and shown != text:
            raise JobError(
                f"{shown}: keys cannot go in the URL. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        try:
            fs, path = fsspec.core.url_to_fs(text, **(storage_options or {}))
        except Exception as error:  # some file systems connect as they are made
            raise JobError(f"{shown}: {scrubbed(str(error), storage_options)}") from None
        return cls(fs, path.rstrip("/") or path)

    def __truediv__(self, name: str) -> Location:
        return Location(self.fs, posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.path if self.is_local else without_secrets(self.fs.unstrip_protocol(self.path))

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return posixpath.basename(str(self))

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Open the file as "rb" or "wb". On a local disk, writing creates no folder."""
        if self.is_local:
            return open(self.path, mode)
        return cast("IO[bytes]", RemoteFile(self.fs, self.path, mode))

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        with as_os_errors(self.fs):
            return self.fs.cat_file(self.path, start=start, end=end)

    def write(self, data: bytes) -> None:
        with self.open("wb") as file:
            file.write(data)

    def create(self, data: bytes) -> None:
        """Write the file only if it is not there. Of several callers at once, one succeeds."""
        if not self.is_local:
            try:
                with as_os_errors(self.fs):
                    self.fs.pipe_file(self.path, data, mode="create")
            except OSError:
                if self.exists():  # stores differ in how they say so
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
                raise
            return
        with open(self.path, "xb", buffering=0) as file:
            try:
                while data:
                    data = data[file.write(data) :]
            except BaseException:
                self.remove()
                raise

    def info(self) -> dict[str, Any] | None:
        """Its "type" and "size" at this moment, or None if it is not there."""
        self.fs.invalidate_cache()
        try:
            with as_os_errors(self.fs):
                return self.fs.info(os.path.realpath(self.path) if self.is_local else self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        return self.info() is not None

    def size(self) -> int:
        self.fs.invalidate_cache()
        with as_os_errors(self.fs):
            return self.fs.size(os.path.realpath(self.path) if self.is_local else self.path)

    def files(self) -> Iterator[str]:
        """The path from this folder of every file under it. A link is a file, wherever it leads."""
        if self.is_local:
            with suppress(FileNotFoundError), os.scandir(self.path) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        yield from (f"{entry.name}/{name}" for name in (self / entry.name).files())
                    else:
                        yield entry.name
            return
        self.fs.invalidate_cache()
        with as_os_errors(self.fs):
            found = self.fs.find(self.path)
        # A store's console makes a folder as an object whose name ends in a slash.
        yield from (name for path in found if (name := path[len(self.path) + 1 :]) and name[-1] != "/")

    def make_folder(self, mode: int = 0o777) -> list[Location]:
        """Make the folder and any above it, and return those that were made, innermost first."""
        if not self.is_local:
            if not is_object_store(self.fs):  # there it would only make a bucket out of a misspelt name
                with as_os_errors(self.fs):
                    self.fs.makedirs(self.path, exist_ok=True)
            return []
        made, path = [], self.path
        while not os.path.lexists(path):
            made.append(Location(self.fs, path))
            path = os.path.dirname(path)
        os.makedirs(self.path, mode, exist_ok=True)
        return made

    def move_to(self, target: Location) -> None:
        """Rename the file. In an object store that is a copy and a removal."""
        if self.is_local:
            os.replace(self.path, target.path)
            return
        with as_os_errors(self.fs):
            self.fs.cp_file(self.path, target.path)
        self.remove()

    def remove(self) -> None:
        """Remove the file, if it is there."""
        with suppress(FileNotFoundError), as_os_errors(self.fs):
            self.fs.rm_file(self.path)

    def remove_if_empty(self) -> None:
        if not is_object_store(self.fs):
            with suppress(OSError), as_os_errors(self.fs):
                self.fs.rmdir(self.path)

    def remove_tree(self) -> None:
        """Remove a folder as far as that can be done, even while tasks of a failed job add files to it."""
        for _ in range(3):
            if self.is_local:
                shutil.rmtree(self.path, ignore_errors=True)
                if not os.path.lexists(self.path):
                    return
                continue
            try:
                names = list(self.files())
                if not names and is_object_store(self.fs):
                    return
                if glob.has_magic(self.path):  # fsspec would take the name for a pattern
                    for name in names:
                        (self / name).remove()
                else:
                    with as_os_errors(self.fs):
                        self.fs.rm(self.path, recursive=True)
            except OSError:
                return


_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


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
        except _DAMAGE as error:
            raise _unreadable(self.name, error) from None


def list_files(paths: Paths, storage_options: StorageOptions = None) -> list[InputFile]:
    """The files that paths, folders, globs and URLs name: in the order given, and by name within each.

    Folders are read at every depth. Names that begin with `_` or `.` are skipped unless they are spelled
    out. Each member of a zip archive is a file. A path that names nothing is an error.
    """
    files: list[InputFile] = []
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise InputError("no input was given")
    for path in given:
        location = Location.parse(path, storage_options)
        try:
            for entry in _matches(location):
                files += _walk(location.fs, entry, ())
        except _DAMAGE as error:
            raise _unreadable(getattr(error, "filename", None) or str(location), error) from None
    return files


def _matches(location: Location) -> list[dict[str, Any]]:
    fs, path = location.fs, location.path
    fs.invalidate_cache()
    try:
        with as_os_errors(fs):
            return [{**fs.info(path), "name": path}]  # first, since a real name may hold [ or *
    except FileNotFoundError:
        # In a web address, a question mark starts the query.
        if not glob.has_magic(str(location)):
            raise InputError(f"{location}: no such file or folder") from None
    pattern = path.split("/")
    # A wildcard never matches a hidden name, but the pattern may spell one out.
    spelled = [part for part in pattern if _is_hidden(part)]
    fixed = next(index for index, part in enumerate(pattern) if glob.has_magic(part))
    while fixed < len(pattern) - 1 and fs.isdir("/".join(pattern[: fixed + 1])):
        fixed += 1  # a real folder whose name only looks like a pattern
    escaped = "/".join([*map(glob.escape, pattern[:fixed]), *pattern[fixed:]])
    if location.is_local:  # fsspec's glob does not follow links to folders
        found = {name: fs.info(name) for name in glob.glob(escaped, recursive=True)}
    else:
        with as_os_errors(fs):
            found = fs.glob(escaped, detail=True)
    entries = [
        entry
        for name, entry in sorted(found.items())
        if sum(map(_is_hidden, name.split("/"))) <= len(spelled)
        # "**" matches a folder and also what is in it, which must not be read twice.
        and not ("**" in path and entry["type"] == "directory")
    ]
    if not entries:
        raise InputError(f"{location}: no file matches this pattern")
    return entries


def _walk(fs: Any, entry: dict[str, Any], above: tuple[str, ...]) -> Iterator[InputFile]:
    location = Location(fs, entry["name"].rstrip("/"))
    if entry.get("islink"):
        entry = fs.info(os.path.realpath(location.path, strict=True))
    if entry["type"] == "directory":
        real = os.path.realpath(location.path) if location.is_local else location.path
        if real in above:
            raise InputError(f"{location}: this link leads back to a folder that holds it")
        with as_os_errors(fs):
            children = {child["name"].rstrip("/"): child for child in fs.ls(location.path, detail=True)}
        children.pop(location.path, None)  # an object store's marker for the folder itself
        if (location / TEMPORARY).path in children and (location / SUCCESS).path not in children:
            raise InputError(f"{location}: the job that writes this folder has not finished")
        for name in sorted(children):
            if not _is_hidden(posixpath.basename(name)):
                yield from _walk(fs, children[name], (*above, real))
    elif entry["type"] != "file" or entry.get("size") is None:
        raise InputError(f"{location}: not a regular file, so tasks could not split it or read it again")
    elif location.name.lower().endswith(".zip"):
        yield from _members(location)
    else:
        yield InputFile(location, entry["size"])


def _members(location: Location) -> Iterator[InputFile]:
    with location.open() as stream, zipfile.ZipFile(stream) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            parts = [part for part in member.filename.split("/") if part != "."]
            if member.is_dir() or any(map(_is_hidden, parts)):
                continue
            if member.flag_bits & 1:
                raise InputError(f"{location}: {member.filename} is encrypted")
            yield InputFile(location, member.compress_size, member.filename)


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _unreadable(name: str, error: BaseException) -> InputError:
    if isinstance(error, OSError) and error.strerror:
        return UnreadableError(f"{name}: cannot be read: {error.strerror}")
    return InputError(f"{name}: the file is cut short or damaged: {error}")
