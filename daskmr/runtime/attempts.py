"""One attempt at a task, in another process than the driver's.

All that Dask unpickles of a task is names and bytes. A module that a worker cannot import would otherwise
kill that worker, then the next, and the driver would never learn why.
"""

from __future__ import annotations

import gc
import pickle
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from daskmr.base.dask_internals import current_worker, forgo_retries, is_cancelled
from daskmr.base.errors import ClusterError, InputError, JobError, TooLargeError
from daskmr.base.shipping.bundle import Bundle
from daskmr.base.shipping.records import Sealed
from daskmr.io.storage.files import UnreadableError
from daskmr.io.storage.worker_files import LostFileError, WorkerFolder
from daskmr.runtime.cluster.node_checks import NodeCheckError, cannot_import, require_access, require_release
from daskmr.runtime.cluster.stopping import Stopped, run_stoppably
from daskmr.runtime.on_workers import WithFiles, announced, report_lost_input, without_files
from daskmr.runtime.task import Counted, Settings, run_shipped

_KEPT_JOBS = 4
_LARGE_CODE_BYTES = 2**20


class JobContext(NamedTuple):
    """What all tasks of a job need."""

    settings: Settings
    bundle: Bundle
    #: Pickled `Needs`, for a worker that may have joined since the cluster was checked.
    needs: bytes | None
    #: Stands in for the settings' scratch folder, if each worker uses its own disk.
    folder: WorkerFolder | None


_contexts: dict[str, JobContext] = {}
_lock = threading.Lock()


def run_attempt(
    release: dict[str, str], identity: str, context: bytes, work: bytes, *inputs: Any
) -> Sealed[Counted] | WithFiles:
    """Run a task, if this worker passes its checks. `release` stays first in every release of daskmr."""
    worker = current_worker()
    name = f"worker {worker.address} on {socket.gethostname()}" if worker else "a worker process"
    try:
        require_release(release)
        settings, bundle, needs, folder = _unpacked(identity, context)
        if needs is not None:
            require_access(needs)
    except NodeCheckError as error:
        raise ClusterError(f"{name} {error}") from None
    if worker is None:
        return run_shipped(settings, bundle, work, *inputs)
    from distributed import Reschedule

    key = worker.get_current_task()
    try:
        settings = replace(settings, scratch=folder.here()) if folder else settings
        arguments = settings, bundle, work, *map(without_files, inputs)
        result = run_stoppably(lambda: is_cancelled(worker, key), run_shipped, *arguments)
        may_have_files = folder or any(isinstance(one, WithFiles) for one in inputs)
        return announced(worker, result) if may_have_files else result
    except Stopped:
        raise Reschedule from None  # should the task be wanted after all, this was no failure of its own
    except LostFileError as error:
        if is_cancelled(worker, key) or report_lost_input(worker, key, error):
            raise Reschedule from None
        raise
    except JobError as error:
        if isinstance(error, TooLargeError):
            traceback.clear_frames(error.__traceback__)  # or they would hold it, and keep the worker paused
        if isinstance(error, InputError | TooLargeError) and not isinstance(error, UnreadableError):
            with suppress(Exception):  # at worst the task is tried again
                forgo_retries(worker)  # bad input would be as bad the next time
        elif needs is not None and worker.address not in str(error):
            error.add_note(f"The last attempt ran on {name}.")
        raise


def _unpacked(identity: str, context: bytes) -> JobContext:
    with _lock:
        try:
            _contexts[identity] = _contexts.pop(identity) if identity in _contexts else pickle.loads(context)
        except ImportError as error:
            raise NodeCheckError(cannot_import(error)) from None
        if len(_contexts) > _KEPT_JOBS:
            was_large = len(_contexts.pop(next(iter(_contexts))).bundle.data) > _LARGE_CODE_BYTES
            if was_large:
                gc.collect()  # a job's functions and their globals refer to each other
        return _contexts[identity]
