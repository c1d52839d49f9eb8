"""Starting `multiprocessing`'s fork server as a fork of this process, and not as a new Python.

It then has Dask imported already, which takes a fifth off the start-up of every command.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from itertools import pairwise
from multiprocessing import forkserver, resource_tracker, util
from typing import Any


def start(preload: list[str]) -> None:
    """Call this before any thread is started. The server goes on to import `preload`."""
    multiprocessing.set_forkserver_preload(preload)
    resource_tracker.ensure_running()  # this one must be a new Python
    launcher: Any = util
    spawn, launcher.spawnv_passfds = launcher.spawnv_passfds, _fork
    try:
        forkserver.ensure_running()
    finally:
        launcher.spawnv_passfds = spawn


def _fork(python: str, arguments: Sequence[str], kept: Sequence[int]) -> int:
    """Stands in for running `python -c COMMAND ARGUMENTS...` with only the `kept` files open."""
    if pid := os.fork():
        return pid
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for low, high in pairwise([2, *sorted(kept), max(kept) + 64]):
            os.closerange(low + 1, high)
        command, *sys.argv[1:] = arguments[arguments.index("-c") + 1 :]
        exec(command, {})
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
