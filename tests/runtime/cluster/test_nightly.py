"""The batch script's exit statuses."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from runtime.cluster.stock import until

from daskmr.io.output.commit import claimed
from daskmr.io.storage.location import Location

SCRIPT = Path(__file__).parents[3] / "examples" / "nightly.sh"
DAY = "2020-04-01"


@pytest.fixture
def nightly(tmp_path):
    (tmp_path / "my logs" / DAY).mkdir(parents=True)
    (tmp_path / "my logs" / DAY / "a.log").write_text("to be or not to be\n")

    def start(*arguments, **environment):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        return subprocess.Popen(
            [SCRIPT, *(arguments or ["my logs", "counts", DAY])],
            cwd=tmp_path,
            env={**os.environ, "PATH": path, "PAUSE": "0", **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def outcome(process):
    said = process.communicate()[0]
    return process.returncode, said


def test_it_is_silent_on_success_and_does_a_day_once(nightly, tmp_path):
    assert outcome(nightly()) == (0, "")
    (tmp_path / "my logs" / DAY / "b.log").write_text("late\n")
    assert outcome(nightly()) == (0, "")
    assert (tmp_path / "counts" / DAY / "part-00000").read_text() == "be\t2\nnot\t1\nor\t1\nto\t2\n"


def test_each_failure_has_its_status_and_a_message(nightly, tmp_path):
    (tmp_path / "by hand" / DAY).mkdir(parents=True)
    with claimed(Location.parse(tmp_path / "busy" / DAY), [], overwrite=False):
        runs = {
            (2, "usage"): nightly("my logs"),
            (1, "no such file or folder"): nightly("my logs", "counts", "1999-01-01"),
            (4, "already exists"): nightly("my logs", "by hand", DAY),
            (5, "cannot reach the scheduler"): nightly(
                DASK_SCHEDULER_ADDRESS="tcp://127.0.0.1:none", TRIES="2"
            ),
            (6, "is writing this output"): nightly("my logs", "busy", DAY),
        }
        for (status, message), process in runs.items():
            ended, said = outcome(process)
            assert ended == status and message in said, said
    assert not list(tmp_path.rglob("_SUCCESS"))


def test_sigterm_reaches_the_job(nightly, scheduler, tmp_path):
    process = nightly(DASK_SCHEDULER_ADDRESS=scheduler.scale(0).address)
    until(lambda: list(tmp_path.glob("counts/*/_temporary/*/daskmr-*")))
    process.send_signal(signal.SIGTERM)
    status, said = outcome(process)
    assert status == 143 and "stopped by SIGTERM" in said and not (tmp_path / "counts").exists()
