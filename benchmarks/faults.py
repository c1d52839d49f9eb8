"""A cluster on loopback whose workers can be harmed, and a store that fails now and then.

Its processes are forked from a server that has imported everything, so a killed worker is soon replaced.
"""

from __future__ import annotations

import asyncio
import errno
import io
import logging
import multiprocessing
import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import dask
import fsspec
from distributed import Client, Scheduler, Worker
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from daskmr.base.dask_internals import any_worker
from daskmr.execution.shuffle import phases

WORKERS = 3
LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
PROCESSES = multiprocessing.get_context("forkserver")


class FlakyStore(DirFileSystem):
    """A folder as a remote store. For a worker, one request in 20 is slow, and one in 50 fails."""

    protocol = "flaky"

    def __init__(self, **options: Any) -> None:
        super().__init__("/", LocalFileSystem(), **options)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix("flaky://").strip("/")

    def _join(self, path: Any) -> Any:
        return "/" + self._strip_protocol(path) if isinstance(path, str) else list(map(self._join, path))

    def _relpath(self, path: Any) -> Any:
        return path.lstrip("/") if isinstance(path, str) else list(map(self._relpath, path))

    def cat_file(self, path: str, *arguments: Any, **options: Any) -> bytes:
        _misbehave()
        return super().cat_file(path, *arguments, **options)

    def open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return _FlakyUpload(self._join(path), "w") if mode == "wb" else super().open(path, mode, **options)


class _FlakyUpload(io.FileIO):
    def close(self) -> None:
        # A task gets four attempts, so a job's uploads fail twice at most.
        allowance = Path(os.fsdecode(self.name)).parent / f"failure-{random.randrange(2)}"
        may_fail = not self.closed and self.tell() and not allowance.exists()
        super().close()
        try:
            if may_fail:
                _misbehave()
        except OSError:
            allowance.touch()
            raise


def _misbehave() -> None:
    if any_worker() is None:
        return
    if random.random() < 1 / 20:
        time.sleep(random.uniform(0, 0.05))
    if random.random() < 1 / 50:
        raise OSError(errno.EIO, "the store is having trouble")


fsspec.register_implementation("flaky", FlakyStore)


def _serve(make: Callable[[], Any]) -> None:
    async def main() -> None:
        async with make() as node:
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, _cut_connections, node)
            await node.finished()

    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    logging.disable(logging.CRITICAL)
    asyncio.run(main())


def _cut_connections(worker: Worker) -> None:
    """All that others have made to it. Its own connection to the scheduler stays, or it would leave."""
    for connection in list(worker._comms):
        connection.abort()


def _scheduler(file: str) -> None:
    _serve(lambda: Scheduler(port=0, scheduler_file=file, dashboard=False, **LOOPBACK))


def _worker(address: str, folder: str, number: int) -> None:
    """Workers differ in when they spill, so a map that runs again gives other runs and other samples."""
    random.seed(number)
    dask.config.set({f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")})
    phases._INLINE_BYTES_PER_RUN = 0 if number % 4 else 2**15  # or so small a job would write no files
    options = {"memory_limit": ["4MB", "8MB", "1GB"][number % 3], "local_directory": folder}
    _serve(lambda: Worker(address, nthreads=1, **options, **LOOPBACK))


class Cluster:
    def __init__(self, folder: Path, preload: list[str]) -> None:
        os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.getenv("PYTHONPATH", "")])
        PROCESSES.set_forkserver_preload(
            [__name__, "daskmr.api.names", "daskmr.runtime.cluster.warm_up", *preload]
        )
        self.folder, self._started = folder, 0
        self._scheduler = PROCESSES.Process(target=_scheduler, args=[str(folder / "scheduler.json")])
        self._scheduler.start()
        self.client = Client(scheduler_file=folder / "scheduler.json", set_as_default=False)
        self.address: str = self.client.scheduler_info()["address"]
        self._workers = [self._new_worker() for _ in range(WORKERS)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.client.close()
        for process in [*self._workers, self._scheduler]:
            process.kill()
            process.join()

    def wait_for_workers(self) -> None:
        self._workers = [one if one.is_alive() else self._new_worker() for one in self._workers]
        while len(self.client.nthreads()) != WORKERS:
            time.sleep(0.01)

    def harm(self, fault: str, victim: int, seconds: float) -> None:
        """Kill a worker and start another, freeze it for some seconds, or cut its connections."""
        process = self._workers[victim]
        with suppress(ProcessLookupError):
            os.kill(
                process.pid, {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "cut": signal.SIGUSR1}[fault]
            )
            if fault == "freeze":
                time.sleep(seconds)
                os.kill(process.pid, signal.SIGCONT)
        if fault == "kill":
            process.join()
            self._workers[victim] = self._new_worker()

    def _new_worker(self) -> Any:
        self._started += 1
        process = PROCESSES.Process(target=_worker, args=[self.address, str(self.folder), self._started])
        process.start()
        return process
