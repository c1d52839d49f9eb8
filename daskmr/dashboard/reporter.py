"""The worker's end: telling the live view what running tasks have counted so far.

`increment` pays nothing for this. One thread looks at the running tasks' counters twice a second.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from daskmr.context import Counts, TaskContext
from daskmr.dashboard.messages import TOPIC, Report, encode, harmless, shortened
from daskmr.errors import JobError, summarize

_INTERVAL_SECONDS = 0.5
# With thousands of busy counters, reports come less often, to keep within this share of a core.
# The scheduler spends about twice as much again on them.
_CPU_SHARE = 0.004
_MAX_STATUS_LENGTH = 300

#: Where reports go, for each job that this process is running on one of Dask's local schedulers.
local_listeners: dict[str, Callable[[Report], None]] = {}
LOCAL_WORKER = "local"

_running: set[_Attempt] = set()


@contextmanager
def reporting(job_id: str, number: int, task: TaskContext, worker: Any) -> Iterator[None]:
    """Report on a task while the block runs. `worker` is a distributed worker, or None."""
    if worker is not None:
        attempt = _Attempt(job_id, number, task, worker.address, lambda news: _log(worker, news))
    elif listener := local_listeners.get(job_id):
        attempt = _Attempt(job_id, number, task, LOCAL_WORKER, listener)
    else:
        yield
        return
    with harmless():
        _start_thread()
    attempt.report("started")
    try:
        _running.add(attempt)
        yield
    except BaseException as error:
        attempt.report("failed", shortened(error if isinstance(error, JobError) else summarize(error)))
        raise
    else:
        # This goes ahead of Dask's own word that the task is done, on the same connection.
        attempt.report("finished")
    finally:
        _running.discard(attempt)


def _log(worker: Any, report: Report) -> None:
    worker.log_event(TOPIC, encode(report))


class _Attempt:
    def __init__(
        self, job_id: str, number: int, task: TaskContext, worker: str, send: Callable[[Report], None]
    ) -> None:
        self._identity = job_id, number, worker
        self._task, self._send = task, send
        self._started = time.perf_counter()
        self._sent: Counts = {}
        self._over = False
        self._lock = threading.Lock()  # so that no periodic report comes after the last one

    def report(self, event: Any, error: str | None = None) -> None:
        with self._lock, harmless():
            if self._over:
                return
            self._over = event in ("finished", "failed")
            task, sent = self._task, self._sent
            counts = task.counts.copy()  # in one step, while the task goes on counting
            changed = [(*key, value) for key, value in counts.items() if sent.get(key) != value]
            seconds = round(time.perf_counter() - self._started, 4)
            split, status = _text(task.split), _text(task.status)
            self._send(Report(*self._identity, event, seconds, changed, split, status, error))
            self._sent = counts


def _text(text: str | None) -> str | None:
    return None if text is None else shortened(text, _MAX_STATUS_LENGTH)


@cache
def _start_thread() -> None:
    threading.Thread(target=_report_forever, name="daskmr-reporter", daemon=True).start()


def _report_forever() -> None:
    spent = 0.0
    while True:
        time.sleep(max(_INTERVAL_SECONDS, spent / _CPU_SHARE))
        before = time.thread_time()
        for attempt in _running.copy():
            attempt.report("running")
        spent = time.thread_time() - before
