"""The live view of one job, built from its tasks' reports and the scheduler's verdicts. No Dask in here.

A task may have several attempts at once, and a dead one may report last. So each attempt's counts are held
apart, the totals include one attempt a task, and only `accept` makes an attempt's counts permanent.
"""

from __future__ import annotations

import heapq
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any

from daskmr import counters
from daskmr.context import Counts
from daskmr.dashboard.messages import Ending, Outline, Report, State, TaskOutline
from daskmr.dashboard.phases import Phase

#: How many of the latest failed attempts, and of the slowest and the running tasks, are listed.
KEPT_FAILURES = 50
LISTED_TASKS = 10
#: How many counters go under a progress bar.
SHOWN_COUNTERS = 8


@dataclass(eq=False)
class _Attempt:
    worker: str
    started: float
    split: str | None
    status: str | None = None
    counts: Counts = field(default_factory=dict)
    #: By the worker's clock, once the attempt is over.
    seconds: float | None = None

    def built_in(self, name: str) -> int:
        return self.counts.get((counters.FRAMEWORK, name), 0)


@dataclass(eq=False)
class _Task:
    outline: TaskOutline
    phases: list[Phase]
    #: By worker, oldest first.
    attempts: dict[str, _Attempt] = field(default_factory=dict)
    #: The attempt whose counts are in the totals for now.
    shown: _Attempt | None = None
    #: Whether its counts are in the totals for good. They stay there if it has to run again.
    counted: bool = False
    done: bool = False


class JobView:
    """A running job."""

    def __init__(self, outline: Outline) -> None:
        self.id, self.name = outline.id, outline.name
        self.state: State = "running"
        self._error: str | None = None
        self._started = time.time()
        self._phases = [Phase(step, kind) for step, kind in outline.phases]
        maps = {phase.step: phase for phase in self._phases if phase.kind == "map"}
        self._tasks = [_Task(task, [self._phases[index] for index in task.phases]) for task in outline.tasks]
        for phase in (phase for task in self._tasks for phase in task.phases):
            phase.tasks += 1
        for phase in self._phases:
            if phase.kind == "reduce":
                phase.maps, phase.partitions = maps.get(phase.step), [None] * phase.tasks
        self._active: dict[_Task, None] = {}
        self._counts: Counts = {}
        self._exact: dict[str, dict[str, int]] | None = None
        self._failed_attempts = 0
        self._failures: deque[dict[str, Any]] = deque(maxlen=KEPT_FAILURES)
        self._slowest: list[dict[str, Any]] = []

    def receive(self, report: Report) -> None:
        task = self._tasks[report.task]
        if report.event == "started" and not task.done:
            self._start(task, report.worker)
        if (attempt := task.attempts.get(report.worker)) is None:
            return
        attempt.split, attempt.status = attempt.split or report.split, report.status
        changed = {(group, name): value for group, name, value in report.counts}
        if attempt is task.shown:
            self._add(task, {key: value - attempt.counts.get(key, 0) for key, value in changed.items()})
        attempt.counts.update(changed)
        if report.event in ("finished", "failed"):
            attempt.seconds = report.seconds
        if report.event == "failed":
            self._fail(task, attempt, report.error or "")

    def begin(self, number: int) -> None:
        """The scheduler gave a task to a worker, perhaps again because its result was lost."""
        task = self._tasks[number]
        for phase in task.phases:
            phase.started, phase.ended = phase.started or time.time(), None
            phase.done -= task.done
        task.done = False

    def accept(self, number: int, worker: str) -> None:
        """The scheduler took a task's result from this worker."""
        task, now = self._tasks[number], time.time()
        if task.done:
            return
        attempt = task.attempts.get(worker)
        self._show(task, attempt)
        if attempt and not task.counted:
            self._slowest = _longest([*self._slowest, _row(task, attempt, now)])
        task.shown, task.counted, task.done = None, True, True
        task.attempts.clear()
        self._active.pop(task, None)
        for phase in task.phases:
            phase.done += 1
            if phase.done == phase.tasks:
                phase.ended = now

    def lose_worker(self, worker: str) -> None:
        for task in list(self._active):
            if attempt := task.attempts.get(worker):
                self._fail(task, attempt, "The worker died or left while it ran this task.")

    def end(self, ending: Ending) -> dict[str, Any]:
        """The job's last snapshot."""
        self.state, self._exact, self._error = ending.state, ending.counters, ending.error
        last = self.snapshot()
        last["running_tasks"] = []
        for phase in last["phases"]:
            phase.update(running=0, seconds_left=None)
        return last

    def summary(self) -> dict[str, Any]:
        """The part of the snapshot whose size does not depend on the number of counters or tasks."""
        now = time.time()
        fractions: defaultdict[Phase, list[float]] = defaultdict(list)
        for task in self._active:
            size, read = task.outline.input_bytes, _newest(task).built_in(counters.BYTES_READ)
            for phase in task.phases:
                fractions[phase].append(min(read / size, 1) if size else 0)
        phases = [phase.snapshot(now, fractions[phase]) for phase in self._phases]
        return {
            "id": self.id,
            "name": self.name,
            "state": self.state,
            "started": round(self._started, 3),
            "seconds": round(now - self._started, 3),
            "progress": round(sum(phase["progress"] for phase in phases) / len(phases), 4) if phases else 1,
            "failed_attempts": self._failed_attempts,
            "error": self._error,
            "phases": phases,
        }

    def snapshot(self) -> dict[str, Any]:
        """All that is known, as `jobs.json` gives it."""
        now = time.time()
        running = _longest([_row(task, _newest(task), now) for task in self._active])
        return {
            **self.summary(),
            "counters": counters.by_group(self._counts) if self._exact is None else self._exact,
            "failures": list(self._failures),
            "running_tasks": running,
            "slowest_tasks": _longest([*self._slowest, *running]),
            "reduce_partitions": [
                {"step": phase.step, "records": list(phase.partitions)}
                for phase in self._phases
                if phase.partitions
            ],
        }

    def progress(self) -> dict[str, Any]:
        """What a progress bar shows: the summary, with the first few of the user's own counters."""
        own = (pair for pair in self._counts.items() if pair[0][0] != counters.FRAMEWORK)
        return {**self.summary(), "counters": counters.by_group(dict(islice(own, SHOWN_COUNTERS)))}

    def _start(self, task: _Task, worker: str) -> None:
        task.attempts.pop(worker, None)
        task.attempts[worker] = _Attempt(worker, time.time(), task.outline.split)
        self._active[task] = None
        self._show(task, task.attempts[worker])

    def _fail(self, task: _Task, attempt: _Attempt, error: str) -> None:
        self._failures.append({**_row(task, attempt, time.time()), "running": False, "error": error})
        self._failed_attempts += 1
        for phase in task.phases:
            phase.failed += 1
        del task.attempts[attempt.worker]
        self._show(task, _newest(task) if task.attempts else None)
        if not task.attempts:
            del self._active[task]

    def _show(self, task: _Task, attempt: _Attempt | None) -> None:
        """Make the totals include this attempt of the task, and no other."""
        if task.counted or attempt is task.shown:
            return
        if task.shown:
            self._add(task, {key: -value for key, value in task.shown.counts.items()})
        if attempt:
            self._add(task, attempt.counts)
        task.shown = attempt

    def _add(self, task: _Task, amounts: Counts) -> None:
        totals = self._counts
        for key, amount in amounts.items():
            if key in totals or len(totals) < counters.MAX_COUNTERS:  # past that, the job is about to fail
                totals[key] = totals.get(key, 0) + amount
            for phase in task.phases if key[0] == counters.FRAMEWORK else ():
                phase.counts[key[1]] += amount
                if phase.partitions and key[1] == counters.REDUCE_INPUT:
                    index = task.outline.partition or 0
                    phase.partitions[index] = (phase.partitions[index] or 0) + amount


def _newest(task: _Task) -> _Attempt:
    return next(reversed(task.attempts.values()))


def _row(task: _Task, attempt: _Attempt, now: float) -> dict[str, Any]:
    reducing = task.outline.partition is not None
    return {
        "task": task.outline.name,
        "worker": attempt.worker,
        "split": attempt.split,
        "status": attempt.status,
        "running": attempt.seconds is None,
        "seconds": round(now - attempt.started, 3) if attempt.seconds is None else attempt.seconds,
        "records": attempt.built_in(counters.REDUCE_INPUT if reducing else counters.MAP_INPUT),
    }


def _longest(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return heapq.nlargest(LISTED_TASKS, rows, key=itemgetter("seconds"))
