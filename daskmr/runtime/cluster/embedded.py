"""The embedded cluster, as the driver sees it.

It lives in a process of its own (`host.py`), so a script needs no `__main__` guard, and it ends when the
driver does, however that happens. It is kept between jobs, so only a program's first job waits for it.
This module imports little: a command starts the cluster first and imports Dask meanwhile.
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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskmr.base.collector import collector_paused
from daskmr.base.dask_internals import cache_versions
from daskmr.base.errors import ClusterError
from daskmr.base.signals import uninterrupted
from daskmr.io.storage.janitor import detached
from daskmr.runtime.cluster.driver_state import DriverState, interpreter_options

if TYPE_CHECKING:
    from distributed import Client
    from psutil import Process

# The import path goes in as arguments. As PYTHONPATH it would reach every program that a task starts.
_START_HOST = (
    "import sys; sys.path[:] = sys.argv[1:]; import daskmr.runtime.cluster.host as host; host.main()"
)

_lock = threading.RLock()
_clusters: list[EmbeddedCluster] = []


class EmbeddedCluster:
    """A scheduler and one-thread workers on loopback. Until `start`, it is a process that imports Dask."""

    def __init__(self, *, for_command: bool) -> None:
        #: Its number of workers and their memory limit, as they were asked for.
        self.size: tuple[int | None, int | str | None] | None = None
        self.jobs = 0
        self.client: Client | None = None
        #: The process that holds it, once that has answered.
        self.host: Process | None = None
        #: A folder that only this user can read, and that goes when the cluster does.
        self.folder = ""
        self._state = DriverState.now()
        command = [sys.executable, *interpreter_options(), "-c", _START_HOST, *self._state.import_path]
        # A user's program may wait for all its children, and the host would never end.
        self._is_detached = os.name == "posix" and not for_command
        self._process = subprocess.Popen(
            detached(command) if self._is_detached else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=self._state.starting_environment(),
            start_new_session=True,  # Ctrl-C is the driver's to handle
        )

    @property
    def alive(self) -> bool:
        if self.host is None or self.client is None:
            return True  # or `connect` will say why not
        import psutil

        with suppress(psutil.NoSuchProcess):
            is_there = self.host.is_running() and self.host.status() != psutil.STATUS_ZOMBIE
            return is_there and self.client.status == "running"
        return False

    @property
    def is_standing_by(self) -> bool:
        """Whether it can be started. Its libraries have read the environment, so that must be unchanged."""
        return self.size is None and self._state.environment == DriverState.now().environment

    def start(self, workers: int | None, memory_limit: int | str | None) -> None:
        """Ask for the scheduler and the workers, and do not wait for them."""
        assert self._process.stdin is not None
        self.size, self._state = (workers, memory_limit), DriverState.now()
        # Elsewhere the system's own libraries start threads, and do not survive a fork.
        start_method = "fork" if sys.platform == "linux" else "spawn"
        request = [workers, memory_limit, start_method, self._state]
        with suppress(BrokenPipeError):  # `connect` reports that
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())

    def connect(self) -> Client:
        """Wait until the cluster is up, and bring its workers in line with the driver."""
        if self.client is None:
            with uninterrupted(), collector_paused():  # half an import would break the program's next job
                from distributed import Client
                from psutil import Process

                from daskmr.runtime.cluster.tls import security_in

                import_module("daskmr.watch.dashboard.plugin")  # while a fork must wait, and not in the job

            cache_versions()  # the client will want them, and the host may not be ready yet
            reply = self._next_reply()
            with uninterrupted():  # half a client cannot be closed, and would hang the exit
                self.host, self.folder = Process(reply["pid"]), reply["folder"]
                if self._is_detached:
                    self._process.wait()
                security = security_in(self.folder)
                self.client = Client(reply["address"], security=security, set_as_default=False)
                atexit.register(close_all)  # again, so that it runs before Dask's own, slower, exit handlers
            self._next_reply()
        if (now := DriverState.now()) != self._state:
            from daskmr.runtime.cluster.following import FollowDriver

            self.client.register_plugin(FollowDriver(now))
            self._state = now
        return self.client

    def close(self) -> None:
        """End its processes, and remove its folder."""
        try:
            if self.client is None:
                self._signal_all(signal.SIGTERM)  # the host would first finish its imports
            else:
                from daskmr.runtime.cluster.connecting import close_client

                close_client(self.client)
        finally:
            self._process.communicate()  # the host takes the end of its input as the order to stop
            if os.path.exists(self.folder):  # it was killed, and left its workers and its folder
                self._signal_all(getattr(signal, "SIGKILL", signal.SIGTERM))
                shutil.rmtree(self.folder, ignore_errors=True)

    def _signal_all(self, number: int) -> None:
        with suppress(OSError, AttributeError):  # Windows has no process groups
            os.killpg(self._process.pid, number)

    def _next_reply(self) -> dict[str, Any]:
        assert self._process.stdout is not None
        reply = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in reply:
            raise ClusterError(f"the embedded cluster did not start: {reply['error']}")
        return reply


def start_for_command(workers: int | None, memory_limit: int | str | None) -> None:
    """Have a host import Dask while a command does. With no size given, it waits to be needed."""
    is_needless = "distributed" in sys.modules or any(
        os.environ.get(name) for name in ("DASK_SCHEDULER", "DASK_SCHEDULER_ADDRESS")
    )
    with _lock, uninterrupted():
        if not _clusters and (workers or memory_limit or not is_needless):
            _clusters.append(cluster := EmbeddedCluster(for_command=True))
            if workers or memory_limit:
                cluster.start(workers, memory_limit)


def dismiss_standby() -> None:
    """End a host that has not been needed, so that it takes no core from a job."""
    for cluster in list(_clusters):
        if cluster.size is None:
            _close(cluster)


def is_running() -> bool:
    return any(cluster.size for cluster in _clusters)


def _started(workers: int | None, memory_limit: int | str | None) -> EmbeddedCluster:
    """The cluster of this size, started if need be."""
    for cluster in list(_clusters):
        if cluster.is_standing_by:
            break
        if cluster.size == (workers, memory_limit) and cluster.alive:
            return cluster
        if not cluster.jobs:
            _close(cluster)
    else:
        _clusters.append(cluster := EmbeddedCluster(for_command=False))
    cluster.start(workers, memory_limit)
    return cluster


@contextmanager
def running_cluster(workers: int | None, memory_limit: int | str | None) -> Iterator[EmbeddedCluster]:
    """The cluster, for the length of one job."""
    cluster = None
    try:
        with _lock:
            with uninterrupted():
                cluster = _started(workers, memory_limit)
                cluster.jobs += 1
            cluster.connect()
        yield cluster
    except BaseException as error:
        # A task that is inside C cannot be stopped, so after Ctrl-C the sure way is to end the workers.
        # And a cluster that has failed one job is not kept for the next.
        is_spoilt = isinstance(error, ClusterError) or not isinstance(error, Exception)
        if cluster and cluster.jobs == 1 and is_spoilt:
            _close(cluster)
        raise
    finally:
        with _lock:
            if cluster:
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


def _disown() -> None:
    """A forked child must neither close its parent's cluster nor keep it open."""
    global _lock
    _lock = threading.RLock()
    for cluster in _clusters:
        assert cluster._process.stdin is not None
        cluster._process.stdin.close()
    _clusters.clear()


if hasattr(os, "register_at_fork"):
    # A fork waits while another thread starts a cluster, or the child would inherit that thread's locks.
    # These modules take locks before a fork which that thread needs. The handler added last runs first.
    import_module("logging")
    import_module("concurrent.futures.thread")
    os.register_at_fork(
        before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_disown
    )
