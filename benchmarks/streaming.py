"""Streaming against a shell pipeline, and mrjob against its local runner. Arguments choose the cases."""

from __future__ import annotations

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import corpora
from harness import DASKMR, contest, run_cases

EXAMPLES = Path(__file__).parent.parent / "examples" / "streaming"


def pipeline(megabytes: int = 200) -> None:
    source = corpora.zipf_text(megabytes)
    mapper, reducer = (
        shlex.join([sys.executable, str(EXAMPLES / name)]) for name in ("mapper.py", "reducer.py")
    )
    job = ["-input", source, "-mapper", mapper, "-reducer", reducer]
    script = f'cat "$1" | {mapper} | LC_ALL=C sort | {reducer} > "$2"'
    contest(
        f"Streaming word count in Python, {megabytes} MB of Zipf text",
        {
            "daskmr streaming": lambda output: [*DASKMR, "streaming", *job, "-output", output],
            "cat | mapper | sort | reducer": lambda output: ["sh", "-c", script, "sh", source, output],
        },
    )


def mrjob(megabytes: int = 50) -> None:
    source, example = corpora.zipf_text(megabytes), find_spec("mrjob.examples.mr_word_freq_count")
    assert example is not None
    local = [sys.executable, example.origin, "--no-conf", "-r", "local"]
    contest(
        f"mrjob's word-frequency example, {megabytes} MB of Zipf text",
        {
            "daskmr mrjob": lambda output: [*DASKMR, "mrjob", example.origin, source, "-o", output],
            "mrjob -r local": lambda output: [*local, source, "-o", output],
        },
    )


if __name__ == "__main__":
    # With this set, every contestant's Python would make a system call for each record.
    os.environ.pop("PYTHONUNBUFFERED", None)
    run_cases([pipeline, mrjob], sys.argv[1:])
