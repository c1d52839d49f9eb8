"""Children that fail, stall, flood or stop reading, and what becomes of them when a job ends."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import dask
import psutil
import pytest
from support import FRAMEWORK, write

from daskmr.hadoop.child import ChildRules, Command, piped
from daskmr.io.formats.text.blocks import TextBlock

#: More than the pipes and queues hold.
MUCH = (b"key\t" + b"v" * 95 + b"\n") * 120_000
TIMEOUT = "mapreduce.task.timeout"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def sleeper(folder):
    """Shell commands that leave a grandchild asleep, and its process id in a file."""
    return f"sleep 170 & echo $! >> {folder}/pids; wait"


def sleepers(folder):
    return list(map(int, (folder / "pids").read_text().split())) if (folder / "pids").exists() else []


def all_ended(folder):
    def ended(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    assert sleepers(folder)
    return eventually(lambda: all(map(ended, sleepers(folder))))


@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_a_failure_shows_the_command_and_its_last_lines(streaming, role):
    command = "sh -c 'seq 100000 >&2; printf \"\\033[2Jlast words\" >&2; exit 3'"
    run = streaming("-mapper", "cat", f"-{role}", command, data=MUCH, status=1)
    assert f"{role} 0 exited with status 3\n  command: {command}" in run.stderr
    assert "    100000\n    '\\x1b[2Jlast words'" in run.stderr and len(run.stderr) < 2000
    assert ("in.txt" in run.stderr) == (role != "reducer")
    assert not run.folder.exists()


def test_a_signal_is_named(streaming):
    assert "killed by signal 9" in streaming("-mapper", "sh -c 'kill -9 $$'", status=1).stderr


def test_a_non_zero_exit_can_be_allowed(streaming):
    allowed = {"stream.non.zero.exit.is.failure": "false"}
    assert streaming("-mapper", "grep absent", data=b"a\n", properties=allowed).parts == [b""]


@pytest.mark.parametrize(
    "before",
    ["", "cat > /dev/null;", "exec <&- >&- 2>&-;", "yes >&2 &"],
    ids=["unread", "read", "closed", "flood"],
)
def test_a_stalled_child_is_ended_with_all_that_it_started(streaming, tmp_path, before):
    mapper = f"sh -c '{sleeper(tmp_path).replace('wait', before + ' wait')}'"
    run = streaming("-mapper", mapper, data=MUCH, properties={TIMEOUT: 500}, status=1)
    assert "was stopped after 0.5 s" in run.stderr and mapper in run.stderr
    assert all_ended(tmp_path)


@pytest.mark.parametrize("sign", ["echo reporter:status:alive >&2", "read line", "echo line"])
def test_reading_writing_or_reporting_puts_off_the_timeout(streaming, sign):
    mapper = f"sh -c 'for i in $(seq 15); do {sign}; sleep 0.1; done; echo done'"
    assert streaming("-mapper", mapper, data=b"a\n" * 20, properties={TIMEOUT: 1200}).output.startswith(
        b"done"
    )


def test_a_child_that_waits_for_us_is_not_stalled(tmp_path):
    def slowly():
        time.sleep(1)
        yield TextBlock(MUCH)

    output = piped(
        "cat", Command(["cat"]), slowly(), str(tmp_path), os.environ, ChildRules(timeout_seconds=0.7)
    )
    first = next(output)
    time.sleep(1)
    assert b"".join(block.data for block in [first, *output]) == MUCH


def test_a_child_that_writes_everything_before_it_reads_does_not_block(streaming):
    mapper = "sh -c 'yes 0123456789abcdefghi | head -c 12000000; yes | head -c 30000000 >&2; wc -c'"
    run = streaming("-mapper", mapper, "-reducer", "NONE", data=MUCH)
    assert run.output.endswith(b"\n%d\t\n" % len(MUCH))
    assert run.stderr.count("mapper 0: y\n") == 25


def test_a_child_that_stops_reading_fails_unless_little_is_left_or_it_may(streaming):
    job = "-mapper", "cat", "-reducer", "head -1"
    assert streaming(*job, data=MUCH[:100_000]).output == MUCH[:100]
    run = streaming(*job, data=MUCH, status=1)
    assert "reducer 0 stopped reading" in run.stderr and "head -1" in run.stderr
    run = streaming(*job, data=MUCH, properties={"stream.minRecWrittenToEnableSkip_": 0})
    assert (run.output, run.counters[FRAMEWORK]["Reduce input records"]) == (MUCH[:100], 120_000)


def test_an_endless_line_is_refused(streaming, monkeypatch):
    monkeypatch.setattr("daskmr.hadoop.child.MAX_LINE_BYTES", 2**21)
    assert "a line of more than 2.00 MiB" in streaming("-mapper", "cat /dev/zero", status=1).stderr


def test_what_a_successful_child_leaves_running_is_ended(streaming, tmp_path):
    streaming("-mapper", f"sh -c 'sleep 170 > /dev/null & echo $! > {tmp_path}/pids'")
    assert all_ended(tmp_path)


def test_reporter_lines(streaming, tmp_path):
    good = ["g,n,2", " g,n,-1 \r", "g, n,+5", "g,zero,0", "é,\xff,1"]
    bad = ["g,n", "g,n,1,2", "g,n,1.5", "g,n, 1", f"g,n,{2**63}"]
    lines = "".join(f"say:counter:{said}\n" for said in good * 1000 + bad)
    write(tmp_path / "said", f"reporter:counter:g,n,100\n{lines}say:counter:g,unended,1")
    run = streaming(
        "-mapper",
        "sh -c 'cat said >&2'",
        "-file",
        "said",
        properties={"stream.stderr.reporter.prefix": "say:"},
    )
    assert run.counters["g"] == {"n": 1000, " n": 5000, "zero": 0, "unended": 1}
    assert run.counters["é"] == {"ÿ": 1000}
    assert run.stderr.count("ignored") == len(bad)


def test_a_retried_task_counts_once_and_files_reach_other_processes(streaming, tmp_path, client):
    script = f"echo reporter:counter:g,n,1 >&2; cat; ! mkdir {tmp_path}/tried"
    write(tmp_path / "src/flaky", script + "\n#" * 100_000)
    run = streaming(
        "-files", "src/flaky", "-mapper", "flaky", data=b"a\tb\n", scheduler=client.scheduler.address
    )
    assert (run.output, run.counters["g"]) == (b"a\tb\n", {"n": 1})


def test_counters_and_status_are_live_on_the_dashboard(streaming, tmp_path, client):
    def shown():
        with (
            suppress(HTTPError),
            urlopen(client.dashboard_link.replace("/status", "/mapreduce/jobs.json")) as page,
        ):
            jobs = json.dumps([job for job in json.load(page)["jobs"] if job["name"] == "watched"])
            return "half way there" in jobs and "424242" in jobs

    def watch():
        try:
            return eventually(shown)
        finally:
            (tmp_path / "gate").touch()

    said = "echo reporter:counter:g,n,424242; echo reporter:status:half way there"
    mapper = f"sh -c '({said}) >&2; until [ -e {tmp_path}/gate ]; do sleep 0.05; done'"
    with ThreadPoolExecutor() as pool:
        seen = pool.submit(watch)
        streaming(
            "-mapper",
            mapper,
            properties={"mapreduce.job.name": "watched"},
            scheduler=client.scheduler.address,
        )
    assert seen.result()


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_one_tasks_failure_ends_the_children_of_the_others(streaming, tmp_path, request, where):
    scheduler = request.getfixturevalue("client").scheduler.address if where == "cluster" else where
    write(tmp_path / "in/a", "fail\n")
    write(tmp_path / "in/b", "sleep\n")
    fail = f"until [ -s {tmp_path}/pids ]; do sleep 0.02; done; exit 1"
    mapper = f"sh -c 'if grep -q fail; then {fail}; else {sleeper(tmp_path)}; fi'"
    with dask.config.set(num_workers=2):
        streaming("-input", "in", "-mapper", mapper, "-reducer", "NONE", scheduler=scheduler, status=1)
    assert all_ended(tmp_path)


@pytest.mark.parametrize(
    ("number", "where", "status"),
    [(signal.SIGINT, [], 6), (signal.SIGKILL, ["--scheduler", "sync"], -9)],
    ids=["Ctrl-C", "kill -9"],
)
def test_no_child_outlives_the_command(tmp_path, number, where, status):
    write(tmp_path / "in", "")
    job = ["-input", "in", "-output", "out", "-mapper", f"sh -c '{sleeper(tmp_path)}'", "--scratch", "."]
    with subprocess.Popen(
        [sys.executable, "-m", "daskmr", "streaming", *job, *where], cwd=tmp_path
    ) as driver:
        try:
            eventually(lambda: sleepers(tmp_path))
        finally:
            driver.send_signal(number)
    assert driver.returncode == status
    assert all_ended(tmp_path)
