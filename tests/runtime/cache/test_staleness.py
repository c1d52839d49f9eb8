"""A change to anything that a task depends on is a miss, and a change to nothing else is."""

import json
import socket
import sqlite3
import subprocess
import sys
import textwrap
from functools import cache as memoized

import pytest
from support import run, value, write

import daskmr as mr
from daskmr.runtime.cache import packages
from daskmr.runtime.cache.fingerprints import Fingerprint

PROGRAM = """
import dataclasses, re
from functools import partial

SUFFIX = "s"
WORDS = {"a", "b", "c"}
PATTERN = re.compile("w")
TABLE = {"k": [1, 2]}
UNUSED = 1

class Base:
    LIMIT = 3
    def scaled(self, n):
        return n * self.LIMIT

@dataclasses.dataclass
class Scorer(Base):
    weight: int = 2
    @property
    def bonus(self):
        return 7
    def score(self, line):
        return self.scaled(len(line)) * self.weight + self.bonus
    def other(self):
        return "other"

def helper(line, times=2, *, end="!"):
    return line * times + SUFFIX + end

def outer(n):
    return lambda: n + 10

CLOSURE = outer(5)
BOUND = partial(max, 4)
SCORE = Scorer().score

def mapper(line):
    return helper(line), line in WORDS, PATTERN.sub("", line), TABLE["k"], CLOSURE(), BOUND(1), SCORE(line)
"""


def fingerprint_of(source):
    exec(compile(source, "<cell>", "exec"), names := {"__name__": "__main__"})
    return str(Fingerprint(names["mapper"]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('SUFFIX = "s"', 'SUFFIX = "t"'),
        ('"c"}', '"d"}'),
        ('compile("w")', 'compile("w", re.I)'),
        ("[1, 2]", "[1, 2.0]"),
        ("LIMIT = 3", "LIMIT = 4"),
        ("n * self.LIMIT", "n + self.LIMIT"),
        ("weight: int = 2", "weight: int = 3"),
        ("Scorer()", "Scorer(5)"),
        ("return 7", "return 8"),
        ("times=2", "times=3"),
        ('end="!"', 'end="?"'),
        ("n + 10", "n + 11"),
        ("outer(5)", "outer(6)"),
        ("partial(max", "partial(min"),
    ],
)
def test_what_a_function_reaches_counts(old, new):
    assert fingerprint_of(PROGRAM.replace(old, new)) != fingerprint_of(PROGRAM)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import dataclasses", "\n\n# A comment\nimport dataclasses"),
        ("def mapper(line):", "def mapper(line):  # why\n"),
        ("UNUSED = 1", "UNUSED = 2"),
        ('return "other"', 'return "another"'),
        ('{"a", "b", "c"}', '{"c", "b", "a"}'),
    ],
)
def test_what_it_does_not_reach_does_not(old, new):
    assert fingerprint_of(PROGRAM.replace(old, new)) == fingerprint_of(PROGRAM)


def test_a_new_process_reuses_all_until_an_imported_helper_changes(tmp_path, days):
    script = """
        import json, daskmr as mr, helpers
        STOP = {"w1", "w2", "w3"}
        words = mr.read_text("days").map(helpers.words).flatten().remove(lambda word: word in STOP)
        result = mr.compute(words.frequencies().count(), scheduler="sync", cache="cache")
        print(json.dumps([result.value, "Tasks run" in result.counters["Cache"]]))
    """

    def outcome(heading, start):
        write(tmp_path / "job.py", heading + textwrap.dedent(script))
        write(tmp_path / "helpers.py", f"{heading}def words(line):\n    return line.split()[{start}:]\n")
        return json.loads(subprocess.check_output([sys.executable, "-B", "job.py"], cwd=tmp_path))

    assert outcome("", 1) == [8, True]
    assert outcome("# A comment\n\n", 1) == [8, False]
    assert outcome("", 0) == [13, True]


def was_run(result):
    return "Tasks run" in result.counters["Cache"]


def test_side_files_folders_and_variables_count(tmp_path, days, cache, monkeypatch):
    side = tmp_path / "side"
    write(side / "stop.txt", "w1")

    def describe(line):
        import os

        return (side / "stop.txt").read_text(), len(os.listdir(side)), os.environ.get("DASKMR_TEST_MODE")

    bag = mr.read_text(days).map(describe).distinct()
    assert value(bag, cache=cache) == [("w1", 1, None)]
    assert not was_run(run(bag, cache=cache))
    write(side / "stop.txt", "w2")
    assert f"the file {side / 'stop.txt'} has changed" in bag.explain(cache=cache)
    assert value(bag, cache=cache) == [("w2", 1, None)]
    write(side / "more.txt", "")
    assert value(bag, cache=cache) == [("w2", 2, None)]
    monkeypatch.setenv("DASKMR_TEST_MODE", "a secret")
    assert value(bag, cache=cache) == [("w2", 2, "a secret")]


def test_a_file_that_was_read_once_and_kept_counts_for_every_task(tmp_path, days, cache):
    side = write(tmp_path / "side.txt", "old")

    def job():
        load = memoized(lambda: side.read_text())
        return mr.read_text(days).map(lambda line: load()).distinct()

    assert value(job(), cache=cache) == ["old"]
    side.write_text("new")
    assert value(job(), cache=cache) == ["new"]


def test_a_sqlite_database_counts(tmp_path, days, cache):
    def query(sql):
        with sqlite3.connect(tmp_path / "db") as connection:
            return connection.execute(sql).fetchall()

    query("create table t as select 1 as n")
    bag = mr.read_text(days).map_partitions(lambda _: query("select n from t")).distinct()
    assert value(bag, cache=cache) == [(1,)]
    query("update t set n = 2")
    assert value(bag, cache=cache) == [(2,)]


def test_what_comes_over_the_network_is_kept_only_under_a_cache_key(days, cache):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        bag = mr.read_text(days).map_partitions(lambda _: [socket.create_connection(address).close()]).count()
        assert was_run(run(bag, cache=cache)) and was_run(run(bag, cache=cache))
        assert "it uses the network, so it needs a cache_key" in bag.explain(cache=cache)
        assert [was_run(run(bag, cache=cache, cache_key=key)) for key in (1, 1, 2)] == [True, False, True]


def test_what_has_no_fingerprint_is_run_again(days, cache):
    bag = mr.read_text(days).map(lambda line: eval("1")).sum()
    assert [value(bag, cache=cache), was_run(run(bag, cache=cache))] == [150, True]
    assert "finds code by name (builtins.eval)" in bag.explain(cache=cache)


def test_another_version_of_a_package_is_a_miss(days, cache, monkeypatch):
    import toolz

    bag = mr.read_text(days).map(lambda line: toolz.first(line)).distinct()
    assert [was_run(run(bag, cache=cache)) for _ in range(2)] == [True, False]
    versions = packages.versions
    monkeypatch.setattr(packages, "versions", lambda names: versions(names) + "x" * ("toolz" in names))
    assert was_run(run(bag, cache=cache))


def test_whether_a_file_exists_counts(tmp_path, days, cache):
    flag = tmp_path / "flag"
    bag = mr.read_text(days).map(lambda line: flag.exists()).distinct()
    assert value(bag, cache=cache) == [False] and not was_run(run(bag, cache=cache))
    flag.touch()
    assert value(bag, cache=cache) == [True]
