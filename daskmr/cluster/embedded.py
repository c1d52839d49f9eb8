"""The embedded cluster, as the driver sees it.

It lives in a process of its own (`host.py`), so a script needs no `__main__` guard, and it ends when the
driver does, however that happens. It is kept between jobs, so only a program's first job waits for it.
This module imports little: a program starts the cluster first and imports Dask meanwhile.
"""

from __future__ import annotations

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskmr.collector import collector_paused
from daskmr.dask_internals import cache_versions
from daskmr.errors import ClusterError
from daskmr.signals import uninterrupted

if TYPE_CHECKING:
    from distributed import Client

# The import path goes in as arguments. As PYTHONPATH it would reach every program that a task starts.
_START_HOST = "import sys; sys.path[:] = sys.argv[1:]; import daskmr.cluster.host as host; host.main()"

#: How long a host that was started ahead of need waits to be needed.
STANDBY_SECONDS = 30

_lock = threading.RLock()
_clusters: list[EmbeddedCluster] = []


class EmbeddedCluster:
    """A scheduler and one-thread workers on loopback. Until `start`, it is a process that imports Dask."""

    def __init__(self) -> None:
        #: Its number of workers and their memory limit, as they were asked for.
        self.size: tuple[int | None, int | str | None] | None = None
        self.jobs = 0
        self.client: Client | None = None
        #: A folder that only this user can read, and that goes when the cluster does.
        self.folder = ""
        self._environment, self._created = _driver_environment(), time.monotonic()
        self.host = subprocess.Popen(
            # Unbuffered, since workers are killed at the end, and what a task printed would be lost.
            [sys.executable, "-u", "-c", _START_HOST, *self._environment[1]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is the driver's to handle
        )

    @property
    def alive(self) -> bool:
        return self.host.poll() is None and (self.client is None or self.client.status == "running")

    @property
    def is_standing_by(self) -> bool:
        """Whether it can be started. Its libraries have read the environment, so that must be unchanged."""
        is_recent = time.monotonic() - self._created < STANDBY_SECONDS
        return self.size is None and is_recent and self.alive and self._environment[2] == os.environ

    def start(self, workers: int | None, memory_limit: int | str | None) -> None:
        """Ask for the scheduler and the workers, and do not wait for them."""
        assert self.host.stdin is not None
        self.size, self._environment = (workers, memory_limit), _driver_environment()
        request = [workers, memory_limit, *self._environment[:2]]
        with suppress(BrokenPipeError):  # `connect` reports that
            self.host.stdin.write(f"{json.dumps(request)}\n".encode())

    def connect(self) -> Client:
        """Wait until the cluster is up, and bring its workers in line with the driver."""
        if self.client is None:
            with collector_paused():
                from distributed import Client

                from daskmr.cluster.tls import security_in

                import_module("daskmr.dashboard.plugin")  # while a fork must wait, and not in the job

            cache_versions()  # the client will want them, and the host may not be ready yet
            reply = self._next_reply()
            self.folder = reply["folder"]
            self.client = Client(reply["address"], security=security_in(self.folder), set_as_default=False)
            atexit.register(close_all)  # again, so that it runs before Dask's own, slower, exit handlers
            self._next_reply()
        if (now := _driver_environment()) != self._environment:
            from daskmr.cluster.worker_environment import WorkerEnvironment

            removed = self._environment[2].keys() - now[2].keys()
            self.client.register_plugin(WorkerEnvironment(*now, removed))
            self._environment = now
        return self.client

    def close(self) -> None:
        """End its processes, and remove its folder."""
        if self.size is None:
            self.host.kill()
        try:
            if self.client is not None:
                from daskmr.cluster.connecting import close_client

                close_client(self.client)
        finally:
            self.host.communicate()  # the host takes the end of its input as the order to stop
            if self.host.returncode and self.size:  # it was killed, and left its workers and its folder
                with suppress(OSError, AttributeError):
                    os.killpg(self.host.pid, signal.SIGKILL)
                shutil.rmtree(self.folder, ignore_errors=True)

    def _next_reply(self) -> dict[str, Any]:
        assert self.host.stdout is not None
        reply = json.loads(self.host.stdout.readline() or '{"error": "its process ended"}')
        if "error" in reply:
            raise ClusterError(f"the embedded cluster did not start: {reply['error']}")
        return reply


def stand_by() -> None:
    """Have a host import Dask while this process does, in case a job needs the embedded cluster.

    It listens on nothing and writes nothing, and it ends by itself if no job comes.
    """
    # A worker needs none, nor does a program with a cluster of its own.
    is_needless = "distributed" in sys.modules or any(
        os.environ.get(name) for name in ("DASK_SCHEDULER", "DASK_SCHEDULER_ADDRESS")
    )
    is_child = "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process()
    is_python = sys.orig_argv and not hasattr(sys, "frozen")  # and not a program that has Python inside it
    with _lock, suppress(OSError):
        if is_python and not (is_needless or is_child or _clusters):
            _clusters.append(EmbeddedCluster())


def dismiss_standby() -> None:
    """End a host that has not been needed, so that it takes no core from a job."""
    for cluster in list(_clusters):
        if cluster.size is None:
            _close(cluster)


def is_running() -> bool:
    return any(cluster.size for cluster in _clusters)


def start_early(workers: int | None, memory_limit: int | str | None) -> EmbeddedCluster:
    """The cluster of this size, started if need be."""
    with _lock:
        for cluster in list(_clusters):
            if cluster.is_standing_by:
                break
            if cluster.size == (workers, memory_limit) and cluster.alive:
                return cluster
            if not cluster.jobs:
                _close(cluster)
        else:
            _clusters.append(cluster := EmbeddedCluster())
        cluster.start(workers, memory_limit)
        return cluster


@contextmanager
def running_cluster(workers: int | None, memory_limit: int | str | None) -> Iterator[EmbeddedCluster]:
    """The cluster, for the length of one job."""
    with _lock:
        cluster = start_early(workers, memory_limit)
        cluster.jobs += 1
    try:
        with _lock:
            cluster.connect()
        yield cluster
    except BaseException as error:
        # A task that is inside C cannot be stopped, so after Ctrl-C the sure way is to end the workers.
        # And a cluster that has failed one job is not kept for the next.
        if cluster.jobs == 1 and (isinstance(error, ClusterError) or not isinstance(error, Exception)):
            _close(cluster)
        raise
    finally:
        with _lock:
            cluster.jobs -= 1


@atexit.register
def close_all() -> None:
    """Stop the embedded cluster now, and not when the program ends. The next job starts another."""
    for cluster in list(_clusters):
        _close(cluster)


def _close(cluster: EmbeddedCluster) -> None:
    with _lock, uninterrupted():
        if cluster in _clusters:
            _clusters.remove(cluster)
            cluster.close()


def _driver_environment() -> tuple[str, list[str], dict[str, str]]:
    return os.getcwd(), [os.path.abspath(folder) for folder in sys.path], dict(os.environ)


def _disown() -> None:
    """A forked child must neither close its parent's cluster nor keep it open."""
    global _lock
    _lock = threading.RLock()
    for cluster in _clusters:
        assert cluster.host.stdin is not None
        cluster.host.stdin.close()
    _clusters.clear()


if hasattr(os, "register_at_fork"):
    # A fork waits while another thread starts a cluster, or the child would inherit that thread's locks.
    # These modules take locks before a fork which that thread needs. The handler added last runs first.
    import_module("logging")
    import_module("concurrent.futures.thread")
    os.register_at_fork(
        before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_disown
    )
