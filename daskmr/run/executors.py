"""Where a job runs: a Dask client, the embedded cluster, or one of Dask's local schedulers."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from dask.base import get_scheduler, named_schedulers
from dask.task_spec import DataNode, Task, TaskRef

from daskmr.errors import ClusterError, JobError
from daskmr.run.embedded import running_cluster
from daskmr.run.options import RunOptions
from daskmr.run.plan import Plan
from daskmr.run.shipping import ship
from daskmr.run.task import Settings, run_shipped, run_task

#: Hadoop gives a task four attempts.
RETRIES = 3
CONNECT_SECONDS = 10
# A larger bundle is a task of its own, so that it goes once to each worker and not with every task.
_INLINE_BUNDLE_BYTES = 2**16


@dataclass(frozen=True)
class Executor:
    """A Dask scheduler that is ready for a job."""

    #: The client, or None for a local scheduler.
    client: Any = None
    #: A local scheduler's `get`.
    get: Any = None
    #: The embedded cluster's private folder, if that is what this is.
    private_folder: str | None = None

    def run(self, plan: Plan, settings: Settings) -> list[Any]:
        """The values of the plan's outputs."""
        graph, keys = self._graph(plan, settings), list(plan.outputs.values())
        if self.client is None:
            return list(self.get(graph, keys))
        from distributed import KilledWorker

        futures = self.client.get(graph, keys, sync=False, retries=RETRIES)
        try:
            return self.client.gather(futures)
        except KilledWorker as error:
            raise ClusterError(
                f"workers died {error.allowed_failures + 1} times while running task {error.task}, last "
                f"{error.last_worker.address}. "
                "The usual cause is a function that takes more than a worker's memory."
            ) from None
        finally:
            for future in futures:
                future.release()

    def _graph(self, plan: Plan, settings: Settings) -> dict[Any, Any]:
        if self.get in (named_schedulers["sync"], named_schedulers["threads"]):
            return _tasks(plan, run_task, [settings], [task.work for task in plan.tasks])
        bundle, works = ship(settings.job_id, [task.work for task in plan.tasks])
        if len(bundle.data) <= _INLINE_BUNDLE_BYTES:
            return _tasks(plan, run_shipped, [settings, bundle], works)
        key = f"code-{settings.job_id}"
        return {key: DataNode(key, bundle), **_tasks(plan, run_shipped, [settings, TaskRef(key)], works)}


def _tasks(plan: Plan, function: Any, shared: Sequence[Any], works: Sequence[Any]) -> dict[Any, Task]:
    return {
        task.key: Task(task.key, function, *shared, work, *map(TaskRef, task.inputs))
        for task, work in zip(plan.tasks, works, strict=True)
    }


@contextmanager
def open_executor(options: RunOptions) -> Iterator[Executor]:
    """The given client or scheduler, else Dask's current one, else the embedded cluster."""
    given = options.get("client") or options.get("scheduler")
    workers, memory_limit = options.get("workers"), options.get("memory_limit")
    if given is None and not (workers or memory_limit):
        given = _current_scheduler()
    if given is None:
        with running_cluster(workers, memory_limit) as cluster:
            yield Executor(client=cluster.client, private_folder=cluster.folder)
    elif isinstance(given, os.PathLike) or (
        isinstance(given, str) and (":" in given or given.endswith(".json"))
    ):
        with _connect(os.fspath(given)) as client:
            yield Executor(client=client)
    else:
        yield _resolve(given)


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
    except ValueError:
        raise JobError(
            f"a scheduler is sync, threads, processes, an address or a scheduler file, not {scheduler!r}"
        ) from None
    owner = getattr(get, "__self__", None)
    return Executor(client=owner) if hasattr(owner, "gather") else Executor(get=get)


def _connect(address: str) -> Any:
    from distributed import Client

    where = {"scheduler_file": address} if address.endswith(".json") else {"address": address}
    try:
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ClusterError(f"cannot reach the scheduler at {address}: {error}") from None
