"""The scheduler's end: one view for each running job, and the last snapshots of recent ones."""

from __future__ import annotations

import json
from collections import deque
from typing import Any, NamedTuple

from distributed import SchedulerPlugin

from daskmr import dask_internals
from daskmr.dashboard import metrics
from daskmr.dashboard.job_view import JobView
from daskmr.dashboard.messages import TOPIC, Ending, Outline, Report, encode, harmless
from daskmr.dashboard.routes import PAGE, PLUGIN, ROUTES, TITLE

KEPT_JOBS = 50
#: The most counters and reduce partitions that finished jobs hold between them. The newest is always kept.
KEPT_VALUES = 60_000

_DETAILS = ("counters", "failures", "running_tasks", "slowest_tasks", "reduce_partitions")


class _Running(NamedTuple):
    view: JobView
    client: str
    keys: list[Any]


class JobTracker(SchedulerPlugin):
    """Dask catches and logs whatever a plugin's hooks raise."""

    name = PLUGIN

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._running: dict[str, _Running] = {}
        self._tasks: dict[Any, tuple[JobView, int]] = {}
        self._finished: deque[dict[str, Any]] = deque(maxlen=KEPT_JOBS)

    def jobs(self, only: str | None = None) -> list[dict[str, Any]]:
        """Running jobs and then finished ones, newest first. With `only`, the others come without details.

        If no job has that id, the first one stands in.
        """
        views = [job.view for job in reversed(self._running.values())]
        ids = [*(view.id for view in views), *(job["id"] for job in self._finished)]
        detailed = ids if only is None else [only] if only in ids else ids[:1]
        return [
            *(view.snapshot() if view.id in detailed else view.summary() for view in views),
            *(job if job["id"] in detailed else _summary(job) for job in self._finished),
        ]

    def begin_job(self, outline: Outline, client: str) -> None:
        view, keys = JobView(outline), [task.key for task in outline.tasks]
        self._running[view.id] = _Running(view, client, keys)
        self._tasks.update({key: (view, number) for number, key in enumerate(keys)})

    def end_job(self, ending: Ending) -> None:
        if (job := self._running.pop(ending.job_id, None)) is None:
            return
        for key in job.keys:
            self._tasks.pop(key, None)
        self._finished.appendleft(job.view.end(ending))
        while len(self._finished) > 1 and sum(map(_values_in, self._finished)) > KEPT_VALUES:
            self._finished.pop()

    # What drivers call.

    def handle_progress(self, job_id: str) -> bytes:
        job = self._running.get(job_id)
        return encode(job and job.view.progress())

    def handle_end(self, ending: bytes) -> None:
        with harmless():
            self.end_job(Ending(*json.loads(ending)))

    # What Dask calls.

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == TOPIC:
            report = Report(*json.loads(msg))
            if job := self._running.get(report.job_id):
                job.view.receive(report)
            dask_internals.forget_events(self._scheduler, TOPIC)

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish in ("processing", "memory") and key in self._tasks:
            view, number = self._tasks[key]
            if finish == "processing":
                view.begin(number)
            else:
                view.accept(number, kwargs.get("worker", ""))

    def remove_worker(self, scheduler: Any, worker: str, **kwargs: Any) -> None:
        for job in self._running.values():
            job.view.lose_worker(worker)

    def remove_client(self, scheduler: Any, client: str) -> None:
        for job in [job for job in self._running.values() if job.client == client]:
            self.end_job(Ending(job.view.id, "killed", error="The program that started the job has gone."))


def install(scheduler: Any) -> JobTracker:
    """The scheduler's tracker. The first call adds it, with its page, link and metrics."""
    if PLUGIN not in scheduler.plugins:
        tracker = JobTracker(scheduler)
        scheduler.add_plugin(tracker)
        scheduler.handlers.update(daskmr_progress=tracker.handle_progress, daskmr_end=tracker.handle_end)
        with harmless():
            dask_internals.add_page(scheduler, PAGE, TITLE, ROUTES)
        with harmless():
            metrics.export(scheduler)
    return scheduler.plugins[PLUGIN]


def begin_job(outline: bytes, client: str, dask_scheduler: Any) -> str | None:
    """Runs on the scheduler, for a driver. Returns the page's path."""
    install(dask_scheduler).begin_job(Outline.from_json(json.loads(outline)), client)
    with harmless():
        return dask_internals.http_prefix(dask_scheduler) + PAGE
    return None


def _summary(job: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in job.items() if name not in _DETAILS}


def _values_in(job: dict[str, Any]) -> int:
    partitions = (step["records"] for step in job["reduce_partitions"])
    return sum(map(len, job["counters"].values())) + sum(map(len, partitions))
