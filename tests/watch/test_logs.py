"""What a job's functions log reaches the driver's handlers."""

import logging
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime.cluster.stock import until

import daskmr as mr
from daskmr.base import logs

SCRIPT = """
import logging, sys
import daskmr as mr

layout = "%(levelname)s %(name)s [%(daskmr_step)s, %(daskmr_split)s] %(msg)s: %(message)s"
logging.basicConfig(filename="job.log", level=logging.INFO, format=layout)
log = logging.getLogger("mine")

class Logged(mr.Job):
    def mapper(self, line):
        log.debug("too fine")
        log.info("read %s", line)
        logging.warning("100% of " + line)
        yield line, 1

if __name__ == "__main__":
    Logged().run("50%.txt", **eval(sys.argv[1]))
"""


@pytest.mark.parametrize(
    "options", [{"workers": 1}, {"scheduler": "processes"}, {"scheduler": "sync"}], ids=str
)
def test_each_record_reaches_the_scripts_log_file_once(tmp_path, options):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "50%.txt").write_text("a\n")
    done = subprocess.run([sys.executable, "script.py", str(options)], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    where = f"[Logged-map, {tmp_path / '50%.txt'}]"
    assert (tmp_path / "job.log").read_text() == (
        f"INFO mine {where} read %s: read a\nWARNING root {where} 100% of a: 100% of a\n"
    )


def test_records_keep_their_fields_and_follow_each_loggers_level(client, caplog, monkeypatch):
    # Only caplog gets these. pytest's own report could not hold the lone surrogate.
    monkeypatch.setattr(logging.getLogger("mine"), "propagate", False)
    monkeypatch.setattr(logging.getLogger("mine"), "handlers", [caplog.handler])
    caplog.set_level(logging.ERROR, "mine.noisy")
    caplog.set_level(logging.DEBUG, "mine")

    def work(_):
        logging.getLogger("mine.noisy").warning("hidden")
        logging.getLogger("other").info("hidden")
        logging.getLogger("mine.inner").debug("lone \ud800 %s", "x" * 10**6, extra={"user": 2**64})
        thread = threading.Thread(target=logging.getLogger("mine").info, args=("in a thread",))
        thread.start()
        thread.join()
        logging.getLogger("mine").error("caught", exc_info=KeyError("a key"))

    def state():
        return (
            logging.getLogger("mine").level,
            len(logging.root.handlers),
            logging.getLogRecordFactory().__name__,
        )

    before = client.run(state)
    mr.compute(mr.from_sequence([1]).map(work), client=client)
    first, second, third = (record for record in caplog.records if not record.name.startswith("distributed"))
    assert (first.name, first.levelname, first.funcName, first.user) == ("mine.inner", "DEBUG", "work", 2**64)
    assert "lone \ud800 xxx" in first.getMessage() and len(first.getMessage()) <= 4000
    assert "work" in first.daskmr_step and first.daskmr_split == "records 1 to 1 of a sequence"
    assert (
        second.msg == "in a thread" and "work" in second.daskmr_step and third.exc_text == "KeyError: 'a key'"
    )
    assert client.run(state) == before and logging.getLogRecordFactory() is logging.LogRecord


def test_records_arrive_while_the_task_runs_and_from_attempts_that_fail(client, caplog, tmp_path):
    def work(_):
        logging.getLogger("mine").warning("waiting")
        until((tmp_path / "gate").exists)
        raise ValueError

    with ThreadPoolExecutor() as pool:
        job = pool.submit(mr.compute, mr.from_sequence([1]).map(work), client=client)
        try:
            until(lambda: "waiting" in caplog.text)
        finally:
            (tmp_path / "gate").touch()
        assert isinstance(job.exception(), mr.UserCodeError)
    assert sum(record.name == "mine" for record in caplog.records) == 4


def test_a_flood_is_cut_and_counted_and_does_not_crowd_out_a_warning(client, caplog):
    caplog.set_level(logging.INFO, "mine")

    def work(number):
        logging.getLogger("mine").log(logging.WARNING if number == 9_999 else logging.INFO, "at %d", number)

    mr.compute(mr.from_sequence(range(10_000), npartitions=1).map(work).count(), client=client)
    arrived = [record.getMessage() for record in caplog.records if record.name == "mine"]
    left_out = int(re.search(r"([\d,]+) log records of .* were left out", caplog.text)[1].replace(",", ""))
    assert len(arrived) >= logs.BURST and left_out > 0 and len(arrived) + left_out == 10_000
    assert arrived[-1].endswith("at 9999")
