"""How often a task is tried. The scheduler imports this module, so it imports little."""

from __future__ import annotations

import pickle
from contextlib import suppress
from typing import Any

#: Hadoop gives a task four attempts.
RETRIES = 3
_SCHEDULER_SECONDS = 5


def forgo_retries(worker: Any, key: Any) -> None:
    """Make this attempt the last. Dask retries every error alike, so its scheduler must be told."""
    from distributed.utils import sync

    request = {"function": pickle.dumps(_clear_retries), "args": pickle.dumps((key,))}
    with suppress(Exception):  # at worst the task is tried again
        sync(worker.loop, worker.scheduler.run_function, callback_timeout=_SCHEDULER_SECONDS, **request)


def _clear_retries(key: Any, dask_scheduler: Any) -> None:
    if task := dask_scheduler.tasks.get(key):
        task.retries = 0
