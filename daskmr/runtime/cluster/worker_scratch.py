"""The scheduler's part in scratch space on the workers' own disks.

It removes a job's folders when its driver says so or disconnects. When a file is lost, it has Dask forget
every result that refers to that worker's files, and Dask then runs those tasks again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from distributed import SchedulerPlugin

from daskmr.base import dask_internals
from daskmr.io.storage.worker_files import request

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Scheduler
    from distributed.scheduler import TaskState, WorkerState

#: In a task's metadata: the ids of the workers whose files its result refers to.
HOLDERS = "daskmr-holders"
_REPORTS = "daskmr-doubtful-reports"
_MOST_DOUBTFUL_REPORTS = 10
# How long the driver waits for files to go. A silent worker is still told, when it wakes.
_CLEAR_SECONDS = 2.0
_CLEAR_ATTEMPTS = 5


@dataclass
class _Folder:
    client: str
    workers: set[str] = field(default_factory=set)


def open_folder(name: str, client: str, dask_scheduler: Scheduler) -> None:
    """Let workers make a folder, which goes when this client does."""
    plugin = dask_scheduler.plugins.get(WorkerScratch.name)
    if not isinstance(plugin, WorkerScratch):
        dask_scheduler.add_plugin(plugin := WorkerScratch(dask_scheduler))
    if client in dask_scheduler.clients:
        plugin.folders[name] = _Folder(client)


class WorkerScratch(SchedulerPlugin):
    name = "daskmr-scratch"

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.folders: dict[str, _Folder] = {}
        self._addresses = {state.server_id: address for address, state in scheduler.workers.items()}
        self._clearing: set[asyncio.Task[None]] = set()
        dask_internals.add_handlers(
            scheduler,
            daskmr_join=self.join,
            daskmr_is_there=self.is_there,
            daskmr_read=self.read,
            daskmr_clear=self.clear,
            daskmr_lost=self.lost,
        )

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._addresses[scheduler.workers[worker].server_id] = worker

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: object) -> None:
        self._addresses = {one: address for one, address in self._addresses.items() if address != worker}

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for name in [name for name, folder in self.folders.items() if folder.client == client]:
            self._start_clearing(name, for_good=True)

    def valid_workers_downscaling(
        self, scheduler: Scheduler, workers: list[WorkerState]
    ) -> list[WorkerState]:
        """An adaptive cluster keeps an idle worker whose files are still needed."""
        needed = {worker for folder in self.folders.values() for worker in folder.workers}
        return [state for state in workers if state.server_id not in needed]

    def join(self, folder: str, worker: str) -> bool:
        """Note that a worker has made a folder. False means that its job has ended."""
        if folder in self.folders:
            self.folders[folder].workers.add(worker)
        return folder in self.folders

    async def is_there(self, worker: str) -> bool:
        return worker in self._addresses

    async def read(self, file: list[str], span: tuple[int, int]) -> bytes | None:
        """Some bytes of a file for the driver, which may not be able to reach the workers."""
        if (address := self._addresses.get(file[0])) is None:
            return None
        return await request(self._scheduler, address, file, *span, lambda: self.is_there(file[0]))

    async def clear(self, folder: str, for_good: bool) -> None:
        """Remove a folder's files. Unless that is `for_good`, tasks that run again may write new ones."""
        if tasks := self._start_clearing(folder, for_good=for_good):
            await asyncio.wait(tasks, timeout=_CLEAR_SECONDS)

    def lost(self, key: Key, worker: str, is_reader: bool) -> bool:
        """A file of this worker's is missing from a task's inputs, or else from its own result.

        False means that running tasks again does not help.
        """
        if (task := self._scheduler.tasks.get(key)) is None:
            return True
        results = list(task.dependencies) if is_reader else [task]
        stale = _referring_to(worker, results)
        # A report may come after the loss was made good. But the reader may also have been handed an old
        # copy of a result, and then only a newer result helps.
        if not stale or worker in self._addresses:
            task.metadata = task.metadata or {}
            reports = task.metadata[_REPORTS] = task.metadata.get(_REPORTS, 0) + 1
            if reports > _MOST_DOUBTFUL_REPORTS:
                return False
            stale = stale or [one for one in results if reports > 1 and _holders(one)]
        dask_internals.release_results(self._scheduler, reversed(stale))
        return True

    def _start_clearing(self, name: str, *, for_good: bool) -> list[asyncio.Task[None]]:
        if (folder := self.folders.pop(name, None)) is None:
            return []
        if not for_good:
            self.folders[name] = _Folder(folder.client)
        tasks = [asyncio.create_task(self._clear_on(worker, name)) for worker in folder.workers]
        for task in tasks:
            self._clearing.add(task)
            task.add_done_callback(self._clearing.discard)
        return tasks

    async def _clear_on(self, worker: str, folder: str) -> None:
        # A worker that has left takes its folder along. If it was killed, Dask's next worker there does.
        for _ in range(_CLEAR_ATTEMPTS):
            with suppress(OSError):
                if address := self._addresses.get(worker):
                    await dask_internals.ask(
                        self._scheduler, address, "daskmr_clear", worker=worker, folder=folder
                    )
                return


def _holders(task: TaskState) -> Sequence[str]:
    return (task.metadata or {}).get(HOLDERS, ())


def _referring_to(worker: str, tasks: list[TaskState]) -> list[TaskState]:
    """Those of some tasks whose results refer to a worker's files, then such inputs of theirs, and so on."""
    stale = [task for task in tasks if worker in _holders(task)]
    seen = set(stale)
    for task in stale:
        inputs = [one for one in task.dependencies if one not in seen and worker in _holders(one)]
        seen.update(inputs)
        stale += inputs
    return stale
