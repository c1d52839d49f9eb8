"""What is recorded of a run, and what `daskmr history` says of it."""

import json
import os
import re
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from runtime.cluster.stock import until
from support import TINY, run, total, words

import daskmr as mr
from daskmr.cli.main import main
from daskmr.watch.history import store

pytestmark = pytest.mark.usefixtures("history")


def shown(*arguments, status=0):
    result = CliRunner().invoke(main, ["history", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def last(folder):
    return next(store.runs(folder), None)


def test_a_run_leaves_its_plan_counters_rejects_tasks_memory_and_spills(history, tmp_path):
    lines = [f"word{number} " * 3 for number in range(5000)] + ["bad 1", "bad 22", "worse"]
    (tmp_path / "in.txt").write_text("\n".join(lines))

    def mapper(line):
        if line.startswith("bad"):
            raise ValueError(f"cannot use {line!r}")
        yield from words({"worse": None}.get(line, line))

    bag = mr.map_reduce(mr.read_text(tmp_path / "in.txt"), mapper, total, name="Count")
    result = run(bag, max_bad_records=5, **TINY)
    job = last(history)
    assert (job["state"], job["name"], job["plan"]) == ("succeeded", "Count", bag.explain())
    assert job["counters"] == result.counters and job["steps"] == result.report["steps"]
    assert (job["records_read"], job["bytes_read"]) == (5003, (tmp_path / "in.txt").stat().st_size)
    assert [(one["cause"], one["count"]) for one in job["rejects"]] == [
        ("ValueError: cannot use …", 2),
        ("AttributeError: … object has no attribute …", 1),
    ]
    assert str(tmp_path / "in.txt") in [task["split"] for task in job["slowest_tasks"]]
    assert job["spills"] > 1 and job["spilled_bytes"] > 50_000 and job["peak_memory"] > 10**7
    text = shown("last")
    assert re.search(r"2 +ValueError: cannot use … +such as ValueError: cannot use 'bad 1'", text)
    assert (
        re.search(r"Records read +5,003", text) and "1. read_text" in text and "Count-reduce: tasks 1" in text
    )


def test_peak_memory_is_not_missed_between_reports(history):
    def peak_of(size):
        mr.compute(mr.from_sequence([size]).map(lambda size: len(b"x" * size)), scheduler="processes")
        return last(history)["peak_memory"]

    assert peak_of(2 * 10**8) > 2.3 * 10**8


def test_a_retry_that_succeeds_leaves_a_trace(history, client, tmp_path):
    def flaky(number):
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise ConnectionError("the database is busy")

    mr.compute(mr.from_sequence([1]).map(flaky), client=client)
    text = shown("last")
    assert re.search(r"State +succeeded", text) and "ConnectionError: the database is busy" in text


@pytest.mark.parametrize("where", ["sync", "threads", "cluster"])
def test_an_error_has_its_run_and_the_counters_so_far(history, client, where):
    def check(number):
        mr.increment("Mine", "seen")
        return 1 / (number - 6)

    with pytest.raises(ZeroDivisionError) as caught:
        bag = mr.from_sequence(range(10), npartitions=1).map(check)
        bag.compute(scheduler=client if where == "cluster" else where)
    error, job = caught.value, last(history)
    assert (error.run_id, error.counters["Mine"]) == (job["id"], {"seen": 7}) and job[
        "counters"
    ] == error.counters
    assert (job["state"], job["failure"]["place"]) == ("failed", "the sequence, record 7")
    assert "ZeroDivisionError" in shown(error.run_id[:5].upper())


def test_a_run_that_never_reaches_its_tasks_is_recorded(history, tmp_path):
    bag = mr.from_sequence(["a"])
    mr.write_text(bag, tmp_path / "out", scheduler="sync")
    for options, message in [
        ({"scheduler": "sync"}, "out"),
        ({"scheduler": "none", "overwrite": True}, "none"),
    ]:
        with pytest.raises(mr.JobError) as caught:
            mr.write_text(bag, tmp_path / "out", name="nightly", **options)
        job = last(history)
        assert (job["id"], job["name"], job["state"]) == (caught.value.run_id, "nightly", "failed")
        assert message in job["error"] and "nightly" in shown("last")
    assert len(list(store.runs(history))) == 3


def test_an_interrupted_run_is_killed(history):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(mr.from_sequence([1]).map(interrupt))
    assert (last(history)["state"], last(history)["failed_attempts"]) == ("killed", 0)


def test_a_driver_that_is_killed_outright_leaves_its_last_figures(history):
    job = "mr.from_sequence([60]).map(lambda n: (mr.increment('Mine', 'seen'), time.sleep(n)))"
    program = f"import time, daskmr as mr; mr.compute({job}, scheduler='sync', name='doomed')"
    with subprocess.Popen([sys.executable, "-c", program]) as driver:
        try:
            until(lambda: (job := last(history)) and job["counters"])
            assert re.search(r"running .* doomed", shown())
        finally:
            driver.kill()
    assert re.search(r"killed .* doomed", shown()) and re.search(r"seen +1\n", shown("last"))


def test_a_run_is_shown_beside_the_previous_of_its_name(history):
    for name, amount in ("daily", 1000), ("daily", 2000), ("other", 5), ("daily", 3000), ("daily", 4000):
        run(mr.from_sequence([amount]).map(lambda amount: mr.increment("Mine", "seen", amount)), name=name)
    rows = [line.split() for line in shown().splitlines()[1:]]
    assert [row[-1] for row in rows] == ["daily", "daily", "other", "daily", "daily"]
    assert re.search(rf"(?s)Previous, {rows[3][0]}.*seen +3,000 +2,000\n", shown(rows[1][0]))
    assert "Previous" not in shown(rows[2][0])
    assert "has no run 'zz'" in shown("zz", status=1)


def test_users_text_cannot_drive_the_terminal():
    text = "\x1b[2J\x07\rlone \ud800\x9b"

    def hostile(record):
        mr.increment(text, text)
        raise ValueError(text)

    with pytest.raises(mr.JobError):
        run(mr.map_reduce(mr.from_sequence([text] * 2), hostile, name=text), max_bad_records=1)
    output = shown() + shown("last")
    assert output.replace("\n", "").isprintable() and output.count(r"\x1b[2J") > 4


def test_it_is_private_and_holds_no_credentials(history, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")

    def leak(_):
        mr.increment("Sources", "https://me:in-a-login@example.org/a?signature=in-a-query")
        raise OSError(f"refused {os.environ['SERVICE_TOKEN']} and in-the-options")

    with pytest.raises(mr.JobError):
        run(mr.from_sequence([1]).map(leak), storage_options={"client_kwargs": {"secret": "in-the-options"}})
    (file,) = history.iterdir()
    assert [stat.S_IMODE(one.stat().st_mode) for one in (history, file)] == [0o700, 0o600]
    assert not re.search("from-the-environment|in-a-login|in-a-query|in-the-options", file.read_text())
    assert "refused ... and ..." in file.read_text() and json.loads(file.read_text())["format"] == 1


def test_it_is_bounded_and_drops_only_its_own_files(history, monkeypatch):
    monkeypatch.setattr(store, "KEPT_RUNS", 5)
    monkeypatch.setattr(store, "_RUNS_BETWEEN_PRUNINGS", 2)
    history.mkdir()
    (history / "0.json").write_text("mine")
    for number in range(12):
        run(mr.from_sequence([1]), name=str(number))
        time.sleep(0.001)
    names = [job["name"] for job in store.runs(history)]
    assert names in (["11", "10", "9", "8"], ["11", "10", "9", "8", "7"]) and (history / "0.json").exists()

    run(mr.from_sequence(range(5000)).map(lambda number: mr.increment("Many", f"{number:01000}")))
    assert max(file.stat().st_size for file in history.iterdir()) < 300_000
    job = last(history)
    assert len(job["counters"]["Many"]) + job["counters_left_out"] == 5000


def test_the_option_then_the_environment_then_the_state_folder_say_where(history, tmp_path, monkeypatch):
    run(mr.from_sequence([1]), history=tmp_path / "mine", name="mine")
    run(mr.from_sequence([1]), history=False)
    assert "mine" in shown("--history", tmp_path / "mine") and "No run" in shown()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DASKMR_HISTORY", "off")
    run(mr.from_sequence([1]))
    assert os.listdir(tmp_path) == ["mine"] and "turned off" in shown(status=1)
    if sys.platform == "linux":
        monkeypatch.delenv("DASKMR_HISTORY")
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        run(mr.from_sequence([1]))
        assert len(os.listdir(tmp_path / "state" / "daskmr" / "history")) == 1


def test_a_history_that_cannot_be_written_fails_no_job(history, capsys):
    history.write_text("a file")
    assert [run(mr.from_sequence([1, 2]).sum()).value for _ in range(2)] == [3, 3]
    assert capsys.readouterr().err == f"daskmr: this run is not in the history: {history}: File exists\n"


def test_damaged_and_later_files_are_passed_over_or_named(history, tmp_path):
    run(mr.from_sequence([1]), name="whole")
    for digit, text in enumerate(["", "[]", '{"format": 1, "jobs": [{}]}', '{"format": 2}']):
        file = history / f"{'9' * 13}-{str(digit) * 32}.json"
        file.write_text(text)
        assert ("later release" if digit == 3 else "is neither") in shown(file, status=1)
    assert len(shown().splitlines()) == 2 and "whole" in shown("last")


def test_a_jobs_json_of_the_first_release_is_shown():
    text = shown(Path(__file__).parents[1] / "stored" / "jobs-json-0.1.0" / "jobs.json")
    assert re.search(
        r"(?s)Reciprocals: .*failed.*ZeroDivisionError.*Lengths: .*database is busy.*Seen +4", text
    )
