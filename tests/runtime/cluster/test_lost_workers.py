"""Faults that a job survives, with the bytes and counters of a clean run."""

import gzip
import os
import signal
import time
from pathlib import Path

import dask
import dask.bag as db
import psutil
import pytest
from distributed import Client, LocalCluster
from runtime.cluster.gated import Gated
from runtime.cluster.stock import until

import daskmr as mr
from daskmr.runtime import executors
from daskmr.runtime.cluster import waiting


def assert_clean(books, result, out):
    assert sorted(os.listdir(out)) == ["_SUCCESS", "_report.json", *(f"part-0000{n}" for n in range(4))]
    assert [Path(path).read_bytes() for path in result.paths] == books.parts
    assert result.counters == books.counters


@pytest.mark.parametrize("phase", ["map", "reduce", "write"])
def test_a_worker_is_killed(cluster, books, gate, background, tmp_path, phase):
    out = tmp_path / "out"
    job = background(books.count, gate.job(phase), out, client=cluster.client)
    held = gate.held()
    if phase == "write":
        files = [Path(file.path) for file in psutil.Process(held).open_files()]
        assert any(file.stat().st_size for file in files if file.is_relative_to(out))
    cluster.kill(held)
    assert_clean(books, job.result(), out)


def test_a_worker_is_stopped_and_resumes_after_success(
    cluster, books, gate, background, tmp_path, monkeypatch, capsys
):
    def set_worker_ttl(seconds, dask_scheduler):
        dask_scheduler.worker_ttl = seconds
        dask_scheduler.loop.add_callback(dask_scheduler.check_worker_ttl)

    monkeypatch.setattr(waiting, "SILENCE_SECONDS", 3)
    out = tmp_path / "out"
    job = background(books.count, gate.job("write"), out, client=cluster.client)
    held = gate.held()
    address = cluster.joined()[held]
    os.kill(held, signal.SIGSTOP)
    try:
        until(lambda: f"worker {address} has been silent" in capsys.readouterr().err)
        while address in cluster.client.nthreads():
            cluster.client.run_on_scheduler(set_worker_ttl, 3)
            time.sleep(0.2)
        cluster.client.run_on_scheduler(set_worker_ttl, 300)
        result = job.result()
        gate.open()
    finally:
        os.kill(held, signal.SIGCONT)
    until(gate.left)
    (resumed,) = (worker for worker in cluster.workers if worker.pid == held)
    resumed.wait()  # it finds that the scheduler has dropped it, and ends
    assert_clean(books, result, out)


def test_tasks_that_fail_once_are_tried_again(cluster, books, tmp_path):
    class Flaky(Gated):
        def gate(self, phase, record, step=1):
            self.records += step
            if self.records == record and not (tmp_path / phase).exists():
                (tmp_path / phase).touch()
                raise ConnectionError("the database is busy")

    assert_clean(books, books.count(Flaky(), tmp_path / "out", client=cluster.client), tmp_path / "out")
    assert all((tmp_path / phase).exists() for phase in ("map", "reduce", "write"))


def test_every_worker_leaves_and_others_join(cluster, books, gate, background, tmp_path, capsys):
    job = background(books.count, gate.job("reduce"), tmp_path / "out", client=cluster.client)
    gate.held()
    first, second = cluster.workers
    first.terminate()
    cluster.kill(second.pid)
    gate.open()
    first.wait()
    cluster.scale(2)
    assert_clean(books, job.result(), tmp_path / "out")


def test_a_task_gets_four_attempts(cluster, tmp_path):
    def fail(number):
        with open(tmp_path / "attempts", "a") as file:
            file.write("x")
        raise ValueError("never")

    with pytest.raises(mr.UserCodeError, match=r"(?s)never.*ran on worker tcp://127.0.0.1"):
        mr.compute(db.from_sequence([1]).map(fail), client=cluster.client)
    assert (tmp_path / "attempts").read_text() == "xxxx"


def test_damaged_input_is_read_once(cluster, tmp_path):
    class Noted(mr.Job):
        def setup(self):
            with open(tmp_path / "attempts", "a") as file:
                file.write("x")

        def mapper(self, line):
            yield line, 1

    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"a line\n" * 1000)[:-20])
    with pytest.raises(mr.InputError, match=r"cut\.gz: the file is cut short"):
        Noted().run(tmp_path / "cut.gz", tmp_path / "out", client=cluster.client)
    assert (tmp_path / "attempts").read_text() == "x"


def test_input_that_could_not_be_had_is_tried_again(cluster, tmp_path):
    class Remounting(mr.Job):
        def setup(self):
            if (tmp_path / "away").exists():
                (tmp_path / "away").rename(tmp_path / "in.txt")
            else:
                (tmp_path / "in.txt").rename(tmp_path / "away")

        def mapper(self, line):
            yield line

    (tmp_path / "in.txt").write_text("a\n")
    job = Remounting()
    job.reducers = 0
    assert mr.compute(job(mr.read_text(tmp_path / "in.txt")), client=cluster.client).value == ["a"]


@pytest.mark.parametrize("where", ["cluster", "threads"])
def test_a_failed_jobs_other_tasks_stop(cluster, tmp_path, where):
    def work(endless):
        if not endless:
            while not (tmp_path / "began").exists():
                time.sleep(0.01)
            raise ValueError("bad record")
        try:
            (tmp_path / "began").touch()
            while not (tmp_path / "give up").exists():
                time.sleep(0.01)
        finally:
            (tmp_path / "stopped").touch()

    scheduler = cluster.client if where == "cluster" else "threads"
    try:
        with pytest.raises(mr.UserCodeError, match="bad record"):
            mr.compute(db.from_sequence([True, False], npartitions=2).map(work), scheduler=scheduler)
        until((tmp_path / "stopped").exists)
    finally:
        (tmp_path / "give up").touch()
    assert mr.compute(db.range(100, npartitions=8).sum(), scheduler=scheduler).value == 4950


def test_a_task_that_kills_its_workers_is_named(cluster, tmp_path):
    def allow_failures(number, dask_scheduler):
        dask_scheduler.allowed_failures = number

    def crash(record):
        os.kill(os.getpid(), signal.SIGKILL)

    cluster.client.run_on_scheduler(allow_failures, 0)
    try:
        with pytest.raises(
            mr.ClusterError, match=r"workers died 1 times while running task .*crash.*\n.*gave no reason"
        ):
            mr.write_text(db.from_sequence([1]).map(crash), tmp_path / "out", client=cluster.client)
    finally:
        cluster.client.run_on_scheduler(allow_failures, 3)
    until(lambda: any(worker.poll() for worker in cluster.workers))
    assert not (tmp_path / "out").exists()


def test_a_graph_that_is_sent_in_pieces_survives_a_kill(cluster, books, gate, background, monkeypatch):
    monkeypatch.setattr(executors, "_MANY_INPUTS", 1)
    lines = mr.read_text(books.folder, split_size="130kB")
    counts = gate.job("reduce")(lines)
    job = background(mr.compute, (mr.sort(counts), counts.count(), lines.count()), client=cluster.client)
    cluster.kill(gate.held())
    pairs, words, total = job.result().value
    assert "".join(f"{word}\t{count}\n" for word, count in pairs).encode() == books.expected
    assert job.result().counters["Test"] == {"words": words, "lines": total} == books.counters["Test"]


def test_a_nanny_says_which_signal_killed_its_worker():
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, **where) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(mr.ClusterError, match=r"crashed with SIGSEGV \(Segmentation fault\)"),
    ):
        mr.compute(db.from_sequence([signal.SIGSEGV]).map(signal.raise_signal), client=client)
