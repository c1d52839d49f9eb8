"""Finding out why a worker died, and what it was doing. Dask itself says only that it has gone.

An embedded worker leaves files in the cluster's folder. On other clusters its nanny's log has the signal.
"""

from __future__ import annotations

import asyncio
import faulthandler
import os
import re
import signal
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dask.utils import format_bytes
from distributed import SchedulerPlugin, WorkerPlugin

from daskmr.base import dask_internals
from daskmr.base.errors import PACKAGE_FOLDER

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Scheduler, Worker

#: The scheduler sees a worker's connection close a moment before its parent learns why.
_WAIT_SECONDS = 2
_MOST_FRAMES = 20
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS")


class Crash(NamedTuple):
    """What is known of a worker's death."""

    #: The end of a sentence about the worker, such as "crashed with SIGSEGV (Segmentation fault)".
    cause: str | None = None
    #: `str(key)` of the last task that it began.
    task: str | None = None
    #: The Python calls that led to a fault, innermost last.
    traceback: str | None = None


def describe_exit(status: int) -> str:
    """
    >>> describe_exit(3)
    'exited with status 3'
    >>> describe_exit(-signal.SIGTERM)
    'was killed by SIGTERM'
    """
    if status >= 0:
        return f"exited with status {status}"
    name = next((one.name for one in signal.Signals if one == -status), f"signal {-status}")
    if name in _FAULTS:
        return f"crashed with {name} ({signal.strsignal(-status)})"
    hint = ", which is also how the system ends a process when memory runs out" if name == "SIGKILL" else ""
    return f"was killed by {name}{hint}"


def describe_memory_kill(limit: int) -> str:
    return f"was stopped for using nearly all of its memory limit, {format_bytes(limit)}"


def record_cause(folder: str, pid: int, cause: str) -> None:
    with suppress(OSError):  # a full disk must not keep the worker from being replaced
        Path(folder, f"{pid}.draft").write_text(cause)
        Path(folder, f"{pid}.draft").replace(Path(folder, f"{pid}.cause"))


class CrashRecorder(WorkerPlugin):
    """Keeps an embedded worker's current task in one file, and has Python write any fault to another."""

    name = "daskmr-crash-recorder"

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def setup(self, worker: Worker) -> None:
        stem = Path(self._folder, str(os.getpid()))
        self._task = stem.with_suffix(".task").open("wb", buffering=0)
        faulthandler.enable(stem.with_suffix(".fault").open("wb"), all_threads=False)

    def teardown(self, worker: Worker) -> None:
        self._task.close()

    def transition(self, key: Key, start: str, finish: str, **_: object) -> None:
        if finish == "executing":
            self._task.seek(0)
            self._task.write(f"{key}\0".encode(errors="replace"))


class CrashFolder(SchedulerPlugin):
    """Tells `investigate` where the embedded cluster's workers leave their files."""

    name = "daskmr-crash-folder"

    def __init__(self, folder: str) -> None:
        self.folder = folder


async def investigate(pid: int, nanny: str | None, memory_limit: int, dask_scheduler: Scheduler) -> Crash:
    """Runs on the scheduler, for a worker that has just died."""
    embedded = dask_scheduler.plugins.get(CrashFolder.name)
    with suppress(Exception):  # the job's error is then only less exact
        async with asyncio.timeout(_WAIT_SECONDS):
            while True:
                if isinstance(embedded, CrashFolder):
                    crash = _from_files(Path(embedded.folder, str(pid)))
                elif nanny:
                    crash = _from_log(
                        await dask_internals.nanny_log(dask_scheduler, nanny), pid, memory_limit
                    )
                else:
                    break
                if crash:
                    return crash
                await asyncio.sleep(0.05)
    return Crash()


def _from_files(stem: Path) -> Crash | None:
    if not stem.with_suffix(".cause").exists():
        return None
    cause, task, fault = (
        stem.with_suffix(suffix).read_text("utf-8", "replace") for suffix in (".cause", ".task", ".fault")
    )
    frames = [line for line in fault.splitlines() if line.startswith("  File ")]
    ours = f'"{PACKAGE_FOLDER}{os.sep}'
    shown = list(takewhile(lambda frame: ours not in frame, frames)) or frames
    lines = ["Traceback (most recent call last):", *reversed(shown[:_MOST_FRAMES])]
    return Crash(cause, task.partition("\0")[0] or None, "\n".join(lines) if frames else None)


def _from_log(log: str, pid: int, memory_limit: int) -> Crash | None:
    if re.search(rf"\(pid={pid}\) exceeded \d+% memory", log):
        return Crash(describe_memory_kill(memory_limit))
    if found := re.search(rf"process {pid} (was killed by signal|exited with status) (\d+)", log):
        return Crash(describe_exit(int(found[2]) * (-1 if "signal" in found[1] else 1)))
    return None
