"""The first run after an install, with no compiled kernels, against a later run. Whole processes.

Each job is timed with an empty cache folder, with one that cannot be written, and with its kernels compiled.

    python benchmarks/first_run.py [wordcount] [csv_mean] [json_sum] [join]
"""

from __future__ import annotations

import json
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import DATA, REPEATS, Timing, compare, measure, remove, require_same, run_cases

SCRIPT = """
import json, sys
from operator import add
import daskmr as mr
source = sys.argv[1]
mr.write_text({job}, sys.argv[2])
"""


def _made(name: str, size: int, line: Callable[[random.Random], str], header: str = "") -> Path:
    path, draw = DATA / f"first-run-{name}", random.Random(1)
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            written = file.write(header)
            while written < size:
                written += file.write(f"{line(draw)}\n")
    return path


def _word(draw: random.Random) -> str:
    return f"w{int(50_000 ** draw.random()):x}"


def _sales(size: int) -> Path:
    def line(draw: random.Random) -> str:
        return f"{draw.randrange(10**9)},{_word(draw)},{draw.randrange(10**5) / 100},2024-05-17,paid by card"

    return _made(f"{size}.csv", size, line, "id,shop,price,day,note\n")


def _first_and_later(title: str, job: str, source: Path) -> None:
    if Path(sys.prefix, "share", "daskmr").exists():
        raise SystemExit("this install has compiled kernels, so it has no first run")
    with tempfile.TemporaryDirectory() as name:
        script, fresh = Path(name, "job.py"), Path(name, "fresh")
        script.write_text(SCRIPT.format(job=job))
        first = ["DASKMR_COMPILE=", f"TMPDIR={fresh}"]
        settings = {
            "later": [],
            "first": [*first, f"XDG_CACHE_HOME={fresh}"],
            "first, with a read-only home": [*first, f"XDG_CACHE_HOME={script}"],  # a file stops even root
        }
        runs: dict[str, list[Timing]] = {label: [] for label in settings}
        for _ in range(1 + REPEATS):  # the first round compiles for the later runs
            for label, variables in settings.items():
                remove(fresh)
                fresh.mkdir()
                output = Path(name, label)
                runs[label].append(
                    measure(["env", *variables, sys.executable, script, source, output], output, 1)
                )
        require_same(Path(name, label) for label in settings)
    by_time = {label: sorted(own[1:], key=lambda run: run.seconds) for label, own in runs.items()}
    compare(title, {label: own[REPEATS // 2] for label, own in by_time.items()})


def wordcount() -> None:
    source = _made("words.txt", 3 * 10**6, lambda draw: " ".join(_word(draw) for _ in range(12)))
    job = "mr.read_text(source).map(str.split).flatten().foldby(lambda w: w, lambda n, w: n + 1, 0, add, 0)"
    _first_and_later("Word count, 3 MB", job, source)


def csv_mean() -> None:
    job = "mr.fold_by_key(mr.read_csv(source).map(lambda r: (r['shop'], float(r['price']))), mr.folds.mean)"
    _first_and_later("A mean by key, 20 MB of CSV", job, _sales(20 * 10**6))


def json_sum() -> None:
    def line(draw: random.Random) -> str:
        return json.dumps(
            {"user": {"name": _word(draw)}, "kind": draw.choice("ab"), "ms": draw.randrange(999)}
        )

    job = """(
        mr.read_text(source).map(json.loads).filter(lambda event: event["kind"] == "a")
        .foldby(lambda event: event["user"]["name"].upper(), lambda ms, event: ms + event["ms"], 0, add, 0)
    )"""
    _first_and_later("A sum by key, 20 MB of JSON", job, _made("events.jsonl", 20 * 10**6, line))


def join() -> None:
    job = """mr.join(
        mr.read_csv(source).map(lambda row: (row["id"], row["shop"])),
        mr.read_csv(source).map(lambda row: (row["id"], float(row["price"]))),
    ).map(str)"""
    _first_and_later("A join, 2 MB of CSV on each side", job, _sales(2 * 10**6))


if __name__ == "__main__":
    run_cases([wordcount, csv_mean, json_sum, join], sys.argv[1:])
