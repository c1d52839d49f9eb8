"""What a person sees of a job in a terminal, and of its result in a notebook."""

import os
import re
import select
import subprocess
import sys
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple

import dask.bag as db
import pytest

import daskmr as mr
from daskmr.runtime import watching
from daskmr.watch.dashboard import reporter

pty = pytest.importorskip("pty")

# Its mapper waits until the test has seen the counter, so a counter that does not move is a time-out.
JOB = """
import os, time
import daskmr as mr

SEEN = os.path.abspath("seen")

class Slow(mr.Job):
    def mapper(self, line):
        mr.increment("[bold]Mine", "seen\\x1b[2J", 41)
        while not os.path.exists(SEEN):
            time.sleep(0.02)
        time.sleep(float(line))
        yield "word", 1
"""
LIVE_COUNTER = r"\[bold\]Mine: 'seen\\x1b\[2J' +41"


def on_terminal(folder, *arguments, release_on=LIVE_COUNTER, seconds=0):
    """Run Python with a terminal as its standard error. Returns what it drew, and its standard output."""
    (folder / "job.py").write_text(JOB)
    (folder / "in.txt").write_text(f"{seconds}\n")
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=theirs
    )
    os.close(theirs)
    raw, drawn = b"", ""
    try:
        with suppress(OSError):  # how a terminal says that its program has ended
            while True:
                if re.search(release_on, drawn):
                    (folder / "seen").touch()
                assert select.select([ours], [], [], 60)[0], drawn
                if not (more := os.read(ours, 2**16)):
                    break
                raw += more
                drawn = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", raw.decode(errors="replace"))
        output = process.communicate()[0].decode()
    finally:
        process.kill()
        os.close(ours)
    assert process.returncode == 0, drawn
    assert b"\x1b[2J" not in raw
    assert raw.count(b"\x1b[?25l") == raw.count(b"\x1b[?25h"), "the cursor stayed hidden"
    return drawn, output


def library_call(options):
    return "-c", f"import job; print(job.Slow().run('in.txt', {options}).value)"


def test_the_command_line_shows_a_link_then_bars_then_counters(tmp_path):
    drawn, output = on_terminal(tmp_path, "-m", "daskmr", "run", "job.py", "in.txt", "--workers=1", seconds=1)
    assert re.match(r"Dashboard: http://127\.0\.0\.1:\d+/\w{32}/mapreduce#\w{32}\r\n", drawn)
    assert re.search(r"Slow map .*100% 1/1.*\r\nSlow reduce .*100% 1/1.*\r\nMap-Reduce Framework", drawn)
    assert "distributed" not in drawn
    assert output == "word\t1\n"


@pytest.mark.parametrize("scheduler", ["sync", "threads", "processes"])
def test_local_schedulers_show_bars(tmp_path, scheduler):
    drawn, output = on_terminal(tmp_path, *library_call(f"scheduler={scheduler!r}"))
    assert re.search(r"Slow map .* 0/1", drawn) and re.search(r"Slow reduce .*100% 1/1", drawn)
    assert "Dashboard" not in drawn
    assert output == "[('word', 1)]\n"


def test_jobs_that_run_at_once_share_the_terminal(tmp_path):
    program = (
        "import job, concurrent.futures as cf; Other = type('Other', (job.Slow,), {}); "
        "run = lambda kind: kind().run('in.txt', scheduler='sync').value; "
        "print(*cf.ThreadPoolExecutor().map(run, [job.Slow, Other]))"
    )
    both = r"(Slow|Other) reduce [^\r]*\r\n[^\r]*41\r\n(?!\1)\w+ map"
    assert on_terminal(tmp_path, "-c", program, release_on=both)[1] == "[('word', 1)] [('word', 1)]\n"


def test_quiet_shows_nothing(tmp_path, client):
    options = f"scheduler={client.scheduler.address!r}, quiet=True"
    assert on_terminal(tmp_path, *library_call(options), release_on="") == ("", "[('word', 1)]\n")


def test_without_a_terminal_there_is_only_the_link_once_and_only_if_asked(client, capsys, monkeypatch):
    monkeypatch.setattr("daskmr.runtime.watching._announced", set())
    mr.compute(db.range(3, npartitions=1), client=client)
    assert capsys.readouterr() == ("", "")
    for _ in range(2):
        mr.compute(db.range(3, npartitions=1), client=client, quiet=False)
    page = re.escape(client.dashboard_link.replace("status", "mapreduce"))
    assert re.fullmatch(rf"Dashboard: {page}#\w{{32}}\n", "".join(capsys.readouterr()))


def test_a_fault_in_drawing_never_fails_a_job(monkeypatch):
    calls = []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("daskmr.watch.progress.terminal.bars_of", lambda job: calls.append(job) or 1 / 0)
    assert mr.compute(db.range(4, npartitions=2).sum(), scheduler="sync").value == 6
    assert calls


class Tables(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.rows, self.in_cell = set(), [], False
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        if self.in_cell:
            self.rows[-1].append(text)


class County(NamedTuple):
    code: str
    year: int


@pytest.mark.parametrize(
    ("value", "rows"),
    [
        ([("a", 1), ("b", 2)], [["key", "value"], ["a", "1"], ["b", "2"]]),
        ([{"a": 1}, {"a": None, "b": [2]}], [["a", "b"], ["1"], ["None", "[2]"]]),
        ([County("01001", 2010)], [["code", "year"], ["01001", "2010"]]),
        ({"total": 3}, [["key", "value"], ["total", "3"]]),
        (["a", (1, 2)], [[], ["a"], ["(1, 2)"]]),
        (0, [[], ["0"]]),
        ([], [[]]),
    ],
)
def test_a_result_displays_as_tables(value, rows):
    shown = Tables(mr.Result(value, {"G": {"n": 12345}}))
    assert shown.rows == [*rows, ["group", "name", "value"], ["G", "n", "12,345"]]


def test_a_results_text_stays_text():
    markup = "<script>alert(1)</script>"

    def mapper(line):
        mr.increment(markup, markup + "\ud800")
        if line == markup:
            raise ValueError(markup)
        yield {markup: markup}

    bag = mr.map_reduce(db.from_sequence([markup, "good"]), mapper, reducers=0)
    result = mr.compute(bag, scheduler="sync", name=markup, max_bad_records=1)
    shown = Tables(result)
    assert "script" not in shown.tags
    assert [markup] in shown.rows and [f"ValueError: {markup}", markup] in shown.rows
    assert b"\\ud800" in result._repr_html_().encode()


def test_a_large_result_displays_briefly():
    records = [("x" * 10_000, list(range(1000)), *range(100))] * 100_000
    result = mr.Result(records, {"G": {str(n): n for n in range(10_000)}})
    html = result._repr_html_()
    assert len(html) < 20_000 and "first 10 of 100,000" in html and "first 40 of 10,000" in html
    assert len(repr(result)) < 300
    assert repr(mr.Result(20, {"G": {"a": 1, "b": 2}})) == "<Result: value=20, 2 counters>"


def slow_map(gate):
    return lambda lines: lines.map(str.strip).map(gate).count()


def slow_mapper(gate):
    return lambda lines: mr.map_reduce(lines, lambda line: [(gate(line), 1)])


def slow_reducer(gate):
    return lambda lines: mr.map_reduce(
        lines, lambda line: [(int(line), line)], lambda key, lines: [gate(*lines)]
    )


def slow_reducer_of_one_key(gate):
    return lambda lines: mr.map_reduce(
        lines, lambda line: [(0, line)], lambda key, lines: list(map(gate, lines))
    )


@pytest.mark.parametrize(
    ("job", "source"),
    [
        *((job, "text") for job in (slow_map, slow_mapper, slow_reducer, slow_reducer_of_one_key)),
        *((slow_map, source) for source in ("gzip", "csv", "parquet", "sequence", "persisted")),
    ],
)
def test_progress_follows_the_records_that_the_function_has_finished(tmp_path, monkeypatch, job, source):
    lines = [f"{number:03}" for number in range(100)]
    options = {"scheduler": "sync", "history": False}
    bag = mr.from_sequence(lines, npartitions=1)
    if source in ("text", "gzip"):
        mr.write_text(bag, tmp_path / "in", compression="gzip" if source == "gzip" else None, **options)
        bag = mr.read_text(tmp_path / "in")
    elif source in ("csv", "parquet"):
        getattr(mr, f"write_{source}")(bag.map(lambda line: {"line": line}), tmp_path / "in", **options)
        bag = getattr(mr, f"read_{source}")(tmp_path / "in").map(lambda row: f"{row['line']:0>3}")
    elif source == "persisted":
        bag = bag.persist(**options)
    feeds, seen = [], []
    feed_for = watching._feed_for
    monkeypatch.setattr(watching, "_feed_for", lambda *given: feeds.append(feed_for(*given)) or feeds[0])

    def gate(line):
        if line in ("010", "050", "090"):
            for running in reporter._running:
                running.report("running")
            seen.extend(phase for phase in feeds[0].news(in_full=False).job["phases"] if phase["running"])
        return line

    mr.compute(job(gate)(bag), **options)
    assert [phase["progress"] for phase in seen] == pytest.approx([0.095, 0.475, 0.855], abs=0.011)
    if source != "persisted":
        assert [phase["records"] for phase in seen] == pytest.approx([10, 50, 90], abs=1)
