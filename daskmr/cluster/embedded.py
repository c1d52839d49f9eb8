"""The embedded cluster, as the driver sees it.

It lives in a process of its own (`host.py`), so a script needs no `__main__` guard, and it ends when the
driver does, however that happens. It is kept between jobs, so only a program's first job waits for it.
This module imports little: the command line starts the cluster first and imports Dask meanwhile.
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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from daskmr.errors import ClusterError
from daskmr.signals import uninterrupted

# The import path goes in as arguments. As PYTHONPATH it would reach every program that a task starts.
_START_HOST = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "import json, daskmr.cluster.host as host; host.main(json.loads(sys.argv[1]))"
)

_lock = threading.RLock()
_clusters: list[EmbeddedCluster] = []


class EmbeddedCluster:
    """A scheduler and one-thread workers on loopback. Starting it does not wait for it."""

    def __init__(self, workers: int | None, memory_limit: int | str | None, preload: Sequence[str]) -> None:
        self.size = workers, memory_limit
        self.jobs = 0
        self.client: Any = None
        #: A folder that only this user can read, and that goes when the cluster does.
        self.folder = ""
        self._surroundings = _surroundings()
        request = {"workers": workers, "memory_limit": memory_limit, "preload": list(preload)}
        self._host = subprocess.Popen(
            [sys.executable, "-c", _START_HOST, json.dumps(request), *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is the driver's to handle
        )

    @property
    def alive(self) -> bool:
        return self._host.poll() is None and (self.client is None or self.client.status == "running")

    def connect(self) -> None:
        """Wait until the cluster is up, and bring its workers in line with the driver."""
        from distributed import Client, Security

        if self.client is None:
            assert self._host.stdout is not None
            reply = json.loads(self._host.stdout.readline() or '{"error": "its process ended"}')
            if "error" in reply:
                raise ClusterError(f"the embedded cluster did not start: {reply['error']}")
            self.folder = reply["folder"]
            self.client = Client(
                reply["address"], security=Security(**reply["security"]), set_as_default=False
            )
            atexit.register(close_all)  # again, so that it runs before Dask's own, slower, exit handlers
        if (now := _surroundings()) != self._surroundings:
            from daskmr.cluster.worker_environment import Surroundings

            self.client.register_plugin(
                Surroundings(*now, removed=self._surroundings[2].keys() - now[2].keys())
            )
            self._surroundings = now

    def close(self) -> None:
        """End its processes, and remove its folder."""
        try:
            if self.client is not None:
                from daskmr.cluster.connecting import close_client

                close_client(self.client)
        finally:
            self._host.communicate()  # the host takes the end of its input as the order to stop
            if self._host.returncode:  # it was killed, and left its workers and its folder
                with suppress(OSError, AttributeError):
                    os.killpg(self._host.pid, signal.SIGKILL)
                shutil.rmtree(self.folder, ignore_errors=True)


def start_early(
    workers: int | None, memory_limit: int | str | None, preload: Sequence[str] = ()
) -> EmbeddedCluster:
    """The cluster of this size, started if need be. Its workers import `preload` once, before they fork."""
    with _lock:
        for cluster in list(_clusters):
            if cluster.size == (workers, memory_limit) and cluster.alive:
                return cluster
            if not cluster.jobs:
                _close(cluster)
        _clusters.append(EmbeddedCluster(workers, memory_limit, preload))
        return _clusters[-1]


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


def _surroundings() -> tuple[str, list[str], dict[str, str]]:
    return os.getcwd(), list(sys.path), dict(os.environ)


def _disown() -> None:
    """A forked child must neither close its parent's cluster nor keep it open."""
    for cluster in _clusters:
        assert cluster._host.stdin is not None
        cluster._host.stdin.close()
    _clusters.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
