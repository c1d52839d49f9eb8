"""Opening a cache for a job, listing what it holds, and pruning it while jobs run."""

from __future__ import annotations

import datetime as dt
import json
import os
import posixpath
import stat
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from daskmr.base.errors import JobError, OutputError
from daskmr.base.signals import uninterrupted
from daskmr.io.storage.blobs import MARKER
from daskmr.io.storage.location import Location
from daskmr.runtime.cache.attempts import KEPT
from daskmr.runtime.cache.entries import (
    DATA,
    ENTRIES,
    FOLDERS,
    FORMAT,
    RUNNING,
    SIGN,
    USED,
    CacheFolder,
    DamagedError,
    Header,
)

_BEAT_SECONDS = 10
#: A job that has shown no sign of life for this long is taken for dead.
_SILENCE_SECONDS = 300


def refuse_overlap(cache: Location, role: str, others: Sequence[Location]) -> None:
    """A job would read the cache's files as records, or take them for part of an output."""
    if any(_is_within(other, cache) or _is_within(cache, other) for other in others):
        raise JobError(f"the cache {cache} must lie outside the job's {role}, and hold none of it")


def _is_within(inner: Location, outer: Location) -> bool:
    paths = [os.path.realpath(one.path) if one.is_local else str(one) for one in (inner, outer)]
    return f"{paths[0]}/".startswith(f"{paths[1].rstrip('/')}/")


@contextmanager
def running_job(cache: CacheFolder) -> Iterator[str]:
    """Show that a job is using the cache. Gives the name of the job's folders."""
    root, job, stopped = cache.location, uuid.uuid4().hex, threading.Event()

    def beat() -> None:
        (root / RUNNING / job / MARKER).write(str(time.time()).encode())

    def keep_beating() -> None:
        while not stopped.wait(_BEAT_SECONDS):
            with suppress(OSError):
                beat()

    with _explained(root):
        for name in (*FOLDERS, f"{RUNNING}/{job}"):
            (root / name).make_folder()
        beat()
    heart = threading.Thread(target=keep_beating, name="daskmr-cache", daemon=True)
    heart.start()
    try:
        yield job
    finally:
        stopped.set()
        with uninterrupted(), suppress(OSError):
            heart.join()
            kept = {
                posixpath.dirname(name) for name in (root / DATA / job).files() if name.endswith(f"/{KEPT}")
            }
            for name in set(_names(root / DATA / job)) - kept:
                (root / DATA / job / name).remove_tree()
            (root / DATA / job).remove_if_empty()
            (root / RUNNING / job).remove_tree()


@contextmanager
def made_if_accepted(root: Location) -> Iterator[None]:
    """Make the cache if it is new, for its owner alone. If the block raises, take that back."""
    with _explained(root):
        if (root / SIGN).exists():
            made = None
        elif others := set(_names(root)) - {SIGN, *FOLDERS}:  # another job may be making it too
            raise JobError(
                f"{root} holds {min(others)}, and is not a cache. Give the cache a folder of its own."
            )
        else:
            made = root.make_folder(0o700)
            if root.is_local and not os.stat(root.path).st_mode & stat.S_ISGID:  # that bit shares a folder
                os.chmod(root.path, 0o700)
            (root / SIGN).write(json.dumps({"format": FORMAT}).encode())
    try:
        yield
    except JobError:
        if made is not None:
            (root / SIGN).remove()
            for folder in made:
                folder.remove_if_empty()
        raise


class Holding(NamedTuple):
    """An entry, as a listing shows it. A damaged one, or one of another format, has no header."""

    fingerprint: str
    header: Header | None
    size: int
    used: float


def holdings(cache: CacheFolder) -> list[Holding]:
    """The entries, from the one that was used longest ago."""
    root, found = cache.location, []
    with _explained(root):
        if not (root / SIGN).exists():
            raise JobError(f"{root} is not a cache")
        used = _files(root / USED)
        for name, (size, written) in _files(root / ENTRIES).items():
            header = None
            with suppress(DamagedError):
                header = entry.header if (entry := cache.read(name)) else None
            size += sum(length for length, _ in header.files.values()) if header else 0
            found.append(Holding(name, header, size, used.get(name, (0, written))[1]))
    return sorted(found, key=lambda holding: holding.used)


def prune(
    cache: CacheFolder, *, older_than: float | None = None, max_bytes: int | None = None
) -> list[Holding]:
    """Remove entries that were not used lately, but none that a running job uses. Gives those that went."""
    root = cache.location
    with _explained(root):
        # A job that is not running when its data is listed has written all its entries.
        data = {job: _names(root / DATA / job) for job in _names(root / DATA)}
        writing = _running(root).keys()
        held = holdings(cache)
        chosen = _chosen(held, set().union(*_running(root).values()), older_than, max_bytes)
        removed = {one.fingerprint: _taken_out(root / ENTRIES / one.fingerprint) for one in chosen}
        running = _running(root)
        pinned = set().union(*running.values())
        for name in removed.keys() & pinned:  # a job came to use it just now
            (root / ENTRIES / name).write(removed.pop(name))
        wanted = {one.header.folder for one in held if one.header and one.fingerprint not in removed}
        for job in data.keys() - writing:
            for name in data[job]:
                if f"{job}/{name}" not in wanted and name.partition("-")[0] not in pinned:
                    (root / DATA / job / name).remove_tree()
            (root / DATA / job).remove_if_empty()
            (root / RUNNING / job).remove_tree()
        for name in _files(root / USED).keys() - _files(root / ENTRIES).keys() - pinned:
            (root / USED / name).remove()
    return [one for one in chosen if one.fingerprint in removed]


def _chosen(
    held: list[Holding], pinned: set[str], older_than: float | None, max_bytes: int | None
) -> list[Holding]:
    chosen, total = [], sum(one.size for one in held)
    for one in held:
        is_old = older_than is not None and one.used <= time.time() - older_than
        if one.fingerprint not in pinned and (is_old or (max_bytes is not None and total > max_bytes)):
            chosen.append(one)
            total -= one.size
    return chosen


def _taken_out(file: Location) -> bytes:
    with suppress(FileNotFoundError):
        data = file.read()
        file.remove()
        return data
    return b""


def _running(root: Location) -> dict[str, set[str]]:
    """The jobs that are alive, each with the entries that it has pinned."""
    jobs = {job: _files(root / RUNNING / job) for job in _names(root / RUNNING)}
    return {
        job: set(files)
        for job, files in jobs.items()
        if any(changed > time.time() - _SILENCE_SECONDS for _, changed in files.values())
    }


def _names(folder: Location) -> list[str]:
    return list(_files(folder))


def _files(folder: Location) -> dict[str, tuple[int, float]]:
    """The size and the time of each thing in a folder."""
    try:
        children = folder.children()
    except FileNotFoundError:
        return {}
    found = {}
    for child in children:
        changed = next(
            (child[name] for name in ("mtime", "LastModified", "last_modified") if child.get(name)), None
        )
        seconds = changed.timestamp() if isinstance(changed, dt.datetime) else changed or time.time()
        found[posixpath.basename(child["name"].rstrip("/"))] = child.get("size") or 0, seconds
    return found


@contextmanager
def _explained(root: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{root}: cannot be used as a cache: {error.strerror or error}") from None
