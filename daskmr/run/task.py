"""What runs on a worker: one task of a job, with its counters.

Counters ride in task results. Each task hands its tally to exactly one of the tasks that use its value,
and the driver adds up the tallies of the last ones. Dask keeps one result for a task however often it ran,
so every count arrives once, and no extra task is needed to collect them.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.sizeof import sizeof
from dask.task_spec import DataNode

from daskmr import context
from daskmr.context import TaskContext
from daskmr.counters import Tally
from daskmr.dashboard.reporter import reporting
from daskmr.data.pickling import estimate_bytes
from daskmr.errors import JobError, blame
from daskmr.run.memory import buffer_bytes
from daskmr.shipping.bundle import Bundle
from daskmr.storage.location import Location
from daskmr.storage.partitions import Partition


@dataclass(frozen=True)
class Settings:
    """What all tasks of a job share."""

    job_id: str
    scratch: Location | None
    max_bad_records: int
    #: The memory of one task under a local scheduler. A distributed worker knows its own.
    memory_limit: int | None
    #: Whether running tasks report to the dashboard or to a progress bar.
    live: bool = False


@dataclass(frozen=True)
class Work:
    """A chain of graph nodes that run as one task, each feeding the next."""

    label: str
    nodes: Sequence[Any]
    #: The keys by which the nodes know the task's inputs.
    inputs: Sequence[Any]
    #: For each input, whether this is the task that carries its tally on.
    inherits: Sequence[bool]
    #: Its place among the plan's tasks.
    number: int


@dataclass
class Counted:
    """A task's value, with the tally of that task and of those that it inherits from."""

    value: Any
    tally: Tally

    def __sizeof__(self) -> int:
        size = estimate_bytes(self.value) if type(self.value) is list else sizeof(self.value)
        return size + 200 * len(self.tally.counts)


def run_shipped(settings: Settings, bundle: Bundle, work: bytes, *inputs: Any) -> Counted:
    """Run a task in another process than the driver's."""
    try:
        return run_task(settings, bundle.load(work, _new_context(settings).worker), *inputs)
    except JobError as error:
        # The message has it all, and the cause may be something that cannot be unpickled elsewhere.
        error.__cause__ = error.__context__ = None
        raise error.with_traceback(None) from None


def run_task(settings: Settings, work: Work, *inputs: Any) -> Counted:
    task = _new_context(settings)
    with reporting(settings.job_id, work.number, task, current_worker()) if settings.live else nullcontext():
        return _attempt(settings, work, task, inputs)


def _attempt(settings: Settings, work: Work, task: TaskContext, inputs: Sequence[Any]) -> Counted:
    started = time.perf_counter()
    values = {
        key: one.value if isinstance(one, Counted) else one
        for key, one in zip(work.inputs, inputs, strict=True)
    }
    with context.entered(task):
        try:
            value = _evaluate(work.nodes, values)
        except JobError:
            raise
        except (Exception, SystemExit) as error:
            raise blame(work.label, error, task.whereabouts()) from error
    tally = Tally()
    for one, inherited in zip(inputs, work.inherits, strict=True):
        if inherited:
            tally.add(one.tally, settings.max_bad_records)
    seconds = {work.label: time.perf_counter() - started}
    tally.add(Tally(task.counts, task.rejects, seconds), settings.max_bad_records)
    return Counted(value, tally)


def _evaluate(nodes: Sequence[Any], values: dict[Any, Any]) -> Any:
    for node in nodes:
        value = values[node.key] = node.value if isinstance(node, DataNode) else node(values)
    # Whatever is still lazy would otherwise run in a later task, perhaps in several, and be counted there.
    if isinstance(value, Partition):
        return value.stored()
    return list(value) if isinstance(value, Iterator) else value


def map_partition(
    function: Callable[..., Any], iterables: Sequence[Any], bag_keywords: Any, keywords: dict[str, Any]
) -> Iterator[Any]:
    """`Bag.map` on a partition. Dask's own is general, and costs half a microsecond a record."""
    if len(iterables) != 1 or bag_keywords:
        from dask.bag.core import map_chunk

        return map_chunk(function, iterables, bag_keywords, keywords)
    function = partial(function, **keywords) if keywords else function
    # Under the built-in `map`, a StopIteration from the function would pass for the end of the partition.
    return (function(record) for record in iterables[0])


def _new_context(settings: Settings) -> TaskContext:
    task = TaskContext(scratch=settings.scratch, max_bad_records=settings.max_bad_records)
    limit, threads = settings.memory_limit, 1
    if worker := current_worker():
        limit, threads = worker.memory_manager.memory_limit, worker.state.nthreads
        task.worker = f"{worker.address} on {task.worker}"
    task.buffer_bytes = buffer_bytes(limit, threads)
    return task


def current_worker() -> Any:
    """The distributed worker that runs this task, or None under a local scheduler."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None
