"""From paths, folders, globs and URLs to the files that a job reads."""

from __future__ import annotations

import glob
import mimetypes
import os
import posixpath
import re
import stat
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import urlsplit

from fsspec.utils import glob_translate

from daskmr.errors import InputError
from daskmr.storage.archives import ARCHIVE_SUFFIXES
from daskmr.storage.fetching import begin, started_early
from daskmr.storage.files import InputFile, reading
from daskmr.storage.location import SUCCESS, TEMPORARY, Location, PathLike, Paths, StorageOptions
from daskmr.storage.remote import as_os_errors, is_object_store, is_web, speaks
from daskmr.storage.versions import DiskVersion, RemoteVersion

#: Of the files on a disk, this many of the most recently written are sampled, so that they may grow.
MAX_GROWING_FILES = 256
_HIDDEN = ("_", ".")
# How consoles and Hadoop's S3 clients mark a folder in an object store.
_FOLDER_MARKS = ("/", "_$folder$")


def list_files(paths: Paths, storage_options: StorageOptions = None) -> list[InputFile]:
    """The files that paths, folders, globs and URLs name: in the order given, and by name within each.

    Folders are read at every depth. Names that begin with `_` or `.` are skipped unless they are spelled
    out. Each member of a zip or tar archive is a file. A path that names nothing is an error.
    """
    files = []
    for file in list_stored_files(paths, storage_options):
        name = file.location.name if "?" in file.location.path else file.location.path
        if name.lower().endswith(ARCHIVE_SUFFIXES):
            files += file.members()
        else:
            files.append(file)
    return files


def list_stored_files(paths: Paths, storage_options: StorageOptions = None) -> list[InputFile]:
    """Like `list_files`, but an archive is one file."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise InputError("no input was given")
    listings = started_early(_begin_listing(path, storage_options) for path in given)
    files = [file for listing in listings for file in listing()]
    _sample_newest(files)
    return files


def _begin_listing(path: PathLike, storage_options: StorageOptions) -> Callable[[], list[InputFile]]:
    """Paths in a store are listed many at a time. The function that is returned waits for this one."""
    location = Location.parse(path, storage_options)
    listing = partial(_listed, location, as_folder=os.fspath(path).endswith("/"))
    return begin(listing).result if is_web(location.fs) or is_object_store(location.fs) else listing


def _listed(location: Location, *, as_folder: bool) -> list[InputFile]:
    with reading(str(location)):
        if is_web(location.fs):
            return list(_on_web(location, as_folder))
        if is_object_store(location.fs):
            return _in_object_store(location, as_folder)
        return list(_in_folders(location))


def _sample_newest(files: list[InputFile]) -> None:
    on_disk = [file for file in files if isinstance(file.version, DiskVersion)]
    for file in sorted(on_disk, key=attrgetter("version.modified_ns"))[-MAX_GROWING_FILES:]:
        with suppress(OSError):  # the task that reads it will say what is wrong
            file.version = version = DiskVersion.sampled(file.location.path)
            file.size = version.size


def _in_folders(location: Location) -> Iterator[InputFile]:
    for match in [location] if _is_there(location) else _matches(location):
        if match.is_local:
            yield from _on_disk(match, os.stat(match.path), ())
        else:
            with as_os_errors(match.fs):
                info = match.fs.info(match.path)
            yield from _on_remote_disk(match, info)


def _is_there(location: Location) -> bool:
    """Asked before a path is taken for a pattern, since a real name may hold [ or *."""
    if os.path.lexists(location.path) if location.is_local else location.exists():
        return True
    if not glob.has_magic(str(location)):  # in a web address, a question mark starts the query
        raise InputError(f"{location}: no such file or folder")
    return False


def _pattern(location: Location) -> tuple[str, str]:
    """The folder in which a pattern starts, and the rest of it."""
    parts = location.path.split("/")
    fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
    while fixed < len(parts) - 1 and location.fs.isdir("/".join(parts[: fixed + 1])):
        fixed += 1  # a real folder whose name only looks like a pattern
    return "/".join(parts[:fixed]), "/".join(parts[fixed:])


def _is_spelled_out(name: str, pattern: str) -> bool:
    """A wildcard never matches a hidden name, but a pattern may spell one out."""
    found, spelled = (sum(part.startswith(_HIDDEN) for part in path.split("/")) for path in (name, pattern))
    return found <= spelled


def _matches(location: Location) -> list[Location]:
    fs, (folder, rest) = location.fs, _pattern(location)
    pattern = f"{glob.escape(folder)}/{rest}"
    with as_os_errors(fs):
        # fsspec's glob does not follow links to folders.
        names = glob.glob(pattern, recursive=True) if location.is_local else fs.glob(pattern)
        is_folder = os.path.isdir if location.is_local else fs.isdir
        # "**" matches a folder and also what is in it, which must not be read twice.
        names = [name for name in names if not ("**" in rest and is_folder(name))]
    matches = [Location(fs, name) for name in sorted(set(names)) if _is_spelled_out(name, location.path)]
    if not matches:
        raise _no_match(location)
    return matches


def _on_disk(location: Location, found: os.stat_result, above: tuple[str, ...]) -> list[InputFile]:
    if stat.S_ISREG(found.st_mode):
        return [InputFile(location, found.st_size, None, DiskVersion.of(found))]
    if not stat.S_ISDIR(found.st_mode):
        raise _not_regular(location)
    real = os.path.realpath(location.path)
    if real in above:
        raise InputError(f"{location}: this link leads back to a folder that holds it")
    with reading(str(location)):
        names = os.listdir(location.path)
    _require_finished(location, names)
    fs, folder, above = location.fs, location.path.rstrip("/") + "/", (*above, real)
    files: list[InputFile] = []
    for name in sorted(names):
        if name.startswith(_HIDDEN):
            continue
        path = folder + name
        try:
            found = os.stat(path)
        except OSError:
            with reading(path):
                raise
        if stat.S_ISREG(found.st_mode):
            files.append(InputFile(Location(fs, path), found.st_size, None, DiskVersion.of(found)))
        else:
            files += _on_disk(Location(fs, path), found, above)
    return files


def _on_remote_disk(location: Location, info: Mapping[str, Any]) -> Iterator[InputFile]:
    """On HDFS, over SFTP, and wherever else there are real folders."""
    if info["type"] == "directory":
        children = {posixpath.basename(child["name"].rstrip("/")): child for child in location.children()}
        _require_finished(location, children)
        for name in sorted(children):
            if not name.startswith(_HIDDEN):
                yield from _on_remote_disk(location / name, children[name])
    elif info["type"] == "file" and info.get("size") is not None:
        yield InputFile(location, info["size"], version=RemoteVersion.of(info))
    else:
        raise _not_regular(location)


def _in_object_store(location: Location, as_folder: bool) -> list[InputFile]:
    """Objects are listed flat: one name may be an object and a folder, and a folder may have no name."""
    fs, path = location.fs, location.path
    info = location.info()
    objects = {path: info} if info and info["type"] == "file" and not as_folder else {}
    if info:
        try:
            objects |= _objects_under(location, path)
        except PermissionError:
            if not objects:  # one may be allowed to read an object, and not to list its bucket
                raise
        roots = dict.fromkeys(objects, path)
    elif not glob.has_magic(path):
        raise InputError(f"{location}: no such file or folder")
    else:
        folder, rest = _pattern(location)
        objects = _objects_under(location, folder, prefix=re.split(r"[*?[/]", rest)[0])
        roots = dict(_matching_roots(objects, folder, rest))
        if not roots:
            raise _no_match(location)
    _require_all_finished(location, roots)
    folders = {name[: slash.start()] for name in objects for slash in re.finditer("/", name)}
    return [
        InputFile(Location(fs, name), objects[name]["size"], version=RemoteVersion.of(objects[name]))
        for name in sorted(roots, key=lambda name: name.split("/"))
        if not any(part.startswith(_HIDDEN) for part in name[len(roots[name]) :].split("/"))
        and not name.endswith(_FOLDER_MARKS)
        and (objects[name]["size"] or name not in folders)  # Azure's and Google's kind of mark
    ]


def _objects_under(location: Location, folder: str, prefix: str = "") -> dict[str, dict[str, Any]]:
    fs = location.fs
    fs.invalidate_cache()
    with suppress(FileNotFoundError), as_os_errors(fs):
        narrowed = {"prefix": prefix} if prefix and speaks(fs, "s3a", "gcs", "abfs") else {}
        found = fs.find(folder, detail=True, **narrowed)
        # For the name of an object, adlfs returns a list, and the others that object.
        return {name: found[name] for name in found if name.startswith(f"{folder}/")}
    return {}


def _matching_roots(names: Mapping[str, object], folder: str, pattern: str) -> Iterator[tuple[str, str]]:
    """Each object that a pattern matches, with what it matches: the object itself, or a folder above it."""
    matches = re.compile(glob_translate(pattern)).match
    for name in names:
        rest = name[len(folder) + 1 :]
        above = [] if "**" in pattern else [rest[: slash.start()] for slash in re.finditer("/", rest)]
        root = next(filter(matches, [*above, rest]), None)
        if root is not None and _is_spelled_out(root, pattern):
            yield name, f"{folder}/{root}"


def _require_all_finished(location: Location, roots: Mapping[str, str]) -> None:
    for name, root in roots.items():
        within, temporary, _ = name[len(root) :].partition(f"/{TEMPORARY}/")
        is_read = not any(part.startswith(_HIDDEN) for part in within.split("/"))
        if temporary and is_read and f"{root}{within}/{SUCCESS}" not in roots:
            raise _unfinished(Location(location.fs, root + within))


def _on_web(location: Location, as_folder: bool) -> Iterator[InputFile]:
    for match in [location] if _is_there(location) else _matches(location):
        with as_os_errors(match.fs):
            info = match.fs.info(match.path)
        if info.get("mimetype") == "text/html":
            path = urlsplit(info.get("url", match.path)).path
            if as_folder or not posixpath.basename(path):
                raise InputError(f"{match}: this is a folder's web page. Give the address of each file.")
            if mimetypes.guess_type(match.name)[0] in ("text/csv", "text/plain", "application/json"):
                raise InputError(f"{match}: the server sends a web page here. Give the raw file's address.")
        seekable = bool(info["size"]) and info.get("partial", True) and _sends_ranges(match, info["size"])
        yield InputFile(match, info["size"] or 0, version=RemoteVersion.of(info, seekable))


def _sends_ranges(location: Location, size: int) -> bool:
    """Servers need not say, so this asks for the last byte."""
    with as_os_errors(location.fs), location.fs.open(location.path, size=size, cache_type="none") as file:
        try:
            file.seek(size - 1)
            return len(file.read(1)) == 1
        except ValueError:
            return False


def _require_finished(folder: Location, names: Container[str]) -> None:
    if TEMPORARY in names and SUCCESS not in names:
        raise _unfinished(folder)


def _unfinished(folder: Location) -> InputError:
    return InputError(f"{folder}: the job that writes this folder has not finished")


def _no_match(pattern: Location) -> InputError:
    return InputError(f"{pattern}: no file matches this pattern")


def _not_regular(location: Location) -> InputError:
    return InputError(f"{location}: not a regular file, so tasks could not split it or read it again")
