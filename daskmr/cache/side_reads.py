"""The files and environment variables that user code reads while a task runs.

They are gathered for a whole job in each process, and not for each task: a function that loads a file once
and keeps it still depends on that file in every later task.
"""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from types import FrameType
from typing import Any, Literal

from daskmr.shipping.local_modules import is_installed

Kind = Literal["file", "folder", "path", "variable"]

MAX_READS = 20_000
# A larger file counts by its size and times, and is not read again.
_MAX_HASHED_BYTES = 2**24
_FOLDER_EVENTS = frozenset({"os.listdir", "os.scandir"})
_OUTSIDE_EVENTS = {
    "socket.connect": "it uses the network",
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.posix_spawn"], "it runs another program"),
}
_EVENTS = frozenset({"open", "sqlite3.connect", *_FOLDER_EVENTS, *_OUTSIDE_EVENTS})
# What these read is code, which is fingerprinted as such.
_LOADERS = ("importlib.", "_frozen_importlib", "zipimport.", "numba.", "linecache.")
# The engine's modules that call user code. The others read only inputs, scratch space and the cache.
_CALLERS = tuple(
    f"daskmr.{name}."
    for name in (
        "tasks",
        "vector",
        "errors",
        "run.task",
        "storage.partitions",
        "data.pickling",
        "cache.per_worker",
    )
)
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")


@dataclass(eq=False)
class SideReads:
    #: The `stamp` of each thing when it was first read.
    stamps: dict[tuple[Kind, str], str] = field(default_factory=dict)
    #: Why more was read than the stamps say, if it was.
    unseen: str | None = None
    _written: set[str] = field(default_factory=set)

    def note(self, kind: Kind, name: str) -> None:
        if (kind, name) in self.stamps or name in self._written:
            return
        if len(self.stamps) < MAX_READS:
            self.stamps[kind, name] = stamp(kind, name)
        else:
            self.unseen = f"it reads more than {MAX_READS:,} side files"

    def include(self, other: SideReads) -> None:
        self.stamps.update(other.stamps)
        self.unseen = self.unseen or other.unseen


#: Whoever is gathering now, once for each task.
gathering: list[SideReads] = []


@contextmanager
def gathered(reads: SideReads) -> Iterator[None]:
    _watch()
    gathering.append(reads)
    try:
        yield
    finally:
        gathering.remove(reads)


def stamp(kind: Kind, name: str) -> str:
    """Text that changes when the thing does. It gives away nothing of a secret."""
    try:
        if kind == "variable":
            value = sorted(os.environ) if name == "*" else os.environ.get(name)
            return hashlib.sha256(ascii(value).encode()).hexdigest()
        if kind == "folder":
            return hashlib.sha256(ascii(sorted(os.listdir(name))).encode()).hexdigest()
        found = os.stat(name)
        if kind == "path" and stat.S_ISDIR(found.st_mode):
            return "folder"
        if kind == "path" or found.st_size > _MAX_HASHED_BYTES or not stat.S_ISREG(found.st_mode):
            return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        with open(name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError) as error:
        return type(error).__name__


@cache
def _watch() -> None:
    """Python tells an audit hook of each file that is opened, but nobody of a variable or of `stat`."""
    sys.addaudithook(_on_event)
    plain: Any = type(os.environ)

    class Environment(plain):
        def __getitem__(self, name: str) -> str:
            _note("variable", name)
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[str]:
            _note("variable", "*")
            return super().__iter__()

    os.environ.__class__ = Environment
    plain_stat = os.stat

    @wraps(plain_stat)
    def noted_stat(path: Any, **options: Any) -> os.stat_result:  # which `exists` and `getsize` call
        if gathering and isinstance(path, str | os.PathLike) and options.get("dir_fd") is None:
            _note("path", os.fsdecode(path))
        return plain_stat(path, **options)

    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        functions.update([noted_stat] * (plain_stat in functions))
    noted_stat.__module__ = "os"  # so that it is pickled by that name
    os.stat = noted_stat


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not gathering:
        return
    if event in _OUTSIDE_EVENTS:
        for reads in gathering[:] if _is_for_user_code(sys._getframe(1)) else ():
            reads.unseen = _OUTSIDE_EVENTS[event]
        return
    with suppress(TypeError):  # a file descriptor, which was opened by name before
        path = os.fsdecode("." if arguments[0] is None else arguments[0])
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            for reads in gathering[:] if _is_for_user_code(sys._getframe(1)) else ():
                reads._written.add(path)
        else:
            _note("folder" if event in _FOLDER_EVENTS else "file", path)
            if event == "sqlite3.connect":
                _note("file", f"{path}-wal")


def _note(kind: Kind, name: str) -> None:
    if name.startswith(_SYSTEM_FOLDERS) and not name.startswith("/dev/shm/"):
        return
    unknowing = [reads for reads in gathering[:] if (kind, name) not in reads.stamps]
    if unknowing and _is_for_user_code(sys._getframe(2)):
        for reads in unknowing:
            reads.note(kind, name)


def _is_for_user_code(frame: FrameType | None) -> bool:
    """Whether a call comes from user code, or from a library's function that was given to us as such."""
    while frame:
        module = f"{frame.f_globals.get('__name__')}."
        if module.startswith(_LOADERS):
            return False
        if module.startswith("daskmr."):
            if module != f"{__name__}." or frame.f_code is stamp.__code__:
                return module.startswith(_CALLERS)
        elif not (frame.f_code.co_filename.startswith("<frozen") or is_installed(frame.f_code.co_filename)):
            return True
        frame = frame.f_back
    return False
