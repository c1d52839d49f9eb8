"""`daskmr run job.py --set NAME=VALUE`."""

import datetime as dt
import enum
from dataclasses import make_dataclass
from pathlib import Path
from typing import Literal

import click
import pytest
from support import write

from daskmr.cli.job_fields import described, values_for

Colour = enum.Enum("Colour", "red green")

JOB = """
from dataclasses import dataclass, field
import daskmr as mr

@dataclass
class Status(mr.Job):
    status: int = field(default=500, metadata={"help": "The status to look for."})
    reducers = 0

    def mapper(self, line):
        if int(line.split()[1]) == self.status:
            yield line
"""


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (int, "404", 404),
        (str, "a=007", "a=007"),
        (float, "1e3", 1000.0),
        (bool, "false", False),
        (int | None, "None", None),
        (int | str, "x", "x"),
        (list[int], "1, 2", [1, 2]),
        (tuple[str, int], "a,2", ("a", 2)),
        (frozenset[str], "", frozenset()),
        (dt.date, "2024-05-01", dt.date(2024, 5, 1)),
        (Path, "a/b", Path("a/b")),
        (Literal[1, 2], "2", 2),
        (Colour, "green", Colour.green),
    ],
)
def test_a_value_gets_its_fields_type(kind, text, expected):
    (found,) = values_for(make_dataclass("Job", [("x", kind)]), [f"x={text}"]).values()
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("settings", "message"),
    [(["x=1.5"], "x takes int"), (["y=1"], "The fields are x"), (["x"], "NAME=VALUE"), ([], "needs --set x")],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(click.UsageError, match=message):
        values_for(make_dataclass("Job", [("x", int)]), settings)


@pytest.mark.parametrize(
    "setting",
    [
        "pasword=hunter2",
        "password:hunter2",
        "hunter2",
        "hunter2==",
        "x:hunter2=3",
        "x=hunter2",
        "colour=hunter2",
    ],
)
def test_a_bad_setting_does_not_repeat_its_value(setting):
    with pytest.raises(click.UsageError) as caught:
        values_for(make_dataclass("Job", [("password", str), ("x", int), ("colour", Colour)]), [setting])
    assert "hunter2" not in caught.value.format_message()


def test_help_shows_no_default_that_is_a_secret():
    job = make_dataclass("Job", [("password", str, "hunter2"), ("user", str, "me")])
    assert [text for _, text in described(job)] == ["[default: ...]", "[default: 'me']"]


def test_the_command_sets_and_lists_fields(daskmr, tmp_path):
    write(tmp_path / "job.py", JOB)
    write(tmp_path / "log", "a 404\nb 500\n")
    assert daskmr("run", "job.py", "log", "--set", "status=404", "--scheduler", "sync").stdout == "a 404\n"
    listed = " ".join(daskmr("run", "job.py", "--help").stdout.split())
    assert "--set status=int The status to look for. [default: 500]" in listed
