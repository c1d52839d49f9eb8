"""`per_worker`: a value that is made once in each process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ParamSpec, TypeVar

from daskmr.base import context
from daskmr.runtime.cache import side_reads
from daskmr.runtime.cache.fingerprints import Fingerprint, NoFingerprintError
from daskmr.runtime.cache.stamps import decimal_settings, stamp

T = TypeVar("T")
P = ParamSpec("P")

_MOST_CALLS_REMEMBERED = 1000


@dataclass
class _Made:
    value: Any
    reads: side_reads.SideReads
    #: Of the call before and after it ran, since loading may change what the function reaches.
    fingerprints: set[str | None]
    #: The last job that used it.
    job: str
    #: Whether the fingerprints and the stamps cover all that went into it.
    is_seen: bool

    def serves(self, job: str) -> bool:
        if job != self.job and not self.is_seen:
            return False
        is_checked = bool(job) and job == self.job
        return is_checked or all(stamp(*what) == then for what, then in self.reads.stamps.items())


_made: dict[str, list[_Made]] = {}
_lock = threading.RLock()
#: The reads of the loads that are under way, each inside the one before.
_loading: list[side_reads.SideReads] = []


def per_worker(load: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """What `load(*arguments)` gives, made once in this process. Call it in a mapper or in `setup`.

    All of the process's tasks share the value, so they must not change it. Later jobs get it too, until
    `load`, or anything that it reaches or has read, changes. If it takes something that cannot be watched,
    such as the clock, the network or a compiled package's files, each job loads it again.

    >>> def stop_words():
    ...     return {"a", "the"}
    >>> per_worker(stop_words) is per_worker(stop_words)
    True
    """
    task = context.CURRENT.get()
    job = task.job_id if task else ""
    # A mapper may call this for every record, each time with a new lambda. The same parts are the same call.
    function = getattr(load, "__func__", load)
    cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    parts = getattr(function, "__code__", function), getattr(load, "__self__", None), *cells, *arguments
    parts += *(getattr(function, "__defaults__", None) or ()), *keywords, *keywords.values()
    calls, key = _calls_of(job) if job else {}, tuple(one if type(one) is str else id(one) for one in parts)
    if (known := calls.get(key)) is None:
        if len(calls) >= _MOST_CALLS_REMEMBERED:
            calls.clear()
        with _lock:
            made = _find_or_make(job, load, arguments, keywords)
        for reads in side_reads.gathering[:]:
            reads.include(made.reads)
        known = calls[key] = made, parts
    for reads in _loading:
        reads.include(known[0].reads)
    return known[0].value


@lru_cache(maxsize=2)
def _calls_of(job: str) -> dict[Hashable, tuple[_Made, object]]:
    """Each call's value. Its parts are kept too, so that their ids are not used again."""
    return {}


def _find_or_make(
    job: str, load: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> _Made:
    def fingerprint() -> tuple[str, Fingerprint | None]:
        try:
            code = Fingerprint(load, arguments, keywords, decimal_settings())
            return str(code), code
        except NoFingerprintError:
            return f"{job} {id(getattr(load, '__func__', load))} {arguments!r} {keywords!r}", None

    before, code = fingerprint()
    namesakes = _made.setdefault(getattr(getattr(load, "func", load), "__qualname__", ""), [])
    for made in namesakes:
        if before in made.fingerprints and made.serves(job):
            made.job = job
            return made
    # What an earlier job loaded by this name is out of date, and its memory is wanted now.
    namesakes[:] = [made for made in namesakes if made.job == job and before not in made.fingerprints]
    # A job's own modules are not where a worker's fingerprint looks for the ones that `load` imports.
    is_seen = code is not None and not (code.unseen or code.sources or code.has_warm_memo)
    _loading.append(reads := side_reads.SideReads())
    try:
        with side_reads.gathered(reads, code.needs if code else ()):
            value = load(*arguments, **keywords)
    finally:
        _loading.pop()
    namesakes.append(_Made(value, reads, {before, fingerprint()[0]}, job, is_seen and not reads.unseen))
    return namesakes[-1]
