"""Which task a thread works for. A thread that user code starts does not inherit the task's context."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from weakref import WeakKeyDictionary

from daskmr.context import CURRENT, TaskContext
from daskmr.errors import JobError

_STARTS_A_THREAD = frozenset({"_thread.start_new_thread", "_thread.start_joinable_thread"})

#: The tasks that are running in this process, each with the error that must fail it, if there is one.
_running: dict[TaskContext, JobError | None] = {}
_starters: WeakKeyDictionary[threading.Thread, TaskContext] = WeakKeyDictionary()


@contextmanager
def owning_threads(task: TaskContext, *, has_siblings: bool) -> Iterator[None]:
    """Count for `task` what its threads count. With `has_siblings`, this process runs other tasks at once."""
    if has_siblings:
        _watch_new_threads()
    _running[task] = None
    try:
        yield
    finally:
        refusal = _running.pop(task)
    if refusal:  # a plain thread's exception is only printed
        raise refusal


def task_of_thread() -> TaskContext | None:
    """The task of a thread that has no context."""
    running = list(_running)
    if not running:
        return None
    thread = threading.current_thread()
    starter = _starters.get(thread)
    if starter in running:
        return starter
    if thread is threading.main_thread() or (starter is None and _watch_new_threads.cache_info().currsize):
        return None  # the program's own thread, or one of Dask's
    if len(running) == 1:
        return running[0]
    refusal = JobError(
        f"increment was called in the thread {thread.name}, which outlived the task that started it, and "
        f"{len(running)} tasks are running here. Give each task its own pool, or submit "
        "contextvars.copy_context().run with the function."
    )
    _running.update({task: refusal for task in running if task in _running})
    raise refusal


@cache
def _watch_new_threads() -> None:
    """An audit hook cannot be removed, and slows Python a little. So it is added only where it is needed."""
    sys.addaudithook(_note_starter)


def _note_starter(event: str, arguments: tuple[object, ...]) -> None:
    if event in _STARTS_A_THREAD:
        thread = getattr(arguments[0], "__self__", None)
        task = CURRENT.get() or _starters.get(threading.current_thread())
        if task and isinstance(thread, threading.Thread):
            _starters[thread] = task
