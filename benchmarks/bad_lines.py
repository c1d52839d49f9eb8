"""Reading text in which a few lines do not decode, against the same text without them."""

from __future__ import annotations

import sys

import corpora
from harness import DATA, Contestant, contest, remove

ONE_IN = 10_000

_JOB = """
import sys, daskmr as mr
lines = mr.read_text(sys.argv[1])
mr.write_text(lines.map(len).frequencies(), sys.argv[2], max_bad_records=10_000)
"""


def main() -> None:
    def job(source: object) -> Contestant:
        return lambda output: [sys.executable, "-c", _JOB, source, output]

    clean, damaged = corpora.access_log(500), DATA / "damaged.log"
    with open(clean, "rb") as lines, open(damaged, "wb") as file:
        for number, line in enumerate(lines):
            file.write(line if number % ONE_IN else b"caf\xe9\n" + line)
    contest(
        "The lengths of the lines of a 500 MB log",
        {"clean": job(clean), f"one line in {ONE_IN:,} is not UTF-8": job(damaged)},
    )
    remove(damaged)


if __name__ == "__main__":
    main()
