"""The commit: an output folder is whole or absent.

Tasks write files that are unique to their attempt, under `_temporary/`. Only the driver moves files into
place, and only those of the attempts whose results it was handed. `_SUCCESS` is the first file of an old
output to go, and the last of the new one to come. A journal lets a commit that was cut short be undone.
The same steps serve a disk and an object store, where a move is a copy.
"""

from __future__ import annotations

import json
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from daskmr.errors import OutputError, OutputExistsError
from daskmr.formats.paths import SUCCESS, TEMPORARY, InputFile, Location
from daskmr.run.claim import Claim, abandoned_folder
from daskmr.run.signals import terminating_cleanly, uninterrupted

REPORT = "_report.json"
_JOURNAL, _OLD = "journal.json", "old"
_PARALLEL_COPIES = 16


@contextmanager
def claimed(location: Location, inputs: Sequence[InputFile], *, overwrite: bool) -> Iterator[Output]:
    """Hold an output folder. Unless the block commits, the folder is left as it was found."""
    output = Output(location, inputs, overwrite)
    with terminating_cleanly():
        try:
            with _explained(location):
                output.claim()
            yield output
        finally:
            with uninterrupted(), suppress(OSError):
                output.release()


class Output:
    """An output folder that is being written."""

    def __init__(self, location: Location, inputs: Sequence[InputFile], overwrite: bool) -> None:
        self.location, self._inputs, self._overwrite = location, inputs, overwrite
        self._claim = Claim(location)
        self._made: list[str] = []
        self._undo_pending = False
        #: Where tasks write their attempts.
        self.attempts = self._claim.folder

    def claim(self) -> None:
        location = self.location
        if abandoned := abandoned_folder(location):
            _undo(location, abandoned)
            (location / TEMPORARY).remove_tree()
            _remove_if_empty(location, [""])
        if location.exists():
            self._replaceable_files()
        if location.is_local:
            folder = location.path
            while not os.path.lexists(folder):
                self._made.append(folder)
                folder = os.path.dirname(folder)
        self._claim.take()
        if not self._overwrite and (location / SUCCESS).exists():  # another job ended between the two steps
            raise self._exists()

    def commit(self, files: Mapping[str, Location], report: dict[str, Any]) -> None:
        """Put attempts in place under their final names, with the report, in place of any old output."""
        location, work = self.location, self.attempts
        with _explained(location):
            if not self._claim.is_held():
                raise OutputError(f"{location}: another job took over this output")
            (work / REPORT).write(json.dumps(report, indent=1).encode() + b"\n")
            (work / SUCCESS).write(b"")
            new = {**files, REPORT: work / REPORT}
            old = self._replaceable_files() if self._overwrite else []
            (work / _JOURNAL).write(json.dumps({"old": old, "new": list(new)}).encode())
            with uninterrupted():
                self._undo_pending = True
                _move([(location / name, work / _OLD / name) for name in old if name == SUCCESS])
                _move([(location / name, work / _OLD / name) for name in old if name != SUCCESS])
                _move([(attempt, location / name) for name, attempt in new.items()])
                _move([(work / SUCCESS, location / SUCCESS)])
                self._undo_pending = False
                _remove_if_empty(location, old)

    def release(self) -> None:
        if self._undo_pending:
            # If this fails too, the claim and the journal stay, and the next job here finishes the undoing.
            _undo(self.location, self.attempts)
        self._claim.release()
        for folder in self._made:
            os.rmdir(folder)  # fails, as it should, once there is an output

    def _exists(self) -> OutputError:
        return OutputExistsError(
            f"{self.location}: the output already exists. To replace it, pass --overwrite."
        )

    def _replaceable_files(self) -> list[str]:
        """The files of the old output. Anything that a job did not write is never replaced."""
        location, fs = self.location, self.location.fs
        fs.invalidate_cache()
        if fs.isfile(location.path):
            raise OutputExistsError(f"{location}: this is a file, and an output is a folder")
        if not self._overwrite:
            raise self._exists()
        for file in self._inputs:
            if _is_inside(file.location, location):
                raise OutputError(f"{location}: cannot be replaced, since it holds the input {file.name}")
        names = [path[len(location.path) + 1 :] for path in fs.find(location.path)]
        # Names that start with a dot are a file manager's or a notebook's. They are left where they are.
        names = [
            name
            for name in names
            if name and not name.startswith((".", f"{TEMPORARY}/")) and "/." not in name
        ]
        written = _files_in_report(location) if REPORT in names else set()
        for name in names:
            if name not in written:
                raise OutputError(
                    f"{location}: cannot be replaced, since it holds {name}, which no job wrote"
                )
        return names


def _files_in_report(location: Location) -> set[str]:
    try:
        report = json.loads((location / REPORT).read())
        return {*report["files"], REPORT, SUCCESS} if "daskmr" in report else set()
    except (ValueError, KeyError, TypeError):
        return set()


def _undo(location: Location, work: Location) -> None:
    """Bring back the old output, if a commit stopped half-way. Doing so twice does no harm."""
    if (location / SUCCESS).exists() or not (work / _JOURNAL).exists():
        return
    try:
        journal = json.loads((work / _JOURNAL).read())
    except ValueError:
        return  # nothing moves until the journal is whole
    for name in set(journal["new"]) - set(journal["old"]):
        with suppress(FileNotFoundError):
            location.fs.rm_file((location / name).path)
    _remove_if_empty(location, journal["new"])
    saved = [name for name in journal["old"] if (work / _OLD / name).exists()]
    _move([(work / _OLD / name, location / name) for name in saved if name != SUCCESS])
    _move([(work / _OLD / name, location / name) for name in saved if name == SUCCESS])


def _move(moves: list[tuple[Location, Location]]) -> None:
    def move(source: Location, target: Location) -> None:
        source.fs.cp_file(source.path, target.path)
        source.fs.rm_file(source.path)

    if moves and moves[0][0].is_local:
        for source, target in moves:
            os.makedirs(os.path.dirname(target.path), exist_ok=True)
            os.replace(source.path, target.path)
        return
    with ThreadPoolExecutor(_PARALLEL_COPIES) as pool:
        list(pool.map(lambda pair: move(*pair), moves))


def _remove_if_empty(location: Location, names: Sequence[str]) -> None:
    """Remove the folders that held these files, if nothing is left in them. An object store has none."""
    folders = {posixpath.dirname(name) for name in names if "/" in name or not name}
    for folder in sorted(folders, reverse=True) if location.is_local else ():
        with suppress(OSError):
            os.rmdir((location / folder).path)
            while folder := posixpath.dirname(folder):
                os.rmdir((location / folder).path)


def _is_inside(file: Location, folder: Location) -> bool:
    if file.is_local and folder.is_local:
        return os.path.realpath(file.path).startswith(os.path.join(os.path.realpath(folder.path), ""))
    return str(file).startswith(f"{folder}/")


@contextmanager
def _explained(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{location}: cannot be written: {error.strerror or error}") from None
