"""Which task a thread works for. A thread that user code starts does not inherit the task's context."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from daskmr.base.context import CURRENT, TaskContext, entered
from daskmr.base.errors import JobError
from daskmr.base.patches import patched

#: The tasks that are running in this process, each with the error that must fail it, if there is one.
_running: dict[TaskContext, JobError | None] = {}
#: Those of them that have their threads marked as they start.
_marking: set[TaskContext] = set()
_starters: WeakKeyDictionary[threading.Thread, TaskContext] = WeakKeyDictionary()


@contextmanager
def owning_threads(task: TaskContext, *, has_siblings: bool) -> Iterator[None]:
    """Count for `task` what its threads count. With `has_siblings`, this process runs other tasks at once."""
    with ExitStack() as stack:
        if has_siblings:  # Python has no hook for a thread's start
            stack.enter_context(patched(threading.Thread, "start", _starting_for_task))
            stack.enter_context(patched(ThreadPoolExecutor, "submit", _submitting_for_task))
            _marking.add(task)
        _running[task] = None
        try:
            yield
        finally:
            refusal = _running.pop(task)
            _marking.discard(task)
    if refusal:  # a plain thread's exception is only printed
        raise refusal


def task_of_thread(*, must_tell: bool = True) -> TaskContext | None:
    """The task of a thread that has no context. If it cannot be told, that is an error or None."""
    running = list(_running)
    if not running:
        return None
    thread = threading.current_thread()
    starter = _starters.get(thread)
    if starter in running:
        return starter
    if thread is threading.main_thread() or (starter is None and _marking):
        return None  # the program's own thread, or one of Dask's
    if len(running) == 1:
        return running[0]
    if not must_tell:
        return None
    refusal = JobError(
        f"increment was called in the thread {thread.name}, which outlived the task that started it, and "
        f"{len(running)} tasks are running here. Start the thread in the task, or use a ThreadPoolExecutor."
    )
    _running.update({task: refusal for task in running if task in _running})
    raise refusal


def _starting_for_task(start: Callable[[threading.Thread], None]) -> Callable[..., None]:
    @wraps(start)
    def start_for_task(thread: threading.Thread) -> None:
        if task := CURRENT.get() or _starters.get(threading.current_thread()):
            _starters[thread] = task
        start(thread)

    return start_for_task


def _submitting_for_task(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    @wraps(submit)
    def submit_for_task(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Future[Any]:
        if task := CURRENT.get():  # a pool's threads may serve several tasks
            function = partial(_call_for, task, function)
        return submit(pool, function, *arguments, **keywords)

    return submit_for_task


def _call_for(task: TaskContext, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    with entered(task):
        return function(*arguments, **keywords)
