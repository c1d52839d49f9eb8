"""What `explain` says of each function."""

import hashlib

import pytest
from support import run, write

import daskmr as mr


def loud(line):
    print(end="")
    return line


def loud_words(line):
    print(end="")
    yield from line.split()


@pytest.fixture
def lines(tmp_path):
    return mr.read_text(write(tmp_path / "a.txt", "a b\n" * 3_000))


def last_line(bag):
    return bag.explain().splitlines()[-1].partition(": ")[2]


def test_a_step_is_said_to_be_on_columns_only_if_its_records_are(lines):
    assert (
        last_line(lines.map(str.upper)) == last_line(lines.map(loud).frequencies().pluck(0)) == "on columns"
    )
    assert last_line(lines.map(loud).map(str.upper)) == "translated, if Python's records suit it"
    for bag in (
        lines.map(loud_words).flatten(),
        mr.from_sequence([{"a": 1}] * 999, npartitions=1).pluck("a"),
    ):
        assert last_line(bag).startswith("in Python (the records are")
        assert run(bag).report["functions"][-1]["on_columns"] == 0


def test_operations_that_call_python_for_each_value_are_named(lines):
    hashed = lines.map(lambda line: hashlib.md5(line.encode()).hexdigest())
    assert last_line(hashed) == "translated, with a Python call for each value in md5, hexdigest"
