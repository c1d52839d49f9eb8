"""Every use of a name that Dask keeps private or does not document. When Dask changes, fix this file.

`tests/test_dask_internals.py` checks each use against the installed Dask. Dask is imported only when
one of them is reached, so importing this module costs nothing.
"""

from __future__ import annotations

import pickle
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from dask._task_spec import convert_legacy_graph as convert_legacy_graph
    from dask.bag.core import map_chunk as map_chunk
    from dask.bag.core import reify as reify
    from dask.typing import Key
    from distributed import Scheduler, Worker

T = TypeVar("T")

# Graphs and Bags.

#: Dask's own objects, which can be imported from this module, and the module of each.
REEXPORTED = {
    "convert_legacy_graph": "dask._task_spec",
    "map_chunk": "dask.bag.core",
    "reify": "dask.bag.core",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in REEXPORTED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(REEXPORTED[name]), name)


# Inside a task.


def current_worker() -> Worker | None:
    """The distributed worker that runs this task, or None under a local scheduler."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def first_writer_wins(name: str, value: T) -> T:
    """The value that the first attempt at the current task proposed under this name.

    The scheduler keeps it for as long as it remembers the task, so it outlives the task's worker. Away
    from a distributed worker no task runs twice, and this returns `value`.
    """
    worker = current_worker()
    if worker is None:
        return value
    import cloudpickle

    # As bytes, so that the scheduler never has to import the value's classes.
    proposal = cloudpickle.dumps(value)
    first = _run_on_scheduler(worker, _keep_first, worker.get_current_task(), name, proposal)
    return value if first == proposal else pickle.loads(first)


def _keep_first(key: Key, name: str, proposal: bytes, dask_scheduler: Scheduler) -> bytes:
    task = dask_scheduler.tasks.get(key)
    if task is None:  # nobody wants this attempt's result
        return proposal
    task.metadata = task.metadata or {}
    return task.metadata.setdefault(f"daskmr-{name}", proposal)


def forgo_retries(worker: Worker) -> None:
    """Make this attempt at the current task the last. Dask retries every error alike."""
    _run_on_scheduler(worker, _clear_retries, worker.get_current_task(), seconds=5)


def _clear_retries(key: Key, dask_scheduler: Scheduler) -> None:
    if task := dask_scheduler.tasks.get(key):
        task.retries = 0


def is_cancelled(worker: Worker, key: Key) -> bool:
    """Whether the scheduler no longer wants a task that this worker is running."""
    task = worker.state.tasks.get(key)
    return task is not None and task.state == "cancelled"


def worker_resources(worker: Worker) -> tuple[int | None, int]:
    """A worker's memory limit in bytes, and its number of threads."""
    return worker.memory_manager.memory_limit, worker.state.nthreads


def _run_on_scheduler(worker: Worker, function: Any, *arguments: object, seconds: float | None = None) -> Any:
    """`Client.run_on_scheduler`, over the worker's own connection."""
    from distributed.core import clean_exception
    from distributed.utils import sync

    request = {"function": pickle.dumps(function), "args": pickle.dumps(arguments)}
    reply = sync(worker.loop, worker.scheduler.run_function, callback_timeout=seconds, **request)
    if reply["status"] != "OK":
        raise clean_exception(**reply)[1] or RuntimeError(reply["exception_text"])
    return reply["result"]
