"""Stopping tasks whose results nobody wants.

Dask cannot stop a task that has begun, so one of a failed job would hold a thread for as long as it takes.
A thread here raises an exception inside it, much as Ctrl-C would: `finally` blocks and `teardown` run, and a
call into C ends first.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_CHECK_SECONDS = 0.5
#: What a task gets for cleaning up, before it is told again.
_GRACE_SECONDS = 10
# Stopping inside these would leave them broken for the worker's later jobs.
_UNINTERRUPTIBLE = ("importlib.", "_frozen_importlib", "numba.", "llvmlite.", "logging.")


class Stopped(BaseException):
    """The task's result is no longer wanted."""

    def __init__(self) -> None:
        super().__init__("its result was no longer wanted")


@dataclass
class _StoppableTask:
    is_unwanted: Callable[[], bool]
    next_try: float = 0.0


_running: dict[int, _StoppableTask] = {}
_lock = threading.Lock()
_watcher: threading.Thread | None = None


def run_stoppably(is_unwanted: Callable[[], bool], function: Callable[..., T], *arguments: Any) -> T:
    """Call a function, which raises `Stopped` soon after `is_unwanted` turns true."""
    global _watcher
    thread = threading.get_ident()
    if thread in _running:  # a job inside a task stops with that task
        return function(*arguments)
    try:
        try:
            with _lock:
                if _watcher is None or not _watcher.is_alive():
                    _watcher = threading.Thread(target=_watch, name="daskmr-stopper", daemon=True)
                    _watcher.start()
                _running[thread] = _StoppableTask(is_unwanted)
            return function(*arguments)
        finally:
            _forget(thread)
    finally:
        _forget(thread)  # the exception may have come just as the first call began


def _forget(thread: int) -> None:
    with _lock:
        if (task := _running.pop(thread, None)) and task.next_try:
            # One that has not arrived yet must not be left for the thread's next task.
            _raise_in(thread, None)


def _watch() -> None:
    while True:
        time.sleep(_CHECK_SECONDS)
        with _lock:
            for thread, task in _running.items():
                if (
                    task.next_try < time.monotonic()
                    and task.is_unwanted()
                    and not _is_uninterruptible(thread)
                ):
                    task.next_try = time.monotonic() + _GRACE_SECONDS
                    _raise_in(thread, Stopped)


def _is_uninterruptible(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    modules = (f"{one.f_globals.get('__name__')}." for one, _ in traceback.walk_stack(frame))
    return frame is None or any(module.startswith(_UNINTERRUPTIBLE) for module in modules)


def _raise_in(thread: int, exception: type[BaseException] | None) -> None:
    pointer = ctypes.py_object(exception) if exception else None
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), pointer)
