"""Replacing some files of a folder by others: all of them, or none.

Nothing moves until a journal says what will. From it, a replacement that was cut short is undone, by this
job or by the next. The same steps serve a disk and an object store, where a move is a copy.
"""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from daskmr.signals import uninterrupted
from daskmr.storage.location import SUCCESS, Location

_JOURNAL, _OLD = "journal.json", "old"
_FORMAT = 2
_PARALLEL_COPIES = 16


def write_journal(work: Location, old: Sequence[str], new: Iterable[str]) -> None:
    """Record, in a job's own folder, the names that will go and those that will come."""
    _make_folders(work / _OLD, old)
    names = list(new)
    journal = {"format": _FORMAT, "old": old, "new": names, "ends_with_success": SUCCESS in names}
    (work / _JOURNAL).write(json.dumps(journal).encode(), durable=True)


def replace_files(
    location: Location,
    work: Location,
    old: Sequence[str],
    new: Mapping[str, Location],
    require_claim: Callable[[], None],
) -> None:
    """Do what the journal says. Each step is on the device before the next begins."""
    _make_folders(location, new)  # first, so a name that the disk refuses never disturbs the old output
    steps = [
        [(location / name, work / _OLD / name) for name in old if name == SUCCESS],
        [(location / name, work / _OLD / name) for name in old if name != SUCCESS],
        [(file, location / name) for name, file in new.items() if name != SUCCESS],
    ]
    for moves in filter(None, steps):
        require_claim()
        _move(moves, location)
    require_claim()
    if SUCCESS not in new:
        _remove_empty_folders(location, old)
        _discard_journal(work)
        return
    try:
        _move([(new[SUCCESS], location / SUCCESS)], location)
    except OSError:
        (location / SUCCESS).remove()  # it may be there and not flushed, and the old output would go
        raise


def settle(location: Location, work: Location) -> None:
    """Bring back the old files, if a replacement stopped half-way. Doing so twice does no harm."""
    try:
        journal = json.loads((work / _JOURNAL).read())
    except (FileNotFoundError, ValueError):
        return  # nothing moves until the journal is whole
    # With a _SUCCESS in place, either nothing has moved yet or everything has.
    if not (journal.get("ends_with_success", True) and (location / SUCCESS).exists()):
        for name in set(journal["new"]) - set(journal["old"]):
            (location / name).remove()
        saved = list((work / _OLD).files())
        _make_folders(location, saved)
        _move([(work / _OLD / name, location / name) for name in saved if name != SUCCESS], location)
        _move([(work / _OLD / name, location / name) for name in saved if name == SUCCESS], location)
    _remove_empty_folders(location, [*journal["old"], *journal["new"]])
    _discard_journal(work)


def _discard_journal(work: Location) -> None:
    """It must never be played against a later commit."""
    (work / _JOURNAL).remove()
    work.flush()


def _move(moves: list[tuple[Location, Location]], root: Location) -> None:
    """Move files within `root`, and flush the folders that lead to their new names."""
    if root.is_local:
        for source, target in moves:
            source.move_to(target)
        for folder in _folders_of(posixpath.relpath(target.path, root.path) for _, target in moves):
            (root / folder).flush()
        if moves:
            root.flush()
        return
    pool = ThreadPoolExecutor(_PARALLEL_COPIES)
    try:
        list(pool.map(lambda pair: pair[0].move_to(pair[1]), moves))
    finally:
        with uninterrupted():  # a copy must not land after the commit has been undone
            pool.shutdown(cancel_futures=True)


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


def _remove_empty_folders(location: Location, names: Iterable[str]) -> None:
    for folder in _folders_of(names):
        (location / folder).remove_if_empty()
