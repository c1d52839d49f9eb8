"""The jobs of `soak.py`, each beside the same computation in plain Python. Lines are `user,word word ...`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import add, itemgetter
from pathlib import Path
from typing import Any

import daskmr as mr

#: Pairs, and the counters of the job's own group.
Answer = tuple[list[tuple[Any, Any]], dict[str, int]]


def words(line: str) -> Iterator[tuple[str, int]]:
    mr.increment("two_rounds", "lines")
    for word in line.partition(",")[2].split():
        yield word, 1


def total(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    mr.increment("two_rounds", "words")
    yield word, sum(counts)


def by_ending(pair: tuple[str, int]) -> Iterator[tuple[str, str]]:
    yield pair[0][-2:], f"{pair[0]}={pair[1]}"


def listed(ending: str, entries: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Its output shows the order of its values."""
    yield ending, " ".join(entries)


def two_rounds(lines: Any) -> Any:
    return mr.map_reduce(mr.map_reduce(lines, words, total), by_ending, listed)


def plain_two_rounds(lines: list[str]) -> Answer:
    counts, endings = (
        Counter(word for line in lines for word in line.split(",")[1].split()),
        defaultdict(list),
    )
    for word in sorted(counts):
        endings[word[-2:]].append(f"{word}={counts[word]}")
    pairs = [(ending, " ".join(entries)) for ending, entries in sorted(endings.items())]
    return pairs, {"lines": len(lines), "words": len(counts)}


def is_even(fields: list[str]) -> bool:
    mr.increment("on_columns", "lines")
    return int(fields[0]) % 2 == 0


def on_columns(lines: Any) -> Any:
    pairs = lines.map(lambda line: line.split(",")).filter(is_even).map(lambda row: (row[1][:4], len(row[1])))
    return pairs.foldby(itemgetter(0), lambda length, pair: length + pair[1], 0, add, 0)


def plain_on_columns(lines: list[str]) -> Answer:
    lengths: Counter[str] = Counter()
    for user, text in (line.split(",") for line in lines):
        if int(user) % 2 == 0:
            lengths[text[:4]] += len(text)
    return sorted(lengths.items()), {"lines": len(lines)}


def by_user(line: str) -> tuple[int, str]:
    mr.increment("hot_join", "lines")
    return int(line.partition(",")[0]), line


def hot_join(lines: Any) -> Any:
    """Most lines are user 0's, so that key is spread over the reducers."""
    names = mr.from_sequence([(user, f"user {user}") for user in range(0, 100, 3)], npartitions=1)
    return mr.join(names, lines.map(by_user), "right").map(lambda row: (row[1][0] or "nobody", row[1][1]))


def plain_hot_join(lines: list[str]) -> Answer:
    pairs = sorted(((int(line.split(",")[0]), line) for line in lines), key=itemgetter(0))
    return [("nobody" if user % 3 else f"user {user}", line) for user, line in pairs], {"lines": len(lines)}


JOBS = {
    "two_rounds": (two_rounds, plain_two_rounds),
    "on_columns": (on_columns, plain_on_columns),
    "hot_join": (hot_join, plain_hot_join),
}


def run(folder: Path, splits: int, written: list[str], computed: list[str], **options: Any) -> mr.Result:
    """One run of several jobs. Some write an output, and the others give their records to the driver."""
    source = folder / "in.txt"
    lines = mr.read_text(source, split_size=source.stat().st_size // splits + 1)
    outputs = [
        mr.write_text(JOBS[name][0](lines), folder / name, overwrite=True, compute=False) for name in written
    ]
    return mr.compute(
        [outputs, [JOBS[name][0](lines) for name in computed]], quiet=True, history=False, **options
    )


def run_to_be_killed(started: Any, *arguments: Any, **options: Any) -> None:
    started.set()
    run(*arguments, **options)
