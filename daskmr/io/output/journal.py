"""Replacing some files of one or more folders by others: all of them, or none.

Nothing moves until each folder has a journal that says what will, and that names the other folders. When
every file is in place, the folders are sealed one by one. The first seal decides: a commit that was cut short
before it is undone, and one cut short after it is completed, by this job or by the next.

The same steps serve a disk and an object store, where a move is a copy.
"""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from daskmr.base.errors import OutputError
from daskmr.base.signals import uninterrupted
from daskmr.io.output.peers import Peer
from daskmr.io.storage.location import SUCCESS, Location
from daskmr.io.storage.remote import is_object_store
from daskmr.io.storage.unfinished import JOURNAL, read_journal

# In the job's folder: the old files, and empty files that say that moving has begun, and that it has ended.
_OLD, _MOVING, _PLACED = "old", "moving", "placed"
#: 1 has "old" and "new", 2 adds "ends_with_success", and 3 adds "peers" and those two files.
_FORMAT = 3
_PARALLEL_COPIES = 16


@dataclass
class Journal:
    """One folder's share of a commit: the names that will go, and those that will come."""

    location: Location
    #: The job's own folder, under `_temporary/`.
    work: Location
    old: Sequence[str]
    new: Sequence[str]
    ends_with_success: bool
    peers: Sequence[Peer] = ()
    format: int = _FORMAT
    #: The new names that may have been moved in. A file under any other is not this commit's to remove.
    begun: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, location: Location, work: Location) -> Journal | None:
        if (stored := read_journal(work)) is None:
            return None
        if stored["format"] > _FORMAT:
            raise OutputError(f"{location}: a later release of daskmr left a commit here, and must finish it")
        old, new, peers = stored["old"], stored["new"], [Peer(**peer) for peer in stored["peers"]]
        begun = set(new if stored["format"] < 3 or (work / _MOVING).exists() else ())
        return cls(location, work, old, new, stored["ends_with_success"], peers, stored["format"], begun)

    def make_folders(self) -> None:
        """Before anything moves, so that a name that the disk refuses never disturbs an old output."""
        _make_folders(self.work / _OLD, self.old)
        _make_folders(self.location, self.new)
        if self.ends_with_success and not is_object_store(self.location.fs):
            _require_exact_names(self.location, _folders_of(self.new))

    def write(self) -> None:
        stored = {name: getattr(self, name) for name in ("format", "old", "new", "ends_with_success")}
        stored["peers"] = [peer._asdict() for peer in self.peers]
        (self.work / JOURNAL).write(json.dumps(stored).encode(), durable=True)

    def replace_files(self, attempts: Mapping[str, Location], require_claims: Callable[[], None]) -> None:
        """Move the old files aside and the new ones in. Each step is on the device before the next begins."""
        location, aside = self.location, self.work / _OLD

        def move_in(name: str) -> None:
            if (location / name).exists():
                raise OutputError(
                    f"{location}: another file is in the place of {name}. It has just appeared, "
                    "or this file system takes two names for one."
                )
            self.begun.add(name)
            attempts[name].move_to(location / name)

        (self.work / _MOVING).write(b"")
        self.work.flush()
        for names in _success_first(self.old):
            require_claims()
            self._move(names, lambda name: (location / name).move_to(aside / name), aside)
        require_claims()
        self._move(list(attempts), move_in, location)

    def is_sealed(self) -> bool:
        """Without `placed`, a `_SUCCESS` would be the old output's."""
        has_success = self.ends_with_success and (self.location / SUCCESS).exists()
        if self.format < 3:  # it had no peers, and with a _SUCCESS either nothing had moved or everything had
            return has_success
        return (has_success or not self.ends_with_success) and (self.work / _PLACED).exists()

    def seal(self) -> None:
        (self.work / _PLACED).write(b"")
        self.work.flush()
        if self.ends_with_success:
            (self.work / SUCCESS).write(b"")
            (self.work / SUCCESS).move_to(self.location / SUCCESS)
            self.location.flush()

    def unseal(self) -> None:
        if (self.work / _PLACED).exists():
            if self.ends_with_success:
                (self.location / SUCCESS).remove()
                self.location.flush()
            (self.work / _PLACED).remove()
            self.work.flush()

    def undo(self) -> None:
        """Bring back the old files. Doing so twice does no harm."""
        location, aside = self.location, self.work / _OLD
        self.unseal()
        for name in self.begun - set(self.old):
            (location / name).remove()
        saved = list(aside.files())
        _make_folders(location, saved)
        for names in reversed(_success_first(saved)):
            self._move(names, lambda name: (aside / name).move_to(location / name), location)

    def discard(self) -> None:
        """It must never be played against a later commit."""
        for folder in _folders_of([*self.old, *self.new]):
            (self.location / folder).remove_if_empty()
        (self.work / JOURNAL).remove()
        self.work.flush()

    def _move(self, names: Sequence[str], move: Callable[[str], None], target: Location) -> None:
        """Move files to these names in `target`, and flush the folders that lead to them."""
        if target.is_local:
            for name in names:
                move(name)
            for folder in _folders_of(names):
                (target / folder).flush()
            if names:
                for above in (target, self.work, self.location):
                    above.flush()
            return
        pool = ThreadPoolExecutor(_PARALLEL_COPIES)
        try:
            list(pool.map(move, names))
        finally:
            with uninterrupted():  # a copy must not land after the commit has been undone
                pool.shutdown(cancel_futures=True)


def seal_all(journals: Sequence[Journal]) -> None:
    """Decide the commit. If one seal fails, the others are taken back, so that the commit can be undone."""
    with uninterrupted():
        try:
            for journal in journals:
                with writing(journal.location):
                    journal.seal()
        except BaseException:
            for journal in reversed(journals):
                with writing(journal.location):
                    journal.unseal()
            raise


def settle(journals: Sequence[Journal]) -> None:
    """Complete a commit or undo it, in all of its folders. The caller holds the claim on each."""
    unsealed = [journal for journal in journals if not journal.is_sealed()]
    finish = Journal.undo if len(unsealed) == len(journals) else Journal.seal
    for journal in unsealed:
        finish(journal)
    # Only now, so that each folder leads to the others for as long as any of them is half-way.
    for journal in reversed(journals):
        journal.discard()


@contextmanager
def writing(location: Location) -> Iterator[None]:
    """Turns a failure to write into an `OutputError` that names the output."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{location}: cannot be written: {error.strerror or error}") from None


def _require_exact_names(location: Location, folders: Sequence[str]) -> None:
    """A folder's name holds a value. Where case is ignored, the rows of `k=PARIS` would go to `k=Paris`."""
    listed = {
        posixpath.join(parent, posixpath.basename(child["name"].rstrip("/")))
        for parent in set(map(posixpath.dirname, folders))
        for child in (location / parent if parent else location).children()
    }
    if missing := min(set(folders) - listed, default=None):
        other = next((name for name in listed if name.casefold() == missing.casefold()), "another name")
        raise OutputError(
            f"{location}: this file system does not tell the folder {missing} from {other}. "
            "Spell each value in one way, and write to a new folder if the old output has the other spelling."
        )


def _success_first(names: Sequence[str]) -> list[list[str]]:
    return [[name for name in names if name == SUCCESS], [name for name in names if name != SUCCESS]]


def _folders_of(names: Iterable[str]) -> list[str]:
    """Every folder on the way to these files, each before the one that holds it."""
    folders = set()
    for name in names:
        while (name := posixpath.dirname(name)) and name not in folders:
            folders.add(name)
    return sorted(folders, reverse=True)


def _make_folders(location: Location, names: Iterable[str]) -> None:
    for folder in set(map(posixpath.dirname, names)):
        (location / folder).make_folder()
