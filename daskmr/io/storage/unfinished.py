"""Keeping readers out of an output that a job is writing, or whose commit stopped half-way."""

from __future__ import annotations

import glob
import json
import posixpath
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from fsspec.utils import glob_translate

from daskmr.base.errors import InputError
from daskmr.io.storage.files import reading
from daskmr.io.storage.location import SUCCESS, TEMPORARY, Location, real_path

CLAIM, JOURNAL = "claim.json", "journal.json"


def read_journal(work: Location) -> dict[str, Any] | None:
    """The journal in a job's folder, with the fields that older formats lack."""
    try:
        return {"format": 1, "ends_with_success": True, "peers": [], **json.loads((work / JOURNAL).read())}
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None  # nothing moves until the journal is whole


class Commits:
    """The commits that are under way around the paths of one input. Each folder is asked once."""

    def __init__(self) -> None:
        self._journals, self._around = cache(_open_journals), cache(self._committing_around)

    def require_finished(self, folder: Location, names: Container[str]) -> None:
        """For a folder that is read whole, and holds these names. Hadoop's `_temporary` counts too."""
        if TEMPORARY in names and (SUCCESS not in names or self._journals(folder)):
            raise _unfinished(folder)

    def require_none_above(self, location: Location) -> None:
        """For a file, a folder or a pattern that may be inside an output, also by way of a link."""
        parent, name = posixpath.split(location.path)
        for folder, within in self._around(Location(location.fs, parent)):
            self.require_untouched(folder, posixpath.join(within, name))

    def require_untouched(self, folder: Location, wanted: str) -> None:
        """For a path or a pattern within a folder. Named files share their folder with any others."""
        for journal in self._journals(folder):
            names = [*journal["old"], *journal["new"]]
            if journal["ends_with_success"] or any(_is_within(name, wanted) for name in names):
                raise _unfinished(folder)

    def _committing_around(self, start: Location) -> list[tuple[Location, str]]:
        """Of this folder and those above it, each that has an open journal, with the path from it to here."""
        found = []
        for path in {start.path, real_path(start.path) if start.is_local else start.path}:
            # One may be allowed to read a file and not the folders above it. Stores say so in many ways.
            with suppress(OSError):
                for folder in filter(None, [path, *_folders_above(path)]):
                    if self._journals(Location(start.fs, folder)):
                        found.append((Location(start.fs, folder), path[len(folder) :].lstrip("/")))
        return found


def _open_journals(folder: Location) -> list[dict[str, Any]]:
    """The journals of commits that have left this folder with neither its old files nor its new ones."""
    temporary = folder / TEMPORARY
    if not (temporary / CLAIM).exists():
        return []
    with reading(str(folder)), suppress(FileNotFoundError, PermissionError):
        works = (Location(folder.fs, one["name"]) for one in temporary.children() if one["type"] != "file")
        journals = filter(None, map(read_journal, works))
        return [one for one in journals if not (one["ends_with_success"] and (folder / SUCCESS).exists())]
    return []


def _folders_above(path: str) -> Iterator[str]:
    while (folder := posixpath.dirname(path)) not in ("", path):
        yield (path := folder)


def _is_within(name: str, wanted: str) -> bool:
    paths = [name, *_folders_above(name)]
    return wanted in paths or (
        glob.has_magic(wanted) and any(map(re.compile(glob_translate(wanted)).match, paths))
    )


def _unfinished(folder: Location) -> InputError:
    return InputError(
        f"{folder}: the job that writes this folder has not finished. If it was killed, run it again."
    )
