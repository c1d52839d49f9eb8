"""Clusters of the stock `dask scheduler` and `dask worker` commands, on loopback."""

import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import psutil
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
# With -P, a node cannot import what happens to be in its folder.
DASK = [sys.executable, "-P", "-m", "dask"]
DASKMR = [sys.executable, "-m", "daskmr"]


def until(condition, seconds=60):
    """Wait for something that is bound to happen, and return it."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def run_program(folder, text, *options):
    """Run a script with a temporary folder of its own. It must leave that and standard error empty."""
    (folder / "tmp").mkdir()
    (folder / "program.py").write_text(textwrap.dedent(text))
    environment = {**os.environ, "TMPDIR": str(folder / "tmp")}
    done = subprocess.run(
        [sys.executable, *options, "program.py"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert (done.returncode, done.stderr, os.listdir(folder / "tmp")) == (0, "", []), done.stderr
    return done.stdout


class Cluster:
    """A scheduler. Each worker is one process with one thread, which nothing restarts."""

    def __init__(self, folder, *options, environment=None, security=None):
        self.folder, self.file = folder, folder / "scheduler.json"
        self._environment = {**os.environ, **(environment or {})}
        self._processes = []
        self.workers = []
        self.scheduler = self._start([*DASK, "scheduler", "--port", "0", *self._common(), *options])
        self._security, self._client = security, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._client is not None:
            with suppress(OSError):
                self._client.close(timeout=2)
        for process in self._processes:
            process.kill()
            process.wait()

    @property
    def address(self):
        def written():
            with suppress(OSError, ValueError):
                return json.loads(self.file.read_text())["address"]

        return until(written)

    @property
    def client(self):
        if self._client is None:
            self._client = Client(self.address, set_as_default=False, security=self._security)
        return self._client

    def start_worker(self, *options, inside=(), environment=None):
        command = [*inside, *DASK, "worker", "--no-nanny", "--nthreads", "1", *self._common(), *options]
        self.workers.append(self._start(command, environment))
        return self.workers[-1]

    def joined(self):
        """The address of each worker, by process number, once the scheduler knows all that are alive."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        until(lambda: len(self.client.nthreads()) == len(self.workers))
        return {pid: address for address, pid in self.client.run(os.getpid).items()}

    def scale(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        for worker in self.workers[count:]:
            self.kill(worker.pid)
        del self.workers[count:]
        while len(self.workers) < count:
            self.start_worker()
        self.joined()
        return self

    def kill(self, pid):
        (worker,) = (worker for worker in self.workers if worker.pid == pid)
        worker.kill()
        worker.wait()

    def _common(self):
        return [*LOOPBACK, "--scheduler-file", str(self.file)]

    def _start(self, command, environment=None):
        environment = {
            **self._environment,
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            **(environment or {}),
        }
        with open(self.folder / f"node-{len(self._processes)}.log", "wb") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        self._processes.append(process)
        return process


def can_unshare():
    """Whether this user may give a process a network and mounts of its own."""
    with suppress(OSError):
        trial = ["unshare", "--net", "--mount", "sh", "-c", "ip link set lo up && mount -t tmpfs none /mnt"]
        return subprocess.run(trial, capture_output=True).returncode == 0
    return False


def with_own_disk(folder, size="64m"):
    """The start of a command that sees an empty disk of its own in place of a folder."""
    script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(folder)]
