"""What user code takes from outside while a task runs: files, variables, and things that have no stamp.

They are gathered for a whole job in each process, and not for each task: a function that loads a file once
and keeps it still depends on that file in every later task.
"""

from __future__ import annotations

import glob
import os
import pkgutil
import random
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from daskmr.base.context import CURRENT
from daskmr.base.patches import patched
from daskmr.base.shipping.local_modules import is_installed
from daskmr.runtime.cache import trust
from daskmr.runtime.cache.stamps import ALWAYS_READ, Kind, stamp

MAX_READS = 20_000
_UNSEEN_EVENTS = {
    **dict.fromkeys(["socket.connect", "socket.sendto", "socket.getaddrinfo"], trust.NETWORK),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"], trust.PROGRAM),
    "os.chdir": "changes the working folder",
}
_PATH_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect"})
_EVENTS = frozenset({*_UNSEEN_EVENTS, *_PATH_EVENTS, "pickle.find_class", "daskmr.job"})
# What these read is code, which is fingerprinted as such, or goes into no result.
_NO_INPUT = re.compile(r"(importlib\._bootstrap|numba|linecache|logging|tempfile|distributed|tornado)(\.|$)")
# The engine's modules that call user code. The others read only inputs, scratch space and the cache.
_CALLERS = (
    "daskmr.execution.",
    "daskmr.expressions.",
    "daskmr.folds.",
    "daskmr.base.errors.",
    "daskmr.runtime.task.",
    "daskmr.io.storage.partitions.",
    "daskmr.columns.sizes.",
    "daskmr.runtime.cache.per_worker.",
)
_DEVICE = re.compile(r"/(proc|sys|dev(?!/(shm/|null$|stdout$|stderr$)))/")
#: Libraries look at these to choose a number of threads.
_CAPACITY = re.compile(r"/sys/(fs/cgroup|devices/system)/|/proc/(cpuinfo|meminfo|self/cgroup)")
_URL = re.compile(r"[\w+]{2,}://|/vsi")


@dataclass(eq=False)
class SideReads:
    #: The `stamp` of each thing when it was first read.
    stamps: dict[tuple[Kind, str], str] = field(default_factory=dict)
    #: Why more was read than the stamps say, if it was.
    unseen: str | None = None
    #: Whether the code asks for times, which a folder's stamp and a hash of content leave out.
    needs_status: bool = False
    _written: set[str] = field(default_factory=set)

    def note(self, kind: Kind, name: str) -> None:
        if (kind, name) in self.stamps or name in self._written:
            return
        if len(self.stamps) >= MAX_READS:
            self.unseen = f"it reads more than {MAX_READS:,} side files"
            return
        self.stamps[kind, name] = stamp(kind, name)
        if self.needs_status and kind in ("file", "path", "folder"):
            self.note("status of", name)
            for entry in glob.glob("*", root_dir=name, include_hidden=True) if kind == "folder" else ():
                self.note("status of", os.path.join(name, entry))

    def include(self, other: SideReads) -> None:
        self.stamps.update(other.stamps)
        self.unseen = self.unseen or other.unseen


#: Whoever is gathering now, once for each task.
gathering: list[SideReads] = []
_user_threads: WeakSet[threading.Thread] = WeakSet()


@contextmanager
def gathered(reads: SideReads, needs: Collection[str]) -> Iterator[None]:
    """Note in `reads` what user code reads in the block. `needs` is that of its `Mentions`."""
    _listen()
    reads.needs_status |= trust.STATUS in needs
    for name in [*ALWAYS_READ, *["hash seed"] * (trust.HASH in needs)]:
        reads.note("setting", name)
    with ExitStack() as stack:
        for owner, name, wrap in _METHODS:
            stack.enter_context(patched(owner, name, wrap))
        for target, wrap in _FUNCTIONS.items():
            module, _, name = target.rpartition(".")
            need = _ONLY_FOR.get(target)
            try:
                if need is None or need in needs:
                    stack.enter_context(patched(_imported(module), name, wrap))
            except (ImportError, AttributeError):
                reads.unseen = f"it uses {need} without {target}, through which its reads are seen"
        gathering.append(reads)
        stack.callback(gathering.remove, reads)
        yield


_imported = cache(pkgutil.resolve_name)


@cache
def _listen() -> None:
    """Python cannot remove an audit hook. Outside a task this one does nothing."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not gathering or event not in _EVENTS:
        return
    if event in _UNSEEN_EVENTS:
        _distrust(_UNSEEN_EVENTS[event])
    elif event == "daskmr.job":
        if CURRENT.get() or threading.current_thread() in _user_threads:
            _mark_unseen(trust.JOB)
    elif event == "pickle.find_class":
        if not trust.is_listed(arguments[0]):
            _distrust(f"unpickles code from {arguments[0]}", directly=True)
    elif event == "sqlite3.connect":
        _note_database(os.fsdecode(arguments[0]))
    elif event != "open":
        _note_path("folder", "." if arguments[0] is None else arguments[0])
    elif arguments[2] & (os.O_TRUNC | os.O_EXCL):  # so all that it holds from now on is the job's own
        if not isinstance(arguments[0], int) and _is_for_user_code():
            for reads in gathering[:]:
                reads._written.add(os.fsdecode(arguments[0]))
    elif not arguments[2] & os.O_WRONLY:
        _note_path("file", arguments[0])
        # The event for a file that is opened with `dir_fd` does not say in which folder.
        if arguments[1] is None and _is_for_user_code() and os.path.isdir(arguments[0]):
            _mark_unseen("opens a folder, to find files by its descriptor")


def _note(kind: Kind, name: str) -> None:
    unknowing = [reads for reads in gathering[:] if (kind, name) not in reads.stamps]
    if unknowing and _is_for_user_code():
        for reads in unknowing:
            reads.note(kind, name)


def _distrust(deed: str, *, directly: bool = False) -> None:
    if _is_for_user_code(directly=directly):
        _mark_unseen(deed)


def _mark_unseen(deed: str) -> None:
    for reads in gathering[:]:
        reads.unseen = reads.unseen or f"it {deed}"


def _note_path(kind: Kind, path: object = None, *_: object, dir_fd: object = None, **__: object) -> None:
    if dir_fd is not None or not isinstance(path, str | bytes | os.PathLike):
        return  # a file descriptor, which was opened by name before
    if not _DEVICE.match(name := os.fsdecode(path)):
        _note(kind, name)
    elif kind == "file" and not _CAPACITY.match(name):
        _distrust(trust.MACHINE, directly=True)


def _note_database(name: str) -> None:
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    if "mode=memory" in name or (path != name and path == ":memory:"):
        _distrust("shares an SQLite database in memory")
    elif path not in ("", ":memory:"):
        _note("file", path)
        _note("file", f"{os.path.realpath(path) if os.path.islink(path) else path}-wal")


def _note_table(path: object) -> None:
    if isinstance(path, str | os.PathLike):
        name = os.path.expanduser(os.fsdecode(path)).removeprefix("file://")
        if _URL.match(name):
            _distrust("reads from a URL")
        else:
            _note("table", name)


def _on_expanduser(path: object) -> None:
    """Arrow and Polars read in compiled code, but first pass each path that they are given through here."""
    package = str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]
    if package in ("pyarrow", "polars") or (package == "pandas" and _URL.match(str(path))):
        _note_table(path)


def _on_geodata(path_or_buffer: object, *_: object, **__: object) -> None:
    if isinstance(path_or_buffer, str | os.PathLike):
        stem, suffix = os.path.splitext(path := os.fsdecode(path_or_buffer))
        if os.path.isdir(path) or re.fullmatch(r"\.(shp|gpkg|(geo)?json|fgb|zip)", suffix, re.IGNORECASE):
            _note_table(path)
            _note_table(f"{glob.escape(stem)}.*")  # such as a shapefile's attributes
        else:
            _distrust("gives GDAL a source that may refer to others")


def _on_sql(action: int, first: str | None, second: str | None, *_: object) -> int:
    """SQLite asks this about each part of a statement that it compiles."""
    sqlite3 = sys.modules["sqlite3"]
    if action == sqlite3.SQLITE_ATTACH and first is not None:
        _note_database(first)
    elif action == sqlite3.SQLITE_ATTACH:
        _distrust("attaches a database by a parameter")
    elif action == sqlite3.SQLITE_FUNCTION and str(second).lower().startswith(("random", "current_")):
        _distrust(f"calls SQLite's {second}")
    return sqlite3.SQLITE_OK


def _on_date_parts(parser: object, parts: Any, default: object) -> None:
    if None in (parts.year, parts.month, parts.day):
        _distrust("has dateutil fill in a date from the clock")


class _Watched:
    """Stands for a module's function. Like a built-in one, it is pickled by name and is never bound."""

    def __init__(self, target: str, notice: Callable[..., None], plain: Callable[..., Any]) -> None:
        self._target, self._notice, self.__wrapped__ = target, notice, plain

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if gathering:
            with suppress(TypeError):  # the function itself says what is wrong with its arguments
                self._notice(*arguments, **keywords)
        return self.__wrapped__(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:  # for `os.stat in os.supports_dir_fd`
        return other is self or other == self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._target,)


class _WatchedConnect(_Watched):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        connection = self.__wrapped__(*arguments, **keywords)
        if gathering and _is_for_user_code():
            self._notice(connection)
        return connection


def _noticing(notice: Callable[..., None]) -> Callable[[Any], Any]:
    """What `patched` takes, for a method."""

    def wrap(plain: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(plain)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            if gathering:
                notice(*arguments, **keywords)
            return plain(*arguments, **keywords)

        return watched

    return wrap


def _on_time(position: int, *arguments: object) -> None:
    if arguments[position:] in ((), (None,)):
        _distrust(trust.CLOCK)


def _on_seed(generator: object, a: object = None, *_: object, **__: object) -> None:
    if a is None:
        _distrust(trust.RANDOM, directly=True)


def _on_start(thread: threading.Thread) -> None:
    if _is_for_user_code(directly=True):
        _user_threads.add(thread)


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def submit_for_user(pool: object, function: Callable[..., Any], /, *more: Any, **keywords: Any) -> Any:
        if gathering and _is_for_user_code(directly=True):  # the pool's threads may be older than the task
            function = partial(_call_for_user, function)
        return submit(pool, function, *more, **keywords)

    return submit_for_user


def _call_for_user(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


# Python has no audit event for these. `trust.WATCHED` names the ones that a `from` import would get past.
_NOTICES: dict[str, Callable[..., None]] = {
    "os.stat": partial(_note_path, "path"),
    "os.lstat": partial(_note_path, "link"),
    "os.readlink": partial(_note_path, "link"),
    "os.access": partial(_note_path, "access to"),
    "os.getcwd": partial(_note, "setting", "working folder"),
    "os.path.expanduser": _on_expanduser,
    "os.urandom": lambda size: _distrust(trust.RANDOM, directly=True),
    "random._urandom": lambda size: _distrust(trust.RANDOM, directly=True),  # NumPy's seeds come from it
    **{f"time.{name}": partial(_on_time, 0) for name in ("localtime", "gmtime", "ctime", "asctime")},
    "time.strftime": partial(_on_time, 1),
    # As fsspec reaches a store. The engine does that too, for a cache or scratch space in a bucket.
    "asyncio.run_coroutine_threadsafe": lambda *_: _distrust(trust.NETWORK, directly=True),
    "pyogrio.read_dataframe": _on_geodata,
}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{target: partial(_Watched, target, notice) for target, notice in _NOTICES.items()},
    "sqlite3.connect": partial(_WatchedConnect, "sqlite3.connect", lambda one: one.set_authorizer(_on_sql)),
    "dateutil.parser.parser._build_naive": _noticing(_on_date_parts),
}
_ONLY_FOR = {
    "pyogrio.read_dataframe": "geopandas",
    "sqlite3.connect": "sqlite3",
    "dateutil.parser.parser._build_naive": "dateutil",
}
_METHODS: list[tuple[object, str, Callable[[Any], Any]]] = [
    (type(os.environ), "__getitem__", _noticing(lambda _, key: _note("variable", os.fsdecode(key)))),
    (type(os.environ), "__iter__", _noticing(lambda _: _note("variable", "*"))),
    (random.Random, "seed", _noticing(_on_seed)),
    (threading.Thread, "start", _noticing(_on_start)),
    (ThreadPoolExecutor, "submit", _submitting),
]
_TRANSPARENT = (__name__, "daskmr.base.threads")
_is_asking = ContextVar("daskmr_is_asking", default=False)


def _is_for_user_code(*, directly: bool = False) -> bool:
    """Whether a call comes from user code, or, unless `directly`, from a library's function given as such."""
    if _is_asking.get():  # `is_installed` itself looks at files and variables
        return False
    token = _is_asking.set(True)
    try:
        return _comes_from_user_code(sys._getframe(1), directly)
    finally:
        _is_asking.reset(token)


def _comes_from_user_code(frame: FrameType | None, directly: bool) -> bool:
    while frame:
        name, code = str(frame.f_globals.get("__name__")), frame.f_code
        if code is _call_for_user.__code__:
            return True
        if _NO_INPUT.match(name) or code is SideReads.note.__code__:
            return False
        if name in _TRANSPARENT:
            pass
        elif f"{name}.".startswith("daskmr."):
            return not directly and f"{name}.".startswith(_CALLERS) and ".shuffle" not in name
        elif not (code.co_filename.startswith("<frozen") or is_installed(code.co_filename)):
            return True
        frame = frame.f_back
    return threading.current_thread() in _user_threads
