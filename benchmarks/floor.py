"""Jobs that gain little or nothing on columns, against a plain loop and against `vectorize=False`.

    python benchmarks/floor.py [speed] [memory] [wide_rows]

Speed is processor time in one process, and DASKMR_BENCH_ONLY picks its cases by a part of their titles.
The default should take at most 1.1 of the time of `vectorize=False`.
A chain in Python should take at most 1.2 of a plain loop's, and one that shuffles at most 2.
"""

from __future__ import annotations

import json
import os
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

from harness import DATA, PROCESSES_WITH_NO_RESTART, REPEATS, compare, measure, remove, run_cases

import daskmr as mr

#: Inputs are this many times their usual size.
SCALE = float(os.environ.get("DASKMR_BENCH_SCALE", 1))
CHANCE = random.Random(1)
WORDS = ["".join(CHANCE.choices("abcdefghijklmnopqrstuvwxyz", k=CHANCE.randint(3, 9))) for _ in range(5_000)]
NAMES = [f"column{number}" for number in range(81)]
KEYWORDS = [word + "ing" for word in WORDS[:200]]
VOCABULARY = {"en": WORDS[:2_000], "de": WORDS[2_000:4_000]}
GENOME = {name: "".join(CHANCE.choices("ACGT", k=500_000)) for name in "12"}


class Case(NamedTuple):
    """A job, and the loop that gives the same from the lines of its file."""

    file: Callable[[], Path]
    job: Callable[[Any], Any]
    loop: Callable[[Iterable[str]], Any]


def generated(name: str, count: int, line: Callable[[random.Random], str]) -> Callable[[], Path]:
    @cache
    def path() -> Path:
        chance, file = random.Random(2), DATA / f"floor-{name}-{SCALE}.txt"
        if not file.exists():
            DATA.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(line(chance) + "\n" for _ in range(int(count * SCALE))))
        return file

    return path


def _event(chance: random.Random) -> str:
    text = " ".join(chance.choices(WORDS, k=12))
    return json.dumps(
        {"user": chance.choice(WORDS), "bytes": chance.randrange(999), "text": text, "ok": True}
    )


SALES = generated("sales", 400_000, lambda c: f"{c.choice(WORDS)},{c.randrange(100)},{c.random() * 99:.2f}")
PROSE = generated("prose", 100_000, lambda c: " ".join(c.choices(WORDS, k=12)))
EVENTS = generated("events", 100_000, _event)
WIDE = generated("wide", 33_000, lambda c: ",".join(str(c.randrange(999)) for _ in NAMES))
PLACES = generated("places", 100_000, lambda c: f"{c.choice('12')} {c.randrange(400_000)}")


def opaque(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function with no source, so that it is not translated."""
    code = function.__code__.replace(co_filename="<opaque>")
    return type(function)(code, function.__globals__, None, function.__defaults__, function.__closure__)


@opaque
def parse(line: str) -> dict[str, Any]:
    name, count, price = line.split(",")
    return {"name": name, "count": int(count), "price": float(price)}


@opaque
def is_large(sale: dict[str, Any]) -> bool:
    return sale["count"] > 20


@opaque
def total(sale: dict[str, Any]) -> float:
    return round(sale["count"] * sale["price"])


@opaque
def add_count(count: int, sale: dict[str, Any]) -> int:
    return count + sale["count"]


@opaque
def name_of(sale: dict[str, Any]) -> str:
    return sale["name"]


@opaque
def words_of(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


@opaque
def add_up(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


@opaque
def loads(line: str) -> dict[str, Any]:
    return json.loads(line)


def with_field(row: dict[str, Any]) -> dict[str, Any]:
    return {**row, "c": 1}


def twelve_steps(step: Callable[[Any], Any]) -> Case:
    def job(lines: Any) -> Any:
        rows = lines.map(parse)
        for _ in range(12):
            rows = rows.map(step)
        return rows.map(total).sum()

    def loop(lines: Iterable[str]) -> Any:
        found = 0
        for line in lines:
            row = step(step(step(step(step(step(parse(line)))))))
            found += total(step(step(step(step(step(step(row)))))))
        return found

    return Case(SALES, job, loop)


def summed(file: Callable[[], Path], function: Callable[[str], int]) -> Case:
    return Case(file, lambda lines: lines.map(function).sum(), lambda lines: sum(map(function, lines)))


def chain_loop(lines: Iterable[str]) -> int:
    found = 0
    for line in lines:
        sale = parse(line)
        if is_large(sale):
            found += total(sale)
    return found


def fold_loop(lines: Iterable[str]) -> list[tuple[str, int]]:
    counts: dict[str, int] = {}
    for line in lines:
        sale = parse(line)
        name = name_of(sale)
        counts[name] = add_count(counts.get(name, 0), sale)
    return sorted(counts.items())


def job_loop(lines: Iterable[str]) -> list[tuple[str, int]]:
    groups = defaultdict(list)
    for line in lines:
        for word, count in words_of(line):
            groups[word].append(count)
    return [pair for word in sorted(groups) for pair in add_up(word, groups[word])]


@opaque
def best_of(group: tuple[str, list[dict[str, Any]]]) -> tuple[str, float]:
    return group[0], max(map(total, group[1]))


def group_loop(lines: Iterable[str]) -> list[tuple[str, float]]:
    groups = defaultdict(list)
    for line in lines:
        sale = parse(line)
        groups[name_of(sale)].append(sale)
    return list(map(best_of, sorted(groups.items())))


def long_words(event: dict[str, Any]) -> list[str]:
    return [word.upper() for word in event["text"].split() if len(word) > 6]


def events_loop(lines: Iterable[str]) -> list[tuple[str, int]]:
    return sorted(Counter(word for line in lines for word in long_words(loads(line))).items())


def by_names(line: str) -> int:
    row = dict(zip(NAMES, line.split(",")))  # noqa: B905
    return sum([int(row[name]) for name in NAMES])


def known_words(line: str) -> int:
    return line[:5] in VOCABULARY["en" if len(line) % 2 else "de"]


def next_codon(line: str) -> int:
    name, start = line.split()
    return GENOME[name].find("GAT", int(start))


CASES = {
    "map, filter and map in Python": Case(
        SALES, lambda lines: lines.map(parse).filter(is_large).map(total).sum(), chain_loop
    ),
    "twelve steps in Python": twelve_steps(opaque(with_field)),
    "twelve translated steps between": twelve_steps(with_field),
    "foldby in Python": Case(
        SALES, lambda lines: lines.map(parse).foldby(name_of, add_count, 0, add), fold_loop
    ),
    "the same with no combine": Case(
        SALES, lambda lines: lines.map(parse).foldby(name_of, add_count, 0), fold_loop
    ),
    "a mapper and a reducer in Python": Case(
        PROSE, lambda lines: mr.map_reduce(lines, words_of, add_up), job_loop
    ),
    "groupby in Python": Case(
        SALES, lambda lines: lines.map(parse).groupby(name_of).map(best_of), group_loop
    ),
    "words after an opaque parser": Case(
        EVENTS, lambda lines: lines.map(loads).map(long_words).flatten().frequencies(), events_loop
    ),
    "81 fields by name": summed(WIDE, by_names),
    "any of 200 keywords": summed(PROSE, lambda line: any(word in line for word in KEYWORDS)),
    "a list of 2,000 for each language": summed(PROSE, known_words),
    "find in texts of 500 kB": summed(PLACES, next_codon),
}


def speed() -> None:
    print(f"{'':<36}{'loop':>8}{'default':>10}{'/ loop':>8}{'/ vectorize=False':>19}")
    for title, case in CASES.items():
        if os.environ.get("DASKMR_BENCH_ONLY", "") not in title:
            continue
        file, job = case.file(), case.job(mr.read_text(case.file()))
        ways: list[Callable[[], Any]] = [
            lambda: case.loop(file.read_text().splitlines()),  # noqa: B023
            lambda: mr.compute(job, scheduler="sync", history=False).value,  # noqa: B023
            lambda: mr.compute(job, scheduler="sync", history=False, vectorize=False).value,  # noqa: B023
        ]
        runs = [list(map(_timed, ways)) for _ in range(REPEATS)]
        if any(answer != runs[0][0][1] for run in runs for _, answer in run):
            raise SystemExit(f"the answers differ: {title}")
        loop, default, plain = (min(seconds for seconds, _ in own) for own in zip(*runs, strict=True))
        print(
            f"{title:<36}{loop:6.2f} s{default:8.2f} s{default / loop:8.2f}{default / plain:19.2f}",
            flush=True,
        )


def _timed(way: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    answer = way()
    return time.process_time() - started, answer


def _filters() -> tuple[Any, int]:
    lines = mr.read_text(_written("numbers", "\n", range(600_000)))
    for number in range(200):
        lines = lines.filter(lambda line, unwanted=str(number): line != unwanted)
    return lines.count(), 600_000 - 200


def _growing(then: Callable[[Any], Any]) -> tuple[Any, int]:
    lines = mr.read_text(_written("tiny", "\n", range(100_000, 140_000)))
    grown = lines.map(lambda line: line * (450_000 if int(line) >= 139_700 else 1))
    return then(grown).map(len).sum(), 6 * (39_700 + 300 * 450_000)


def _one_line() -> tuple[Any, int]:
    line = mr.read_text(_written("line", " ", (f"w{number * 7919 % 30_000}" for number in range(2_250_000))))
    return line.map(str.split).flatten().frequencies().count(), 30_000


def _written(name: str, separator: str, values: Iterable[object]) -> Path:
    DATA.mkdir(parents=True, exist_ok=True)
    (path := DATA / f"floor-{name}.txt").write_text(separator.join(map(str, values)))
    return path


#: Each gives a job and its answer.
SMALL_WORKERS: dict[str, Callable[[], tuple[Any, int]]] = {
    "200 filters of 4 MB": _filters,
    "lines that grow to 2.7 MB": lambda: _growing(lambda lines: lines),
    "the same, sorted": lambda: _growing(mr.sort),
    "the words of one 15 MB line": _one_line,
}


def memory() -> None:
    timings = {name: measure([sys.executable, __file__, "--job", name], repeats=1) for name in SMALL_WORKERS}
    if restarted := [name for name, one in timings.items() if one.processes > PROCESSES_WITH_NO_RESTART]:
        raise SystemExit(f"a worker was restarted: {', '.join(restarted)}")
    compare("On two workers of 500 MB", timings)


def wide_rows() -> None:
    print("\nMicroseconds for each value, in 200 dicts")
    for write in (mr.write_parquet, mr.write_csv):
        for width in (250, 1_000, 4_000):
            rows = [
                {f"field{at}": at * row if at % 2 else f"s{row}" for at in range(width)} for row in range(200)
            ]
            bag, output = mr.from_sequence(rows, npartitions=1), DATA / "floor-output"
            seconds, _ = _timed(partial(write, bag, output, scheduler="sync", history=False))
            remove(output)
            print(f"  {write.__name__:<14}{width:6,} fields{seconds * 1e6 / 200 / width:8.2f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        job, expected = SMALL_WORKERS[sys.argv[2]]()
        if (found := job.compute(workers=2, memory_limit="500MB", quiet=True)) != expected:
            raise SystemExit(f"the answer is {found:,}, and not {expected:,}")
    else:
        run_cases([speed, memory, wide_rows], sys.argv[1:])
