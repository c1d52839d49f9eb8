"""The commit: an output folder is whole or absent.

Tasks write files that are unique to their attempt, under `_temporary/`. Only the driver moves files into
place, and only those of the attempts whose results it was handed. `_SUCCESS` is the first file of an old
output to go, and the last of the new one to come. A journal lets a commit that was cut short be undone,
by this job or by the next. The same steps serve a disk and an object store, where a move is a copy.
"""

from __future__ import annotations

import json
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from daskmr.errors import OutputError, OutputExistsError
from daskmr.output.claim import Claim, is_work_in_progress
from daskmr.signals import terminating_cleanly, uninterrupted
from daskmr.storage.files import InputFile
from daskmr.storage.location import SUCCESS, TEMPORARY, Location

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
        self._taking = False
        self._made: list[Location] = []
        #: Where tasks write their attempts.
        self.attempts = self._claim.folder

    def claim(self) -> None:
        location = self.location
        found = location.info()
        if found and found["type"] != "directory":
            raise OutputExistsError(f"{location}: this is a file, and an output is a folder")
        # What another job is writing, or left when it died, can be judged only once the claim is settled.
        is_users = False
        if found and not self._claim.is_contested():
            self._old_files()
            # Even an empty folder exists, but one with only _temporary is that of a job that has just begun.
            is_users = location.is_local and os.listdir(location.path) != [TEMPORARY]
            if is_users and not self._overwrite:
                raise _exists(location)
        self._taking = True
        made = (location / TEMPORARY).make_folder()[1:]
        self._made = [] if is_users else made or [location]
        if self._claim.take():
            self._settle()
        self._old_files()

    def commit(self, files: Mapping[str, Location], report: dict[str, Any]) -> None:
        """Put attempts in place under their final names, with the report, in place of any old output."""
        location, work = self.location, self.attempts
        with _explained(location):
            self._require_claim()
            (work / REPORT).write(json.dumps(report, indent=1).encode() + b"\n")
            (work / SUCCESS).write(b"")
            new, old = {**files, REPORT: work / REPORT}, self._old_files()
            _make_folders(work / _OLD, old)
            (work / _JOURNAL).write(json.dumps({"old": old, "new": list(new)}).encode())
            self._move([(location / name, work / _OLD / name) for name in old if name == SUCCESS])
            self._move([(location / name, work / _OLD / name) for name in old if name != SUCCESS])
            _remove_empty_folders(location, old)
            _make_folders(location, new)
            self._move([(attempt, location / name) for name, attempt in new.items()])
            self._move([(work / SUCCESS, location / SUCCESS)])

    def release(self) -> None:
        if not self._taking:
            return
        try:
            self._settle()  # if this fails, the claim and the journal stay, and the next job finishes it
            self._claim.release()
        finally:
            self._claim.stop()
        for folder in self._made:
            folder.remove_if_empty()

    def _settle(self) -> None:
        """Undo any commit that stopped half-way: this job's, or that of a dead job before it."""
        for work in self._claim.folders():
            _undo(self.location, work)

    def _move(self, moves: list[tuple[Location, Location]]) -> None:
        if moves:
            self._require_claim()
            _move(moves)

    def _require_claim(self) -> None:
        if not self._claim.is_held():
            raise OutputError(f"{self.location}: this job's claim on the output was removed or taken over")

    def _old_files(self) -> list[str]:
        """The files of the old output. It is an error if there are any that may not be replaced."""
        location = self.location
        written: set[str] | None = None
        names = []
        for name in location.files():
            if is_work_in_progress(name):
                continue
            if not self._overwrite:
                raise _exists(location)
            # Names that start with a dot are a file manager's or a notebook's. They stay where they are.
            if name.startswith(".") or "/." in name:
                continue
            written = _files_in_report(location) if written is None else written
            if name not in written:
                self._refuse_to_replace_inputs()
                raise OutputError(
                    f"{location}: cannot be replaced, since it holds {name}, which no job wrote"
                )
            names.append(name)
        if names:
            self._refuse_to_replace_inputs()
        return sorted(names)

    def _refuse_to_replace_inputs(self) -> None:
        inside = _real_path(self.location).rstrip("/") + "/"
        for file in self._inputs:
            if _real_path(file.location).startswith(inside):
                raise OutputError(
                    f"{self.location}: cannot be replaced, since it holds the input {file.name}"
                )


def _exists(location: Location) -> OutputError:
    return OutputExistsError(f"{location}: the output already exists. To replace it, pass --overwrite.")


def _files_in_report(location: Location) -> set[str]:
    try:
        report = json.loads((location / REPORT).read())
        return {*report["files"], REPORT, SUCCESS} if "daskmr" in report else set()
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return set()


def _undo(location: Location, work: Location) -> None:
    """Bring back the old output, if a commit stopped half-way. Doing so twice does no harm."""
    try:
        journal = json.loads((work / _JOURNAL).read())
    except (FileNotFoundError, ValueError):
        return  # nothing moves until the journal is whole
    if not (location / SUCCESS).exists():
        for name in set(journal["new"]) - set(journal["old"]):
            (location / name).remove()
        _remove_empty_folders(location, journal["new"])
        saved = list((work / _OLD).files())
        _make_folders(location, saved)
        _move([(work / _OLD / name, location / name) for name in saved if name != SUCCESS])
        _move([(work / _OLD / name, location / name) for name in saved if name == SUCCESS])
    (work / _JOURNAL).remove()  # it must never be played against a later commit


def _move(moves: list[tuple[Location, Location]]) -> None:
    if not moves or moves[0][0].is_local:
        for source, target in moves:
            source.move_to(target)
        return
    pool = ThreadPoolExecutor(_PARALLEL_COPIES)
    try:
        list(pool.map(lambda pair: pair[0].move_to(pair[1]), moves))
    finally:
        with uninterrupted():  # a copy must not land after the commit has been undone
            pool.shutdown(cancel_futures=True)


def _make_folders(location: Location, names: Iterable[str]) -> None:
    for folder in set(map(posixpath.dirname, names)):
        (location / folder).make_folder()


def _remove_empty_folders(location: Location, names: Iterable[str]) -> None:
    """Remove the folders that held these files, if nothing is left in them."""
    for folder in sorted(set(map(posixpath.dirname, names)), reverse=True):
        while folder:
            (location / folder).remove_if_empty()
            folder = posixpath.dirname(folder)


def _real_path(location: Location) -> str:
    return os.path.realpath(location.path) if location.is_local else str(location)


@contextmanager
def _explained(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{location}: cannot be written: {error.strerror or error}") from None
