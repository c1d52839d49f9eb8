"""From paths, folders, globs and URLs to the files that a job reads."""

from __future__ import annotations

import glob
import os
import posixpath
import zipfile
from collections.abc import Iterator
from typing import Any

from daskmr.errors import InputError
from daskmr.storage.files import DAMAGE, InputFile, unreadable
from daskmr.storage.location import SUCCESS, TEMPORARY, Location, Paths, StorageOptions
from daskmr.storage.remote import as_os_errors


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
        except DAMAGE as error:
            raise unreadable(getattr(error, "filename", None) or str(location), error) from None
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
