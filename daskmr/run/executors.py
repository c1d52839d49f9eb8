"""Where a job runs: a Dask client, the embedded cluster, or one of Dask's local schedulers."""

from __future__ import annotations

import operator
import pickle
import pkgutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
from dask.base import get_scheduler, named_schedulers
from dask.task_spec import DataNode, Task, TaskRef

from daskmr.cluster.connecting import connected, names_a_scheduler
from daskmr.cluster.embedded import running_cluster
from daskmr.cluster.node_checks import RELEASE
from daskmr.cluster.preflight import require_fit_scheduler, require_fit_workers
from daskmr.cluster.retries import RETRIES
from daskmr.cluster.stopping import run_stoppably
from daskmr.cluster.waiting import gather
from daskmr.errors import ClusterError, JobError, summarize
from daskmr.plan.fusion import Plan
from daskmr.run.attempts import Parcel, run_attempt
from daskmr.run.options import RunOptions
from daskmr.run.task import Settings, run_task
from daskmr.shipping.bundle import ship

# A larger parcel is a task of its own, so that it goes once to each worker and not with every task.
_INLINE_PARCEL_BYTES = 2**17
_INLINE_BYTES_IN_ALL = 2**27
_MANY_INPUTS = 500


@dataclass
class Executor:
    """A Dask scheduler that is ready for a job."""

    #: The client, or None for a local scheduler.
    client: Any = None
    #: A local scheduler's `get`.
    get: Any = None
    #: The embedded cluster's private folder, if that is what this is.
    private_folder: str | None = None
    wait_for_workers: float | None = None
    #: What `check_cluster` asked of the workers, which those that join later must meet too.
    needs: bytes | None = None

    def run(self, plan: Plan, settings: Settings) -> list[Any]:
        """The values of the plan's outputs."""
        keys = list(plan.outputs.values())
        if self.get in (named_schedulers["sync"], named_schedulers["threads"]):
            return self._run_in_this_process(plan, settings, keys)
        if self.client is None:
            return list(self.get(self._shipped(plan, settings), keys))
        # While its plan is kept, losing a reducer's output costs that reducer and not every map.
        plans = [task.key for task in plan.tasks if task.is_barrier]
        futures: dict[Any, Any] = {}
        try:
            for piece, held in _pieces(self._shipped(plan, settings), [*keys, *plans]):
                submitted = self.client.get(piece, held, sync=False, retries=RETRIES)
                futures.update(zip(held, submitted, strict=True))
            return gather(self.client, [futures[key] for key in keys], self.wait_for_workers)
        except JobError:
            raise
        except Exception as error:
            # A worker that joined late with no daskmr at all cannot say so itself.
            require_fit_workers(self.client, self.needs)
            raise ClusterError(f"a task could not be run, or its result sent: {summarize(error)}") from error
        finally:
            for future in futures.values():
                future.release()

    def _run_in_this_process(self, plan: Plan, settings: Settings, keys: list[Any]) -> list[Any]:
        over = threading.Event()
        settings = replace(settings, threaded=self.get is named_schedulers["threads"])
        run = (
            run_task
            if self.get is named_schedulers["sync"]
            else partial(run_stoppably, over.is_set, run_task)
        )
        try:
            return list(self.get(_tasks(plan, [run, settings], [task.work for task in plan.tasks]), keys))
        finally:
            over.set()

    def _shipped(self, plan: Plan, settings: Settings) -> dict[Any, Any]:
        bundle, works = ship([task.work for task in plan.tasks])
        parcel = pickle.dumps(Parcel(settings, bundle, self.needs))
        function = Task(None, pkgutil.resolve_name, f"{run_attempt.__module__}:{run_attempt.__name__}")
        call = [operator.call, function, DataNode(None, RELEASE), bundle.identity]
        if len(parcel) <= min(_INLINE_PARCEL_BYTES, _INLINE_BYTES_IN_ALL // max(len(works), 1)):
            return _tasks(plan, [*call, parcel], works)
        key = f"code-0{bundle.identity}"
        return {key: DataNode(key, parcel), **_tasks(plan, [*call, TaskRef(key)], works)}


def _pieces(graph: dict[Any, Any], wanted: Sequence[Any]) -> Iterator[tuple[dict[Any, Any], list[Any]]]:
    """A graph, cut after each task of very many inputs, with the keys of each piece that must be held.

    To order a graph, Dask's scheduler lists for every task the first tasks that lead to it. For a shuffle
    in one piece that takes time and memory for each pair of a map and a reducer.
    """
    pieces: list[dict[Any, Any]] = [{}]
    held = dict.fromkeys(wanted)
    for key, task in graph.items():  # each comes after those that it needs
        if len(pieces) > 1:
            held.update(dict.fromkeys(one for one in task.dependencies if one not in pieces[-1]))
        pieces[-1][key] = task
        if len(task.dependencies) > _MANY_INPUTS:
            pieces.append({})
    for number, piece in enumerate(pieces):
        # A key that is in no piece is that of a future which the user holds.
        if keys := [key for key in held if key in piece or (number == 0 and key not in graph)]:
            yield piece, keys


def _tasks(plan: Plan, call: Sequence[Any], works: Sequence[Any]) -> dict[Any, Task]:
    return {
        task.key: Task(task.key, *call, work, *map(TaskRef, task.inputs))
        for task, work in zip(plan.tasks, works, strict=True)
    }


@contextmanager
def open_executor(options: RunOptions) -> Iterator[Executor]:
    """The given client or scheduler, else Dask's current one, else the embedded cluster."""
    given = options.get("client") or options.get("scheduler")
    workers, memory_limit = options.get("workers"), options.get("memory_limit")
    if given is None and not (workers or memory_limit):
        given = _current_scheduler()
    with ExitStack() as stack:
        if given is None:
            cluster = stack.enter_context(running_cluster(workers, memory_limit))
            executor = Executor(client=cluster.client, private_folder=cluster.folder)
        else:
            executor = _resolve(stack.enter_context(connected(given)) if names_a_scheduler(given) else given)
            if executor.client is not None:
                require_fit_scheduler(executor.client)
        executor.wait_for_workers = options.get("wait_for_workers")
        yield executor


def _current_scheduler() -> Any:
    if configured := dask.config.get("scheduler", None) or dask.config.get("scheduler-address", None):
        return configured
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    try:
        return Client.current()
    except ValueError:
        return None


def _resolve(scheduler: Any) -> Executor:
    try:
        get = get_scheduler(scheduler=scheduler)
    except (ValueError, RuntimeError):
        raise JobError(
            f"a scheduler is sync, threads, processes, an address or a scheduler file, not {scheduler!r}"
        ) from None
    client: Any = getattr(get, "__self__", None)
    if not hasattr(client, "gather"):
        return Executor(get=get)
    if client.status != "running":
        raise ClusterError(f"the client is {client.status}: it has no connection to a scheduler")
    return Executor(client=client)
