"""The dashboard on real clusters, through HTTP and in headless Chromium."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import dask.bag as db
import pytest
from distributed import Client
from prometheus_client.parser import text_string_to_metric_families
from watch.helpers import MARKUP, address, count_names, get, held, job_named, when

import daskmr as mr
from daskmr.base import context
from daskmr.base.counters import MAX_COUNTERS
from daskmr.base.dask_internals import http_prefix
from daskmr.runtime.cluster import embedded
from daskmr.watch.dashboard.job_view import JobView
from daskmr.watch.dashboard.routes import PLUGIN

AWKWARD = [MARKUP, 'a"b\\c\nd} 1', "lone \ud800", "nul \0", "__proto__", "Zoë 🏠", ""]


def samples(client, metric, job):
    families = text_string_to_metric_families(get(client, "/metrics"))
    found = (one for family in families if family.name == metric for one in family.samples)
    return [one for one in found if one.labels["job_id"] == job["id"]]


@contextmanager
def stock_cluster(folder, *scheduler_options, workers):
    """`dask scheduler` and `dask worker`, as a user starts them."""
    common = ["--scheduler-file", folder / "scheduler.json", "--host", "127.0.0.1"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0", *scheduler_options]]
    commands += [["worker", "--nthreads", "1", "--no-nanny", "--no-dashboard"]] * workers
    with ExitStack() as stack:
        for command in commands:
            process = subprocess.Popen([sys.executable, "-m", "dask", *command, *common], cwd=folder)
            stack.callback(process.wait)
            stack.callback(process.kill)
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, timeout=60)
            yield client


def test_counters_move_inside_running_tasks_and_stay_apart_between_jobs(client, tmp_path):
    with (
        held(client, tmp_path / "a", "first", 5) as first,
        held(client, tmp_path / "b", "second", 70) as second,
    ):
        for name, seen in ("first", 5), ("second", 70):
            job = when(client, name, lambda job: job["counters"])
            assert (job["state"], job["counters"]) == ("running", {"Mine": {"seen": seen}})
            assert [(phase["done"], phase["running"]) for phase in job["phases"]] == [(0, 1)]
            assert [one.value for one in samples(client, "daskmr_counter", job)] == [seen]
    for name, future, seen in ("first", first, 6), ("second", second, 71):
        job = job_named(client, name)
        assert job["state"] == "succeeded"
        assert job["counters"] == future.result().counters == {"Mine": {"seen": seen}}
    assert client.get_events("daskmr") == ()


def test_a_failed_attempt_a_slow_task_and_a_large_partition_all_show(client, tmp_path, page):
    (tmp_path / "in").mkdir()
    for name, text in ("a", "0\n" * 90), ("b", "1\n2\nflaky\n"), ("c", "slow\n1\n2\n"):
        (tmp_path / "in" / name).write_text(text)
    flaked = str(tmp_path / "flaked")

    class Skewed(mr.Job):
        reducers = 3

        def mapper(self, line):
            mr.increment("Mine", "lines")
            if line == "flaky" and not os.path.exists(flaked):
                os.mkdir(flaked)
                raise ValueError(f"only once {MARKUP}")
            if line == "slow":
                time.sleep(0.2)
                context.current().status = "having a rest"
            if line.isdigit():
                yield int(line), 1

    result = Skewed().run(mr.read_text(tmp_path / "in", split_size=1000), tmp_path / "out", client=client)
    job = job_named(client, "Skewed")
    assert job["counters"] == result.counters and result.counters["Mine"] == {"lines": 96}
    assert [(p["phase"], p["done"], p["failed_attempts"], p["records"]) for p in job["phases"]] == [
        ("map", 3, 1, 96),
        ("reduce", 3, 0, 94),
    ]
    (failure,) = job["failures"]
    assert failure["split"] == str(tmp_path / "in" / "b") and "ValueError: only once" in failure["error"]
    slow = next(task for task in job["slowest_tasks"] if task["split"] == str(tmp_path / "in" / "c"))
    assert slow["seconds"] >= 0.2 and slow["status"] == "having a rest"
    assert job["reduce_partitions"] == [{"step": "Skewed", "records": [90, 2, 2]}]
    sizes = samples(client, "daskmr_reduce_partition_records", job)
    assert {one.labels["rank"]: one.value for one in sizes} == {"min": 2, "median": 2, "max": 90}

    page.goto(address(client, f"/mapreduce#{job['id']}"))
    assert page.get_attribute(".histogram .skewed", "title") == "partition 0: 90 records"
    assert f"only once {MARKUP}" in page.inner_text("#failures") and failure["split"] in page.inner_text(
        "#failures"
    )
    assert "largest is partition 0, with 90" in page.inner_text("#partitions")
    assert "1. read_text: 3 files" in page.inner_text("#plan") and "Skewed-reduce" in page.inner_text(
        "#steps"
    )
    assert "read 96 records, 199 B" in page.inner_text("#totals")
    assert "having a rest" in page.inner_text("#slowest")
    page.click("#failures summary")
    with page.expect_response("**/jobs.json*"):
        pass
    assert "Traceback" in page.inner_text("#failures details[open]")


def test_a_job_that_fails_shows_why(client):
    with pytest.raises(mr.UserCodeError):
        mr.compute(db.from_sequence([0]).map(lambda n: 1 / n), client=client, name="doomed")
    job = job_named(client, "doomed")
    assert (job["state"], job["failed_attempts"]) == ("failed", 4)
    assert "ZeroDivisionError" in job["error"]


def test_the_page_follows_a_job_without_a_reload(client, tmp_path, page):
    count_names(client, ["earlier"], "before")
    page.goto(address(client, "/mapreduce"))
    with held(client, tmp_path / "gate", "watched", 1233):
        page.wait_for_selector("#counters td:text-is('1,233')")
        assert page.inner_text("#heading .badge") == "running"
    page.wait_for_selector("#heading .badge.succeeded")
    assert page.inner_text("#counters").split() == ["Mine", "seen", "1,234"]
    assert page.get_attribute("#phases .bar", "aria-valuenow") == "100"
    page.click(".job:has-text('before')")
    page.wait_for_selector("#counters td:text-is('earlier')")
    page.route("**/jobs.json*", lambda route: route.abort())
    page.wait_for_selector("#offline")


def test_any_text_stays_text_and_hurts_no_worker(client, page):
    workers, name = set(client.nthreads()), MARKUP + "\ud800"
    result = count_names(client, AWKWARD, name, amount=2**64 + 1)
    job = job_named(client, name)
    assert job["counters"] == result.counters == {name: dict.fromkeys(AWKWARD, 2**64 + 1)}
    exported = {one.labels["name"] for one in samples(client, "daskmr_counter", job)}
    assert exported == {text.replace("\ud800", "\\ud800") for text in AWKWARD}

    page.goto(address(client, f"/mapreduce#{job['id']}"))
    assert page.inner_text("#heading h1").startswith(MARKUP)
    assert {MARKUP, "__proto__", f"{2**64 + 1:,}"} <= set(page.locator("#counters td").all_inner_texts())
    assert page.locator("#mapreduce img").count() == 0

    step = mr.map_reduce(db.from_sequence([("a", 1)]), None, name=name)
    assert mr.compute(step, client=client).value == [("a", 1)]
    assert job_named(client, name)["phases"][0]["step"] == name
    assert set(client.nthreads()) == workers


def test_ten_thousand_counters_work_and_too_many_are_refused(client, page):
    result = count_names(client, [f"name {n}" for n in range(10_000)], "many")
    job = job_named(client, "many")
    assert job["counters"] == result.counters and len(result.counters["many"]) == 10_000
    assert get(client, "/metrics").count('group="many"') == 10_000
    page.goto(address(client, f"/mapreduce#{job['id']}"))
    page.wait_for_selector("#counters-note:has-text('9,500 more')")
    page.fill("#filter", "name 9999")
    assert page.locator("#counters td").all_inner_texts() == ["name 9999", "1"]

    with pytest.raises(mr.JobError, match="at most 20,000 counters"):
        count_names(client, [str(n) for n in range(MAX_COUNTERS + 1)], "too many")
    assert "at most 20,000 counters" in job_named(client, "too many")["error"]


@pytest.mark.parametrize("method", ["__init__", "receive", "accept", "end"])
def test_a_fault_in_the_view_never_fails_a_job(client, monkeypatch, method):
    calls = []
    # The fixture's scheduler runs in this process.
    monkeypatch.setattr(JobView, method, lambda *_: calls.append(method) or 1 / 0)
    assert count_names(client, ["a", "a"], "faulty").counters == {"faulty": {"a": 2}}
    assert calls


def test_a_fault_in_our_metrics_leaves_dasks_own(client, monkeypatch):
    count_names(client, ["a"], "unexported")
    monkeypatch.setattr("daskmr.watch.dashboard.metrics._samples", lambda job: 1 / 0)
    text = get(client, "/metrics")
    assert "dask_scheduler_workers" in text and "unexported" not in text


def test_the_page_comes_back_after_its_plugin_is_unregistered(client):
    count_names(client, ["a"], "unplugged")
    client.unregister_scheduler_plugin(PLUGIN)
    assert json.loads(get(client, "/mapreduce/jobs.json")) == {"format": 1, "jobs": []}
    assert "unplugged" not in get(client, "/metrics")
    count_names(client, ["a"], "back")
    assert len(samples(client, "daskmr_counter", job_named(client, "back"))) == 1
    assert get(client, "/status").count(">MapReduce<") == 1


def test_a_stock_scheduler_gets_the_page_and_shows_a_lost_worker_and_a_lost_driver(tmp_path):
    with stock_cluster(tmp_path, workers=2) as client:
        assert "MapReduce" not in get(client, "/status")
        pids = client.run(os.getpid)
        with held(client, tmp_path / "gate", "survivor", 5) as future:
            (task,) = when(client, "survivor", lambda job: job["counters"])["running_tasks"]
            os.kill(pids[task["worker"]], signal.SIGKILL)
            job = when(client, "survivor", lambda job: job["failures"] and job["counters"]["Mine"]["seen"])
            assert job["counters"] == {"Mine": {"seen": 5}}
            assert [failure["worker"] for failure in job["failures"]] == [task["worker"]]
        assert job_named(client, "survivor")["counters"] == future.result().counters == {"Mine": {"seen": 6}}
        assert '<a href="mapreduce">MapReduce</a>' in get(client, "/status")

        job = "mr.compute(db.from_sequence([60]).map(time.sleep), scheduler='scheduler.json', name='orphan')"
        program = f"import time, dask.bag as db, daskmr as mr; {job}"
        with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as driver:
            try:
                when(client, "orphan", lambda job: job["running_tasks"])
            finally:
                driver.kill()
        assert when(client, "orphan", lambda job: job["state"] != "running")["state"] == "killed"


def test_preload_gives_the_page_before_any_job_also_under_a_prefix(tmp_path, page):
    options = ["--preload", "daskmr.dashboard", "--dashboard-prefix", "dask"]
    with stock_cluster(tmp_path, *options, workers=0) as client:
        assert '<a href="mapreduce">MapReduce</a>' in get(client, "/dask/status")
        page.goto(address(client, "/dask/mapreduce/"))
        page.wait_for_selector("#empty")
        assert not page.is_visible("#offline")


def test_a_suspended_scheduler_is_noticed_and_no_job_is_said_to_run(tmp_path, page):
    with stock_cluster(tmp_path, workers=1) as client, held(client, tmp_path / "gate", "paused", 5):
        pid = client.run_on_scheduler(os.getpid)
        when(client, "paused", lambda job: job["running_tasks"])
        page.goto(address(client, "/mapreduce"))
        page.wait_for_selector("#heading .badge.running")
        os.kill(pid, signal.SIGSTOP)
        try:
            page.wait_for_selector("#offline", timeout=10_000)
            assert page.locator(".badge").all_inner_texts() == ["unknown", "unknown"]
            assert not page.is_visible("#running") and "running" not in page.inner_text("#jobs-panel")
        finally:
            os.kill(pid, signal.SIGCONT)
        page.wait_for_selector("#heading .badge.running")
        assert not page.is_visible("#offline")


def test_the_embedded_cluster_has_the_page_and_dasks_panels_but_loads_bokeh_late(page):
    def Tally(word, ones):
        yield word, sum(ones)

    try:
        with embedded.running_cluster(1, "1GB") as cluster:
            pairs = db.from_sequence([("a", 1), ("a", 1)])
            mr.compute(mr.map_reduce(pairs, None, Tally), workers=1, memory_limit="1GB")
            assert not cluster.client.run_on_scheduler(lambda: "bokeh" in __import__("sys").modules)
            prefix = cluster.client.run_on_scheduler(lambda dask_scheduler: http_prefix(dask_scheduler))
            page.goto(address(cluster.client, f"{prefix}status"))
            page.wait_for_function(
                """() => [...(window.Bokeh?.documents[0]?.all_models ?? [])].some(
                    (model) => model.data?.worker_thread && [...model.data.name].includes("Tally-reduce"))"""
            )
            page.click(".navbar >> text=MapReduce")
            assert page.inner_text("#heading h1") == "Tally"
            assert page.inner_text(".navbar .active") == "MapReduce"
    finally:
        embedded.close_all()
