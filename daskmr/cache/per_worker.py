"""`per_worker`: a value that is made once in each process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ParamSpec, TypeVar

from daskmr import context
from daskmr.cache import side_reads
from daskmr.cache.fingerprints import Fingerprint, NoFingerprintError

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

    def is_current(self) -> bool:
        return all(side_reads.stamp(*what) == then for what, then in self.reads.stamps.items())


_made: dict[str, list[_Made]] = {}
_lock = threading.RLock()


def per_worker(load: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """What `load(*arguments)` gives, made once in this process. Call it in a mapper or in `setup`.

    All of the process's tasks share the value, so they must not change it. Later jobs get it too, until
    `load`, or anything that it reaches or has read, changes.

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
    return known[0].value


@lru_cache(maxsize=2)
def _calls_of(job: str) -> dict[Hashable, tuple[_Made, object]]:
    """Each call's value. Its parts are kept too, so that their ids are not used again."""
    return {}


def _find_or_make(
    job: str, load: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> _Made:
    def fingerprint() -> str:
        try:
            return str(Fingerprint(load, arguments, keywords))
        except NoFingerprintError:
            return f"{job} {id(getattr(load, '__func__', load))} {arguments!r} {keywords!r}"

    before = fingerprint()
    namesakes = _made.setdefault(getattr(getattr(load, "func", load), "__qualname__", ""), [])
    for made in namesakes:
        if before in made.fingerprints and ((job and made.job == job) or made.is_current()):
            made.job = job
            return made
    # What an earlier job loaded by this name is out of date, and its memory is wanted now.
    namesakes[:] = [made for made in namesakes if made.job == job and before not in made.fingerprints]
    with side_reads.gathered(reads := side_reads.SideReads()):
        value = load(*arguments, **keywords)
    namesakes.append(_Made(value, reads, {before, fingerprint()}, job))
    return namesakes[-1]
