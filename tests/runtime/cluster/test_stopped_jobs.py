"""Faults that end a job: a clear error, no `_SUCCESS`, any earlier output intact, and nothing left behind."""

import os
import signal
import subprocess

import dask.bag as db
import psutil
import pytest
from runtime.cluster import gated
from runtime.cluster.stock import DASKMR, Cluster, can_unshare, is_running, until

import daskmr as mr


def contents(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def text_in(folder):
    assert (folder / "_SUCCESS").exists() and not (folder / "_temporary").exists()
    return b"".join(part.read_bytes() for part in sorted(folder.glob("part-*")))


@pytest.fixture
def earlier(tmp_path):
    """Puts an earlier job's output in `out`, and gives a test of whether it is intact."""
    mr.write_text(db.from_sequence(["old", "news"]), tmp_path / "out", scheduler="sync")
    before = contents(tmp_path / "out")
    return lambda: contents(tmp_path / "out") == before


@pytest.fixture
def held_job(start, books, gate):
    """Starts a job that writes `out`, and waits until it is at its gate. Gives it and its processes."""

    def run(phase, *options):
        command = ["run", gated.__file__, books.folder, "-o", "out", *options]
        job = start(*command, environment=gate.environment(phase))
        until(lambda: job.poll() is not None or gate.is_held())
        assert job.poll() is None, job.stderr.read()
        return job, psutil.Process(job.pid).children(recursive=True)

    return run


def assert_nothing_is_left(processes, tmp_path):
    until(lambda: not any(map(is_running, processes)))
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize(
    ("number", "phase", "where", "message"),
    [
        (signal.SIGINT, "write", ["--workers=2"], "interrupted"),
        (signal.SIGTERM, "map", ["--workers=2"], "stopped by SIGTERM"),
        (signal.SIGHUP, "write", ["--scheduler=sync"], "stopped by SIGHUP"),
        (signal.SIGTERM, "reduce", ["--scheduler=threads"], "stopped by SIGTERM"),
    ],
)
def test_a_signal_ends_a_job_cleanly(held_job, earlier, tmp_path, number, phase, where, message):
    job, processes = held_job(phase, "--overwrite", "--scratch=scratch", *where)
    job.send_signal(number)
    assert job.communicate()[1].splitlines()[-1] == f"daskmr: {message}"
    assert job.returncode == 128 + number and earlier()
    assert_nothing_is_left(processes, tmp_path)
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_cluster_stops_the_tasks_of_a_driver_that_has_gone(
    cluster, held_job, gate, books, tmp_path, number
):
    job, _ = held_job("write", "--scheduler", cluster.file)
    job.send_signal(number)
    job.wait()
    until(gate.left)
    assert not (tmp_path / "out" / ("_SUCCESS" if number == signal.SIGKILL else "")).exists()
    books.count(gated.Gated(), tmp_path / "out", client=cluster.client)
    assert text_in(tmp_path / "out") == books.expected and len(cluster.joined()) == 2


def test_after_kill_9_of_the_driver_the_same_command_runs_again(held_job, start, books, tmp_path):
    job, processes = held_job("write")
    job.kill()
    job.wait()
    assert_nothing_is_left(processes, tmp_path)
    assert os.listdir(tmp_path / "out") == ["_temporary"]
    again = start(*job.args[len(DASKMR) :])
    assert again.wait() == 0, again.stderr.read()
    assert text_in(tmp_path / "out") == books.expected


def test_a_second_job_at_one_output_is_refused_and_the_first_goes_on(held_job, start, gate, books, tmp_path):
    first, processes = held_job("reduce", "--workers=1")
    second = start("wordcount", books.folder, "-o", "out", "--overwrite", "--scheduler=threads")
    assert f"another job (process {first.pid} on " in second.communicate()[1] and second.returncode == 6
    gate.open()
    assert first.wait() == 0 and text_in(tmp_path / "out") == books.expected
    assert_nothing_is_left(processes, tmp_path)


def test_the_embedded_scheduler_is_killed(held_job, earlier, tmp_path):
    job, processes = held_job("write", "--overwrite")
    (host,) = psutil.Process(job.pid).children()
    host.kill()
    message = job.communicate()[1]
    assert "daskmr: lost the connection to the scheduler at tls://127.0.0.1" in message
    assert "Traceback" not in message and job.returncode == 5 and earlier()
    assert_nothing_is_left(processes, tmp_path)


def test_a_stock_scheduler_is_killed(held_job, earlier, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("doomed")) as cluster:
        cluster.start_worker()
        job, _ = held_job("write", "--overwrite", "--scheduler", cluster.file)
        cluster.scheduler.kill()
        message = job.communicate()[1]
        assert f"daskmr: lost the connection to the scheduler at {cluster.address}" in message
        assert "Traceback" not in message and job.returncode == 5 and earlier()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if (
        not can_unshare()
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k", "none", disk]).returncode
    ):
        pytest.skip("this user cannot mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("full", ["output", "scratch", "output, from the start"])
def test_a_disk_is_full(cluster, books, small_disk, tmp_path, full):
    out, scratch = (tmp_path, small_disk) if full == "scratch" else (small_disk, tmp_path)
    mr.write_text(db.from_sequence(["old"]), out / "out", scheduler="sync")
    if full == "output, from the start":
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(2**18))
    before = contents(tmp_path)
    with pytest.raises(mr.OutputError, match=rf"{small_disk}.*: No space left on device"):
        books.count(gated.Gated(), out / "out", overwrite=True, scratch=scratch, client=cluster.client)
    assert contents(tmp_path) == before
