"""The commands, each in a process of its own."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest
from support import FRAMEWORK, parts, report, write

SYNC = ("--scheduler", "sync")
HELLO = "Hello World Bye World Hello Hadoop Goodbye Hadoop\n"
JOBS = """
import daskmr as mr
from helper import shout

print("imported")

class Shout(mr.Job):
    def mapper(self, line):
        print("mapping")
        mr.increment("Mine", "\\x1b[2Jlines")
        yield shout(line), 1

class Divide(mr.Job):
    def mapper(self, line):
        yield 1 / int(line), line
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    write(tmp_path / "hello.txt", HELLO)
    write(tmp_path / "jobs" / "job.py", JOBS)
    write(tmp_path / "jobs" / "helper.py", "def shout(text):\n    return text.upper()\n")
    write(tmp_path / "numbers.txt", "1\n0\n")
    write(tmp_path / "latin.txt", "a\nDoña\n".encode("latin-1"))
    write(tmp_path / "cut.gz", gzip.compress(HELLO.encode())[:-12])


@pytest.mark.parametrize("options", [[], ["--workers=2"]], ids=["in the head start", "on the cluster"])
def test_hadoops_example(daskmr, tmp_path, options):
    done = daskmr("wordcount", "hello.txt", "-o", "out", *options)
    assert ("Dashboard: " in done.stderr) == bool(options)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_SUCCESS",
        "_report.json",
        "part-00000",
    ]
    assert parts(tmp_path / "out") == [b"Bye\t1\nGoodbye\t1\nHadoop\t2\nHello\t2\nWorld\t2\n"]
    assert report(tmp_path / "out")["counters"][FRAMEWORK]["Map output records"] == 8
    assert done.stdout == ""
    assert "Reduce input groups" in done.stderr
    assert "distributed" not in done.stderr

    again = daskmr("wordcount", "hello.txt", "-o", "out", check=False)
    assert (again.returncode, "already exists" in again.stderr) == (4, True)
    quiet = daskmr("wordcount", "hello.txt", "-o", "out", "--overwrite", "--reducers", 3, "--quiet")
    assert (quiet.stderr, len(parts(tmp_path / "out"))) == ("", 3)


def test_top_words_go_to_standard_output_with_ties_in_word_order(daskmr):
    done = daskmr(
        "wordcount",
        "hello.txt",
        "latin.txt",
        "--top",
        4,
        "--normalize",
        "--encoding",
        "cp1252",
        "--reducers",
        3,
        *SYNC,
    )
    assert done.stdout == "hadoop\t2\nhello\t2\nworld\t2\na\t1\n"


def test_sort(daskmr):
    assert daskmr("sort", "numbers.txt", "hello.txt", *SYNC).stdout == "0\n1\n" + HELLO


@pytest.mark.parametrize("where", [(), SYNC])
def test_only_records_reach_standard_output(where, daskmr):
    done = daskmr("run", "jobs/job.py:Shout", "hello.txt", *where)
    assert done.stdout == HELLO.upper().replace("\n", "\t1\n")
    assert "mapping" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wordcount", "hello.txt", "typo.txt"], "typo.txt: no such file or folder"),
        (["wordcount", "*.csv"], "*.csv: no file matches this pattern"),
        (["wordcount", "cut.gz"], "cut.gz: the file is cut short"),
        (["wordcount", "latin.txt"], "latin.txt, line 2: byte 0xF1 is not UTF-8"),
        (["wordcount", "hello.txt", "--encoding", "klingon"], "'klingon' is not a text encoding"),
        (["run", "jobs/job.py", "hello.txt"], "it has several jobs (Shout, Divide)"),
        (["run", "jobs/job.py:Divide", "numbers.txt"], "numbers.txt, line 2\n  record: '0'"),
    ],
)
def test_bad_input_gives_a_short_message_and_no_output(arguments, message, daskmr, tmp_path):
    done = daskmr(*arguments, "-o", "new/out", *SYNC, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) < 12
    assert not (tmp_path / "new").exists()


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    script = "import daskmr as mr\nprint(mr.compute(mr.read_text('hello.txt').map(lambda x: len(x))).value)"
    done = subprocess.run(
        [sys.executable, write(tmp_path / "script.py", script)], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[49]\n", "")


def test_embedded_workers_import_what_the_driver_can_without_a_changed_pythonpath(tmp_path):
    script = (
        "import os, sys, dask, daskmr as mr\n"
        "look = dask.delayed(lambda folder: (os.environ.get('PYTHONPATH'), folder in sys.path))\n"
        "assert mr.compute(look(sys.path[0])).value == (os.environ.get('PYTHONPATH'), True)\n"
    )
    assert subprocess.run([sys.executable, write(tmp_path / "jobs" / "script.py", script)]).returncode == 0


def test_a_file_that_a_job_leaves_open_is_flushed(daskmr, tmp_path):
    source = "import daskmr as mr\nLOG = open('log', 'w')\nclass Log(mr.Job):\n    def mapper(self, line):\n"
    write(tmp_path / "job.py", f"{source}        LOG.write(line)\n        yield line, 1\n")
    daskmr("run", "job.py", write(tmp_path / "line", "kept\n"), "--scheduler", "sync")
    assert (tmp_path / "log").read_text() == "kept"


@pytest.mark.parametrize(("options", "on_columns"), [([], True), (["--no-vectorize"], False)])
def test_functions_run_on_columns_unless_that_is_turned_off(daskmr, tmp_path, options, on_columns):
    job = Path(__file__).parents[2] / "examples" / "word_count.py"
    daskmr(
        "run", job, write(tmp_path / "words", "a b\n" * 5000), "-o", "out", "--scheduler", "sync", *options
    )
    assert any(one["on_columns"] for one in report(tmp_path / "out").get("functions", ())) == on_columns
