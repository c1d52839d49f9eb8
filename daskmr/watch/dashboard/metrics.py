"""Jobs on Dask's Prometheus `/metrics`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING
from weakref import WeakSet

from daskmr.watch.dashboard.messages import Snapshot, harmless
from daskmr.watch.dashboard.routes import tracker_of

if TYPE_CHECKING:
    from distributed import Scheduler
    from prometheus_client import Metric

# All are gauges: a counter of ours falls when an attempt fails, and `increment` takes negative amounts.
_HELP = {
    "job_state": "1 for the state that the job is in: running, succeeded, failed or killed",
    "job_seconds": "How long the job has run",
    "job_failed_attempts": "Attempts at the job's tasks that failed",
    "counter": "A built-in or custom counter",
    "phase_progress": "How far a phase of a step has come, from 0 to 1",
    "phase_tasks": "A phase's tasks, by state",
    "phase_seconds_left": "An estimate of the time that a running phase has left",
    "phase_records_per_second": "The rate at which a phase takes records",
    "phase_bytes_per_second": "The rate at which a phase reads input",
    "slowest_task_seconds": "How long the job's slowest task has taken",
    "reduce_partition_records": "The smallest, median and largest of a step's reduce partitions",
}
_LARGEST = 10**308

Sample = tuple[str, dict[str, str], float]

_schedulers: WeakSet[Scheduler] = WeakSet()


def export(scheduler: Scheduler) -> None:
    """Prometheus has one registry for a process, so one collector serves all its open schedulers."""
    _schedulers.add(scheduler)
    if "prometheus_client" in sys.modules:  # or nothing serves /metrics yet
        with harmless():
            _register()


@cache
def _register() -> None:
    from prometheus_client import REGISTRY

    REGISTRY.register(_Collector())


class _Collector:
    def collect(self) -> list[Metric]:
        with harmless():  # a collector that raises takes all of /metrics with it
            return _families()
        return []


def _families() -> list[Metric]:
    from prometheus_client import Metric

    series: defaultdict[str, dict[tuple[tuple[str, str], ...], float]] = defaultdict(dict)
    open_schedulers = [scheduler for scheduler in _schedulers if scheduler.status.name == "running"]
    for job in (job for tracker in map(tracker_of, open_schedulers) if tracker for job in tracker.jobs()):
        for name, labels, value in _samples(job):
            # Prometheus keeps the label `job` for itself.
            labels = {"job_id": job["id"], "job_name": job["name"], **labels}
            pairs = tuple((label, _valid_unicode(text)) for label, text in labels.items())
            series[name][pairs] = max(min(value, _LARGEST), -_LARGEST)
    families = []
    for name, samples in series.items():
        families.append(family := Metric(f"daskmr_{name}", _HELP[name], "gauge"))
        for pairs, value in samples.items():
            family.add_sample(family.name, dict(pairs), value)
    return families


def _samples(job: Snapshot) -> Iterator[Sample]:
    yield "job_state", {"state": job["state"]}, 1
    yield "job_seconds", {}, job["seconds"]
    yield "job_failed_attempts", {}, job["failed_attempts"]
    for group, names in job["counters"].items():
        for name, value in names.items():
            yield "counter", {"group": group, "name": name}, value
    for phase in job["phases"]:
        labels = {"step": phase["step"], "phase": phase["phase"]}
        waiting = phase["tasks"] - phase["done"] - phase["running"]
        for state, tasks in ("waiting", waiting), ("running", phase["running"]), ("done", phase["done"]):
            yield "phase_tasks", {**labels, "state": state}, tasks
        for name in ("progress", "seconds_left", "records_per_second", "bytes_per_second"):
            if phase[name] is not None:
                yield f"phase_{name}", labels, phase[name]
    for task in job["slowest_tasks"][:1]:
        yield "slowest_task_seconds", {}, task["seconds"]
    for step in job["reduce_partitions"]:
        sizes = sorted(size for size in step["records"] if size is not None) or [0]
        for rank, size in ("min", sizes[0]), ("median", sizes[(len(sizes) - 1) // 2]), ("max", sizes[-1]):
            yield "reduce_partition_records", {"step": step["step"], "rank": rank}, size


def _valid_unicode(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
