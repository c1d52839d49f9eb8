"""Sorting, joining and sessionising, with little memory and with many files. Arguments choose cases."""

from __future__ import annotations

import subprocess
import sys
from collections import Counter
from pathlib import Path

import corpora
from harness import (
    DASKMR,
    DATA,
    PEERS,
    PROCESSES_WITH_NO_RESTART,
    Timing,
    compare,
    contest,
    digest,
    measure,
    parts,
    peer,
    remove,
    run_cases,
    unordered_digest,
)

SMALL_WORKERS = ["--workers", 2, "--memory-limit", "500MB"]


def sort() -> None:
    for shape in ("fixed", "varied", "log"):
        source = corpora.sort_lines(1000, shape)
        contest(
            f"Sort, 1 GB of {shape} lines",
            {
                "daskmr sort": lambda output, source=source: [*DASKMR, "sort", source, "-o", output],
                "DuckDB": peer("columnar", "duckdb_sort", source),
                "GNU sort": lambda output, source=source: ["env", "LC_ALL=C", "sort", source, "-o", output],
            },
        )


def _python_job(title: str, job: str, *sources: Path) -> None:
    engines = {"daskmr": "daskmr", "PySpark RDD": "spark", "dask.bag": "bag"}
    commands = {name: peer("python_jobs", f"{engine}_{job}", *sources) for name, engine in engines.items()}
    # The peers are spared the sorting, so lines are compared in any order.
    contest(title, commands, repeats=1, ordered=False)


def sessions() -> None:
    _python_job("Sessionising 10 million clicks", "sessions", corpora.clicks(10))


def join() -> None:
    _python_job("Joining 10 million clicks to 500,000 users", "join", corpora.clicks(10), corpora.users(10))


def _on_small_workers(arguments: list[object], output: Path) -> Timing:
    timing = measure([*DASKMR, *arguments, "-o", output, *SMALL_WORKERS], output, repeats=1)
    if timing.processes > PROCESSES_WITH_NO_RESTART:
        raise SystemExit(f"a worker was restarted: {timing.processes} processes were seen")
    return timing


def larger_than_memory() -> None:
    timings, output = {}, DATA / "sorted"
    for gigabytes in (1, 10):
        source = corpora.sort_lines(1000 * gigabytes)
        digest(source)  # so that both sizes start with their input in the page cache
        timings[f"{gigabytes} GB"] = _on_small_workers(["sort", source], output)
        require_sorted_copy(source, output)
        remove(output)
    compare("Sort on two workers of 500 MB, none restarted", timings)


def on_workers() -> None:
    source, output = corpora.sort_lines(5000), DATA / "sorted"
    digest(source)  # so that both start with the input in the page cache
    timings, digests = {}, set()
    for name, options in {"shared scratch": [], "--scratch workers": ["--scratch", "workers"]}.items():
        timings[name] = _on_small_workers(["sort", source, *options], output)
        print(name, timings[name], flush=True)
        digests.add(digest(output))
        remove(output)
    if len(digests) > 1:
        raise SystemExit("the outputs differ")
    compare("Sort of 5 GB on two workers of 500 MB, none restarted", timings)


def require_sorted_copy(source: Path, output: Path) -> None:
    listed = ["cat", *parts(output)]
    with subprocess.Popen(listed, stdout=subprocess.PIPE) as lines:
        subprocess.run(["env", "LC_ALL=C", "sort", "--check"], stdin=lines.stdout, check=True)
    if unordered_digest(source) != unordered_digest(output):
        raise SystemExit("the sorted lines are not the input's lines")


def hot_key() -> None:
    source, output = corpora.skewed_pairs(2000), DATA / "skewed"
    timing = _on_small_workers(["run", PEERS / "hot_key.py", source], output)
    expected: Counter[bytes] = Counter()
    with source.open("rb") as lines:
        for line in lines:
            expected[line.partition(b"\t")[0]] += line.count(b"e")
    lines_wanted = b"".join(b"%s\t%d\n" % pair for pair in sorted(expected.items()))
    if b"".join(part.read_bytes() for part in parts(output)) != lines_wanted:
        raise SystemExit("the totals are wrong")
    remove(output)
    compare("One key with 90% of 2 GB, on two workers of 500 MB, none restarted", {"daskmr run": timing})


def small_files() -> None:
    sources = {"one file": corpora.zipf_text(200), "20,000 files": corpora.small_files(200, 20_000)}
    contest(
        "Word count of 200 MB",
        {
            name: lambda output, source=source: [*DASKMR, "wordcount", source, "-o", output]
            for name, source in sources.items()
        },
    )


if __name__ == "__main__":
    run_cases([sort, sessions, join, small_files, hot_key, larger_than_memory, on_workers], sys.argv[1:])
