"""The live view's arithmetic, with no cluster: attempts that overlap, die and come back."""

import random
from collections import Counter
from types import SimpleNamespace

import dask.bag as db
import pytest
from support import planned

import daskmr as mr
from daskmr.base import counters
from daskmr.runtime.outline import outline_of
from daskmr.watch.dashboard import plugin
from daskmr.watch.dashboard.job_view import KEPT_FAILURES, JobView
from daskmr.watch.dashboard.messages import Ending, Outline, Report, TaskOutline


def outline(tasks=1, job_id="job", input_bytes=0):
    maps = [TaskOutline((job_id, n), f"map {n}", [0], None, f"file-{n}", input_bytes) for n in range(tasks)]
    return Outline(job_id, "Job", [("Step", "map")], maps)


def tell(view, task, worker, event, group="G", **counts):
    changed = [(group, name, value) for name, value in counts.items()]
    failure = {"message": "it broke"} if event == "failed" else None
    view.receive(Report(view.id, task, worker, event, 1.0, changed, failure=failure))


def test_a_dead_attempt_that_reports_last_is_not_counted():
    view = JobView(outline())
    tell(view, 0, "stalled", "started", n=1)
    tell(view, 0, "healthy", "started")
    tell(view, 0, "healthy", "finished", n=10)
    tell(view, 0, "stalled", "running", n=3)
    view.accept(0, "healthy")
    tell(view, 0, "stalled", "finished", n=7)
    assert view.snapshot()["counters"] == {"G": {"n": 10}}


def test_a_task_that_runs_again_is_undone_but_counted_once():
    view = JobView(outline())
    for worker in ("lost", "other"):
        view.begin(0)
        assert view.summary()["phases"][0]["done"] == 0
        tell(view, 0, worker, "started")
        tell(view, 0, worker, "finished", n=10)
        view.accept(0, worker)
        assert view.snapshot()["counters"] == {"G": {"n": 10}}
        assert view.summary()["progress"] == 1


@pytest.mark.parametrize("seed", range(20))
def test_totals_are_those_of_the_accepted_attempts_in_any_order_of_events(seed):
    rng, view = random.Random(seed), JobView(outline(8))
    attempts, accepted = {}, {}
    while len(accepted) < 8:
        task, worker = rng.randrange(8), rng.choice("abc")
        counts, luck = attempts.get((task, worker)), rng.random()
        if counts is None:
            attempts[task, worker] = Counter()
            tell(view, task, worker, "started")
        elif luck < 0.7:
            counts[name := rng.choice("xyz")] += rng.randrange(-2, 10)
            tell(view, task, worker, "running", **{name: counts[name]})
        elif luck < 0.8:
            del attempts[task, worker]
            tell(view, task, worker, "failed")
        elif luck < 0.85:
            attempts = {key: value for key, value in attempts.items() if key[1] != worker}
            view.lose_worker(worker)
        else:
            tell(view, task, worker, "finished")
            view.accept(task, worker)
            accepted.setdefault(task, attempts.pop((task, worker)))
    shown = view.snapshot()["counters"]["G"]
    assert [shown.get(name, 0) for name in "xyz"] == [
        sum(counts[name] for counts in accepted.values()) for name in "xyz"
    ]


def test_a_bar_moves_inside_a_task_and_gives_the_time_left(monkeypatch):
    clock = SimpleNamespace(time=lambda: 100.0)
    monkeypatch.setattr("daskmr.watch.dashboard.job_view.time", clock)
    view = JobView(outline(2, input_bytes=1000))
    view.begin(0)
    tell(view, 0, "a", "started", counters.FRAMEWORK, **{counters.BYTES_READ: 500})
    clock.time = lambda: 110.0
    (phase,) = view.summary()["phases"]
    assert phase["progress"] == pytest.approx(0.25, abs=0.02)
    assert phase["seconds_left"] == pytest.approx(30, abs=3)
    assert phase["bytes_per_second"] == 50


def test_failures_and_live_counters_are_bounded():
    view = JobView(outline())
    for attempt in range(KEPT_FAILURES + 10):
        tell(view, 0, "a", "started", **{f"{attempt}-{n}": 1 for n in range(400)})
        tell(view, 0, "a", "failed")
    job = view.snapshot()
    assert (len(job["failures"]), job["failed_attempts"]) == (KEPT_FAILURES, KEPT_FAILURES + 10)
    assert len(job["counters"]["G"]) == counters.MAX_COUNTERS


def test_history_is_bounded_in_jobs_and_in_counters_and_keeps_running_jobs():
    tracker = plugin.JobTracker(scheduler=None)
    tracker.begin_job(outline(job_id="long"), "client")

    def finish(job_id, names):
        tracker.begin_job(outline(job_id=job_id), "client")
        tracker.end_job(Ending(job_id, "succeeded", {"G": dict.fromkeys(map(str, range(names)), 1)}))

    for number in range(60):
        finish(str(number), 1)
    assert [job["id"] for job in tracker.jobs()] == ["long", *map(str, range(59, 9, -1))]
    for name in "abcd":
        finish(name, 20_000)
    assert [job["id"] for job in tracker.jobs()] == ["long", "d", "c", "b"]


def test_each_step_has_its_own_phases_even_under_one_name():
    pairs = db.from_sequence([("a", 1), ("b", 2)], npartitions=2)
    for reducers in (3, 4):
        pairs = mr.map_reduce(pairs, None, reducers=reducers, name="Round")
    phases = JobView(outline_of(planned(pairs), "job", "Job")).summary()["phases"]
    assert [(phase["step"], phase["phase"], phase["tasks"]) for phase in phases] == [
        ("Round", "map", 2),
        ("Round", "reduce", 3),
        ("Round (2)", "map", 3),
        ("Round (2)", "reduce", 4),
    ]
