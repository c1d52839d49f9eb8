"""Inputs whose records are far larger in memory than their start or their stored size suggests.

Each runs in a new process on two workers of 500 MB. It must give the right count, with no worker restarted.
Arguments choose among the cases.
"""

from __future__ import annotations

import gzip
import sys
from collections.abc import Callable, Iterator
from operator import add
from pathlib import Path
from typing import Any

from harness import DATA, PROCESSES_WITH_NO_RESTART, compare, measure, remove, run_cases

SMALL, LARGE, LENGTH = 50_000, 4_000, 100_000
OPTIONS: dict[str, Any] = {"workers": 2, "memory_limit": "500MB", "quiet": True}
OUTPUT = DATA / "memory-output"


def growing_lines(_: object = None) -> Iterator[str]:
    yield from ["x"] * SMALL
    for number in range(LARGE):
        yield f"{number * 7919 % LARGE:y>{LENGTH}}"


def _made(name: str, write: Callable[[Path], None]) -> Path:
    path = DATA / name
    if not path.exists():
        write(partial := path.with_name(f"partial-{name}"))
        partial.rename(path)
    return path


def _write_lines(path: Path) -> None:
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines(f"{line}\n" for line in growing_lines())


def _count(key: Any, values: Iterator[Any]) -> Iterator[tuple[Any, int]]:
    yield key, sum(1 for _ in values)


def _job(name: str, path: str) -> int:
    """The number of records that come out of a job."""
    import daskmr as mr

    source, _, operator = name.partition(" through ")
    bag: Any = {
        "text": lambda: mr.read_text(path),
        "gzip": lambda: mr.read_text(path),
        "a mapper": lambda: mr.from_sequence([0]).map(growing_lines).flatten(),
        "a function": lambda: mr.from_sequence(range(SMALL + LARGE), npartitions=1).map(
            lambda number: str(number).rjust(LENGTH * (number >= SMALL))
        ),
        "Parquet": lambda: mr.read_parquet(path),
        "5 MB values": lambda: mr.from_sequence(range(100), npartitions=1).map(
            lambda number: ("key", str(number).rjust(5 * 10**6))
        ),
        "distinct keys": lambda: mr.read_text(path),
    }[source]()
    if operator == "write_text":
        paths = mr.write_text(bag, OUTPUT, **OPTIONS).paths
        return sum(1 for one in paths for _ in Path(one).open("rb"))
    if operator == "map_reduce" and source == "a mapper":
        pairs = mr.map_reduce(mr.from_sequence([0]), lambda _: ((0, one) for one in growing_lines()), _count)
        return pairs.pluck(1).sum().compute(**OPTIONS)
    total: Any = {
        "map_reduce": lambda: mr.map_reduce(bag, lambda one: [(len(one), one)], _count).pluck(1).sum(),
        "sort": lambda: mr.sort(bag).map(len).count(),
        "map": lambda: bag.map(lambda row: sorted(row.values())[0]).count(),
        "join": lambda: mr.join(mr.from_sequence([("key", 1)]), bag).map(len).count(),
        "foldby": lambda: bag.foldby(lambda line: line, lambda n, _: n + 1, 0, add, 0).count(),
        "foldby in Python": lambda: bag.foldby(
            lambda line: line, lambda s, x: s | {x[0]}, set(), set.union
        ).count(),
    }[operator]()
    return total.compute(**OPTIONS)


def _run(title: str, jobs: dict[str, Path | None], expected: int) -> None:
    timings = {}
    for name, path in jobs.items():
        timings[name] = measure([sys.executable, __file__, "--job", name, path, expected], OUTPUT, repeats=1)
        if timings[name].processes > PROCESSES_WITH_NO_RESTART:
            raise SystemExit(
                f"{name}: a worker was restarted. {timings[name].processes} processes were seen."
            )
    remove(OUTPUT)
    compare(title, timings)


def growing() -> None:
    sources = {
        "text": _made("growing.txt", _write_lines),
        "gzip": _made("growing.txt.gz", _write_lines),
        "a mapper": None,
        "a function": None,
    }
    operators = "map_reduce", "sort", "write_text"
    jobs = {f"{source} through {one}": path for source, path in sources.items() for one in operators}
    _run("50,000 lines of one byte, then 4,000 of 100 kB", jobs, SMALL + LARGE)


def parquet() -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    def equal(path: Path) -> None:
        coded = pa.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["s" * 8000])
        pq.write_table(pa.table({"text": coded}), path, compression="zstd", store_schema=False)

    def wide(path: Path) -> None:
        numbers = np.random.default_rng(0).random((500, 100_000))
        pq.write_table(pa.table({f"c{index}": column for index, column in enumerate(numbers)}), path)

    for title, path, rows in [
        ("60,000 equal strings of 8,000 characters", _made("equal.parquet", equal), 60_000),
        ("One row group of 100,000 rows by 500 floats", _made("wide.parquet", wide), 100_000),
    ]:
        _run(title, {"Parquet through map": path, "Parquet through map_reduce": path}, rows)


def join() -> None:
    _run("100 values of 5 MB under one key of a join's right side", {"5 MB values through join": None}, 100)


def many_keys(keys: int = 4_800_000) -> None:
    def write(path: Path) -> None:
        with path.open("w") as file:
            file.writelines(f"key{number * 7919 % keys}\n" for number in range(keys))

    path = _made("keys.txt", write)
    jobs: dict[str, Path | None] = {f"distinct keys through foldby{how}": path for how in ("", " in Python")}
    _run("4.8 million keys", jobs, keys)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        if (found := _job(*sys.argv[2:4])) != int(sys.argv[4]):
            raise SystemExit(f"{found:,} records came out, and not {int(sys.argv[4]):,}")
    else:
        run_cases([growing, parquet, join, many_keys], sys.argv[1:])
