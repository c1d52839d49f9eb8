"""Where a job runs: a Dask client, the embedded cluster, or one of Dask's local schedulers."""

from __future__ import annotations

import operator
import pickle
import pkgutil
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import dask
from dask.base import get_scheduler, named_schedulers
from dask.task_spec import DataNode, GraphNode, Task, TaskRef

from daskmr.base.dask_internals import forget_sent_messages, knows_tasks, task_for_any_worker
from daskmr.base.errors import ClusterError, JobError, summarize
from daskmr.base.redaction import remembered_in
from daskmr.base.shipping.bundle import ship
from daskmr.base.shipping.records import Sealed
from daskmr.columns.memory import buffer_bytes
from daskmr.io.storage.worker_files import WorkerFolder
from daskmr.plan.fusion import PlannedTask, TaskGraph
from daskmr.plan.steps import Shuffle
from daskmr.runtime.attempts import JobContext, run_attempt
from daskmr.runtime.cluster.connecting import connected, names_a_scheduler
from daskmr.runtime.cluster.embedded import dismiss_standby, running_cluster
from daskmr.runtime.cluster.node_checks import RELEASE
from daskmr.runtime.cluster.preflight import check_scheduler, check_workers
from daskmr.runtime.cluster.stopping import run_stoppably
from daskmr.runtime.cluster.waiting import gather
from daskmr.runtime.on_workers import Downloads, WithFiles, clear_folder, unsealed, worker_folder
from daskmr.runtime.options import RunOptions
from daskmr.runtime.outline import outline_of
from daskmr.runtime.preparing import Capacity
from daskmr.runtime.task import Counted, Settings, run_task

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Client, Future

#: Hadoop gives a task four attempts.
RETRIES = 3
# A larger `JobContext` is a task of its own, so that it goes once to each worker and not with every task.
_INLINE_CONTEXT_BYTES = 2**17
_INLINE_BYTES_IN_ALL = 2**27
_MANY_INPUTS = 500


@dataclass
class Executor:
    """A Dask scheduler that is ready for a job."""

    #: The client, or None for a local scheduler.
    client: Client | None = None
    #: A local scheduler's `get`.
    get: Any = None
    #: The embedded cluster's private folder, if that is what this is.
    private_folder: str | None = None
    wait_for_workers: float | None = None
    #: What `check_cluster` asked of the workers, which those that join later must meet too.
    needs: bytes | None = None
    #: Whether scratch space is on each worker's own disk.
    on_workers: bool = False
    #: If set, results stay on those workers until it is closed, and `run` gives references to them.
    lease: ExitStack | None = None
    #: Closes the client, if that was opened for this job.
    connection: ExitStack = field(default_factory=ExitStack)
    #: The results of tasks that have run elsewhere already.
    finished: Mapping[Key, object] = field(default_factory=dict)

    @property
    def is_in_process(self) -> bool:
        return self.get in (named_schedulers["sync"], named_schedulers["threads"])

    def capacity(self) -> Capacity | None:
        """That of a cluster's workers, if it has some."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values() if self.client else ()
        buffers = [buffer_bytes(one["memory_limit"], one["nthreads"]) for one in workers]
        return Capacity(sum(one["nthreads"] for one in workers), min(buffers)) if buffers else None

    def run(self, plan: TaskGraph, settings: Settings) -> list[Any]:
        """The values of the plan's outputs."""
        keys = list(plan.outputs.values())
        self._require_held_inputs(plan)
        if self.is_in_process:
            return self._run_in_this_process(plan, settings, keys)
        if self.client is not None:
            values = self._run_on_cluster(self.client, plan, settings, keys)
        else:
            try:
                values = self.get(self._shipped(plan, settings), keys)
            except BrokenExecutor:
                raise ClusterError(
                    "a worker process died. The usual causes are too little memory and a crash in compiled "
                    "code. The embedded cluster would say which, and in what task."
                ) from None
        return [value.open() if isinstance(value, Sealed) else value for value in values]

    def _require_held_inputs(self, plan: TaskGraph) -> None:
        held = {key for task in plan.tasks for key in task.inputs} - {task.key for task in plan.tasks}
        held -= self.client.futures.keys() if self.client else set()  # which may still be on their way
        if held and not (self.client and self.client.run_on_scheduler(knows_tasks, list(held))):
            raise ClusterError(
                "an input of this job, such as a persisted Bag, is held by the workers of a cluster that the "
                "job is not running on. Give it the same client or scheduler."
            )

    def _run_on_cluster(
        self, client: Client, plan: TaskGraph, settings: Settings, keys: list[Key]
    ) -> list[Any]:
        # While its plan is kept, losing a reducer's output costs that reducer and not every map. While the
        # maps are kept too, losing a worker's runs costs only the maps that wrote them.
        kept = [
            task.key for task in plan.tasks if task.is_barrier or (self.on_workers and _writes_runs(task))
        ]
        futures: dict[Key, Future[Any]] = {}
        try:
            with ExitStack() as stack:
                folder = (
                    (self.lease or stack).enter_context(worker_folder(client)) if self.on_workers else None
                )
                stack.callback(_release, futures)
                graph = self._shipped(plan, settings, folder)
                graph.update({key: DataNode(key, value) for key, value in self.finished.items()})
                for piece, held in _pieces(graph, [*keys, *kept]):
                    submitted = client.get(piece, held, sync=False, retries=RETRIES)
                    futures.update(zip(held, submitted, strict=True))
                values = self._gathered(client, plan, {key: futures[key] for key in keys})
                if self.lease and folder:
                    self.lease.callback(_release, {key: futures.pop(key) for key in values})
                    clear_folder(client, folder, for_good=False)
                return [values[key] for key in keys]
        except JobError:
            raise
        except Exception as error:
            # A worker that joined late with no daskmr at all cannot say so itself.
            check_workers(client, self.needs)
            raise ClusterError(f"a task could not be run, or its result sent: {summarize(error)}") from error
        finally:
            forget_sent_messages(client)

    def _gathered(
        self, client: Client, plan: TaskGraph, futures: dict[Key, Future[Any]]
    ) -> dict[Key, object]:
        values: dict[Key, object] = {}
        downloads = cache(partial(Downloads, client))
        # A worker may be lost after its task has finished, and before the driver has copied its files.
        while missing := {key: future for key, future in futures.items() if key not in values}:
            found = gather(client, list(missing.values()), self.wait_for_workers, partial(_described, plan))
            for key, value in zip(missing, found, strict=True):
                if self.lease:
                    values[key] = Counted(TaskRef(key), unsealed(value).tally)
                elif not isinstance(value, WithFiles):
                    values[key] = value
                elif counted := downloads().fetch(key, value):
                    values[key] = counted
        return values

    def _run_in_this_process(self, plan: TaskGraph, settings: Settings, keys: list[Key]) -> list[Any]:
        over = threading.Event()
        settings = replace(settings, in_driver=True, threaded=self.get is named_schedulers["threads"])
        run = (
            run_task
            if self.get is named_schedulers["sync"]
            else partial(run_stoppably, over.is_set, run_task)
        )
        try:
            return list(self.get(_tasks(plan, [run, settings], [task.work for task in plan.tasks]), keys))
        finally:
            over.set()

    def _shipped(
        self, plan: TaskGraph, settings: Settings, folder: WorkerFolder | None = None
    ) -> dict[Key, GraphNode]:
        bundle, works = ship([task.work for task in plan.tasks])
        if settings.reporting:
            # What follows the start of a large task is its records.
            secrets = remembered_in([bundle.data, *(work[: 2**16] for work in works)])
            settings = replace(settings, reporting=settings.reporting._replace(secrets=secrets))
        context = pickle.dumps(JobContext(settings, bundle, self.needs, folder))
        function = Task(None, pkgutil.resolve_name, f"{run_attempt.__module__}:{run_attempt.__name__}")
        call = [operator.call, function, DataNode(None, RELEASE), bundle.identity]
        if len(context) <= min(_INLINE_CONTEXT_BYTES, _INLINE_BYTES_IN_ALL // max(len(works), 1)):
            return _tasks(plan, [*call, context], works)
        key = f"code-0{bundle.identity}"
        return {key: DataNode(key, context), **_tasks(plan, [*call, TaskRef(key)], works)}


def _writes_runs(task: PlannedTask) -> bool:
    return any(isinstance(role.step, Shuffle) and role.phase != "reduce" for role in task.roles)


def _release(futures: dict[Key, Future[Any]]) -> None:
    for future in futures.values():
        future.release()


def _described(plan: TaskGraph, key: Key) -> str:
    """A task as the dashboard names it, with its input."""
    task = next((task for task in outline_of(plan, "", "").tasks if task.key == key), None)
    return str(key) if task is None else f"{task.name}, which reads {task.split}" if task.split else task.name


def _pieces(
    graph: dict[Key, GraphNode], wanted: Sequence[Key]
) -> Iterator[tuple[dict[Key, GraphNode], list[Key]]]:
    """A graph, cut after each task of very many inputs, with the keys of each piece that must be held.

    To order a graph, Dask's scheduler lists for every task the first tasks that lead to it. For a shuffle
    in one piece that takes time and memory for each pair of a map and a reducer.
    """
    pieces: list[dict[Key, GraphNode]] = [{}]
    held = dict.fromkeys(wanted)
    for key, task in graph.items():  # each comes after those that it needs
        if len(pieces) > 1:
            held.update(dict.fromkeys(one for one in task.dependencies if one not in pieces[-1]))
        pieces[-1][key] = task
        # The maps of a large shuffle reach its plan through a layer of merge tasks.
        inputs = (pieces[-1].get(one) for one in task.dependencies)
        if sum(max(len(one.dependencies), 1) if one else 1 for one in inputs) > _MANY_INPUTS:
            pieces.append({})
    for number, piece in enumerate(pieces):
        # A key that is in no piece is that of a future which the user holds.
        if keys := [key for key in held if key in piece or (number == 0 and key not in graph)]:
            yield piece, keys


def _tasks(plan: TaskGraph, call: Sequence[Any], works: Sequence[Any]) -> dict[Key, GraphNode]:
    barriers = {task.key for task in plan.tasks if task.is_barrier}
    phase_sizes = Counter(task.key[0] for task in plan.tasks)
    graph: dict[Key, GraphNode] = {}
    for task, work in zip(plan.tasks, works, strict=True):
        # Every worker gets a barrier's result, so where that was made says nothing of where a task belongs.
        is_spread = phase_sizes[task.key[0]] > 1 and barriers.issuperset(task.inputs)
        make = task_for_any_worker if is_spread else Task
        graph[task.key] = make(task.key, *call, work, *map(TaskRef, task.inputs))
    return graph


@contextmanager
def open_executor(options: RunOptions) -> Iterator[Executor]:
    """The chosen scheduler, or else the embedded cluster."""
    given = chosen_scheduler(options)
    workers, memory_limit = options.get("workers"), options.get("memory_limit")
    with ExitStack() as stack:
        if given is None:
            cluster = stack.enter_context(running_cluster(workers, memory_limit))
            executor = Executor(client=cluster.client, private_folder=cluster.folder)
        else:
            dismiss_standby()
            executor = _resolve(stack.enter_context(connected(given)) if names_a_scheduler(given) else given)
            if executor.client is not None:
                check_scheduler(executor.client)
        executor.connection = stack
        executor.wait_for_workers = options.get("wait_for_workers")
        yield executor


def chosen_scheduler(options: RunOptions) -> Any:
    """The given client or scheduler, else Dask's current one. None stands for the embedded cluster."""
    given = options.get("client") or options.get("scheduler")
    if given is not None or options.get("workers") or options.get("memory_limit"):
        return given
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
    if isinstance(scheduler, str) and scheduler in named_schedulers:
        # Dask's own look-up would import `distributed`, which changes the program's logging and pickling.
        return Executor(get=named_schedulers[scheduler])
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
