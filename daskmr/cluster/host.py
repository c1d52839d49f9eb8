"""The process that holds the embedded cluster. It imports Dask once, and forks the scheduler and the workers.

It does the work of Dask's nannies too: it replaces a worker that dies, and ends one that passes its memory
limit. The driver sends its request as a line of JSON, and gets one line when the scheduler listens and
another when the workers have joined. The cluster stops when the driver closes the host's standard input.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import IO, NamedTuple, NoReturn

from daskmr.cluster.embedded import STANDBY_SECONDS

# Set before any worker's libraries load. A user's own settings win.
_ENVIRONMENT = {
    # Each worker has one core.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Arrow's own allocator keeps freed memory, which would count against the worker's limit.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "DASK_LOGGING__DISTRIBUTED": "critical",
    "DASK_LOGGING__BOKEH": "critical",
    "DASK_LOGGING__TORNADO": "critical",
}
_MEMORY_CHECK_SECONDS = 0.1
#: As long as the scheduler may take to tell open pages that the cluster is ending.
_SCHEDULER_EXIT_SECONDS = 2


class Request(NamedTuple):
    """The cluster that the driver wants."""

    workers: int | None
    memory_limit: int | str | None
    working_folder: str
    import_path: list[str]


def main() -> None:
    gc.disable()  # this process makes next to no garbage, and its children turn the collector on again
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # A task must not read the driver's requests, and what it prints must not pass for the job's records.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    host = Host(replies)
    threading.Thread(target=host.follow_driver, args=(requests,), daemon=True).start()
    try:
        host.run()
    except Exception as error:
        host.reply(error=f"{type(error).__name__}: {error}")
    finally:
        host.stop()


class Host:
    def __init__(self, replies: IO[str]) -> None:
        self._replies = replies
        self._request: Future[Request] = Future()
        self._folder = ""
        self._scheduler: BaseProcess | None = None
        #: Held while a process or a file is made, so that `stop` misses none.
        self._changing = threading.RLock()

    def follow_driver(self, requests: IO[str]) -> NoReturn:
        for line in requests:
            self._request.set_result(Request(*json.loads(line)))
        self.stop()

    def reply(self, **fields: object) -> None:
        with suppress(OSError):
            print(json.dumps(fields), file=self._replies, flush=True)

    def run(self) -> None:
        from dask.system import CPU_COUNT
        from dask.utils import parse_bytes

        from daskmr.cluster import nodes

        if not self._request.done():
            import_module("daskmr.cluster.warm_up")
        try:
            request = self._request.result(STANDBY_SECONDS)
        except TimeoutError:
            return
        os.chdir(request.working_folder)
        sys.path[:] = request.import_path
        count = request.workers or CPU_COUNT
        memory_limit = parse_bytes(request.memory_limit or nodes.MEMORY_LIMIT // count)

        news, theirs = multiprocessing.Pipe(duplex=False)
        signal.signal(signal.SIGTERM, lambda *_: self.stop())
        with self._changing:
            self._folder = tempfile.mkdtemp(prefix="daskmr-")
            self._scheduler = self._fork(nodes.run_scheduler, self._folder, count, theirs)
        theirs.close()
        with ThreadPoolExecutor(1) as pool:  # so that the driver can connect while this process imports
            announced = pool.submit(self._announce_scheduler, news)
            import_module("daskmr.cluster.warm_up")
        address = announced.result()
        self._keep_workers(
            lambda: self._fork(nodes.run_worker, self._folder, address, memory_limit),
            count,
            memory_limit,
            news,
        )

    def _announce_scheduler(self, news: Connection) -> str | int:
        self.reply(address=(address := _next_news(news)), folder=self._folder)
        return address

    def _keep_workers(
        self, start: Callable[[], BaseProcess], count: int, memory_limit: int, news: Connection
    ) -> None:
        """Keep `count` workers running, until the scheduler ends."""
        assert self._scheduler is not None
        workers = [start() for _ in range(count)]
        while self._scheduler.is_alive():
            sentinels = [process.sentinel for process in (self._scheduler, *workers)]
            if news in wait([news, *sentinels], _MEMORY_CHECK_SECONDS):
                self.reply(workers=_next_news(news))
            with self._changing:
                for number, worker in enumerate(workers):
                    if self._has_ended(worker, memory_limit):
                        worker.close()
                        workers[number] = start()

    def _has_ended(self, worker: BaseProcess, memory_limit: int) -> bool:
        """End a worker that has too much memory. Of any that has ended, record why."""
        import dask
        import psutil

        from daskmr import crashes
        from daskmr.cluster.nodes import FAILED_TO_START

        assert worker.pid is not None
        if worker.exitcode == FAILED_TO_START:
            raise RuntimeError("a worker could not start")
        if worker.exitcode is not None:
            crashes.record_cause(self._folder, worker.pid, crashes.describe_exit(worker.exitcode))
            return True
        share = dask.config.get("distributed.worker.memory.terminate")
        with suppress(psutil.Error):  # it has just died, which the next check finds
            if share and psutil.Process(worker.pid).memory_info().rss > share * memory_limit:
                worker.kill()
                worker.join()
                crashes.record_cause(self._folder, worker.pid, crashes.describe_memory_kill(memory_limit))
                return True
        return False

    def _fork(self, target: Callable[..., None], *arguments: object) -> BaseProcess:
        context = (
            multiprocessing.get_context("spawn") if os.name == "nt" else multiprocessing.get_context("fork")
        )
        process = context.Process(target=target, args=arguments)
        with self._changing:
            gc.freeze()  # or each child's collector would touch, and so copy, every page
            process.start()
        return process

    def stop(self) -> NoReturn:
        """Nothing in the cluster is worth saving once the driver has gone, so it ends at once."""
        try:
            self._changing.acquire()
            if self._scheduler is not None:
                import psutil

                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                self._scheduler.terminate()
                for child in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        if child.pid != self._scheduler.pid:
                            child.kill()
                wait([self._scheduler.sentinel], _SCHEDULER_EXIT_SECONDS)
                self._scheduler.kill()
            shutil.rmtree(self._folder, ignore_errors=True)
        finally:
            os._exit(0)


def _next_news(news: Connection) -> str | int:
    """The scheduler's address, and later the number of workers that have joined."""
    try:
        message = news.recv()
    except EOFError:
        raise RuntimeError("its scheduler ended") from None
    if isinstance(message, Exception):
        raise message
    return message
