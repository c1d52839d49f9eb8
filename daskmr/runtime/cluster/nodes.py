"""The embedded cluster's scheduler and workers. Each runs in a process that `host.py` started."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import shutil
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import dask
import psutil
from distributed import Scheduler, SchedulerPlugin, Worker
from distributed.system import MEMORY_LIMIT as MEMORY_LIMIT

from daskmr.base import crashes, dask_internals
from daskmr.runtime.cluster.driver_state import DriverState
from daskmr.runtime.cluster.tls import security_in, write_certificate
from daskmr.runtime.cluster.worker_process import collect_rarely, reuse_freed_memory
from daskmr.watch.dashboard import access, plugin

LOOPBACK = "127.0.0.1"
#: The exit status of a worker that never got as far as joining the scheduler.
FAILED_TO_START = 78

_HOST_CHECK_SECONDS = 0.5
_CONFIG: dict[str, object] = {
    "distributed.worker.profile.enabled": False,
    # Dask's logs for debugging hold whole tasks, with their data, long after their jobs.
    "distributed.admin.low-level-log-length": 10,
    "distributed.diagnostics.computations.max-history": 1,
    # A worker is handed its next task early, and only stealing takes it back for one that falls idle.
    "distributed.scheduler.work-stealing-interval": "20ms",
    # A worker that holds no task results cannot free memory by pausing, so it would never resume.
    "distributed.worker.memory.pause": False,
    # A worker's web server asks for no secret, so it serves nothing. `access` adds the scheduler's routes.
    "distributed.worker.http.routes": [],
    "distributed.scheduler.http.routes": ["distributed.http.statics"],
}

dask_internals.cache_versions()


def run_scheduler(state: DriverState, folder: str, workers: int, news: Connection) -> None:
    """Send the scheduler's address to the host, and later say that all workers have joined."""
    _prepare(state, folder)
    warnings.filterwarnings("ignore", "Port 8787 is already in use")
    try:
        asyncio.run(_schedule(folder, workers, news), debug=False)  # `-X dev` is for the user's code
    except Exception as error:
        news.send(RuntimeError(f"{type(error).__name__}: {error}"))


async def _schedule(folder: str, workers: int, news: Connection) -> NoReturn:
    host = multiprocessing.parent_process().pid  # type: ignore[union-attr]
    write_certificate(folder)
    secret = access.new_secret()
    scheduler = await Scheduler(
        port=0,
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:8787",
        http_prefix=secret,
        extensions=dask_internals.extensions_without_spans(),
        **_listening(folder),
    )
    access.serve_behind(secret, scheduler)
    scheduler.add_plugin(_WorkerProcesses(workers, news))
    scheduler.add_plugin(crashes.CrashFolder(folder))
    plugin.install(scheduler)
    ending = asyncio.Event()
    with suppress(NotImplementedError):  # Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ending.set)
    news.send(scheduler.address)
    while os.getppid() == host and scheduler.status.name == "running" and not ending.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(ending.wait(), _HOST_CHECK_SECONDS)
    await plugin.install(scheduler).before_close()
    if os.getppid() != host:  # the host was killed, and left its workers and its folder
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


class _WorkerProcesses(SchedulerPlugin):
    """Says when all workers have joined. Kills one that the scheduler drops, so that the host replaces it."""

    def __init__(self, count: int, news: Connection) -> None:
        self._count = count
        self._news: Connection | None = news
        self._processes: dict[str, psutil.Process] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._processes[worker] = psutil.Process(scheduler.workers[worker].pid)
        if self._news and len(self._processes) == self._count:
            self._news.send(self._count)
            self._news = None

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        with suppress(KeyError, psutil.Error):
            self._processes.pop(worker).kill()


def run_worker(state: DriverState, folder: str, address: str, memory_limit: int) -> None:
    _prepare(state, folder)
    reuse_freed_memory(memory_limit)
    if random := sys.modules.get("numpy.random"):
        random.seed()  # or every worker would draw the same numbers
    asyncio.run(_work(folder, address, memory_limit), debug=False)


async def _work(folder: str, address: str, memory_limit: int) -> NoReturn:
    try:
        worker = await Worker(
            address,
            nthreads=1,
            memory_limit=memory_limit,
            dashboard_address=f"{LOOPBACK}:0",
            extensions={},
            plugins=(crashes.CrashRecorder(folder),),
            **_listening(folder),
        )
    except Exception:
        traceback.print_exc()
        os._exit(FAILED_TO_START)
    await worker.finished()
    os._exit(0)  # without waiting for a task that may never end


def _prepare(state: DriverState, folder: str) -> None:
    state.adopt()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # `-X dev` and `-W error` are for the user's code. Tornado drops a socket whose port is taken, for one.
    warnings.filterwarnings("ignore", category=ResourceWarning, module=r"(distributed|tornado|asyncio)\b")
    collect_rarely()
    dask.config.set({**_CONFIG, "temporary-directory": folder})


def _listening(folder: str) -> dict[str, Any]:
    return {"host": LOOPBACK, "protocol": "tls", "security": security_in(folder)}
