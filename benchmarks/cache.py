"""What a cache costs and saves for a job in plain Python over 100 files, against a run with none."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator

from corpora import zipf_text
from harness import DASKMR, DATA, Timing, compare, measure, remove, require_same

import daskmr as mr

FILES = 100
ENDING = re.compile(r"(ing|ed|es|s)$")


class Stems(mr.Job):
    """Its mapper and its combiner run in Python, which is when a cache is worth having."""

    def mapper(self, line: str) -> Iterator[tuple[str, int]]:
        for word in unicodedata.normalize("NFKD", line).casefold().split():
            yield ENDING.sub("", word), 1

    def reducer(self, stem: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield stem, sum(counts)

    combiner = reducer


def main(megabytes: int) -> None:
    work = DATA / "cache"
    remove(work)
    (folder := work / "input").mkdir(parents=True)
    with zipf_text(megabytes).open("rb") as text:
        files = [b"".join(text.readlines(megabytes * 10**6 // (FILES + 1))) for _ in range(FILES + 1)]
    for number in range(FILES + 1):
        (folder / f"{number:03}.txt").write_bytes(files[number])
    (folder / "050.txt").unlink()

    def timed(name: str, *options: object) -> Timing:
        command = [*DASKMR, "run", __file__, folder, "-o", work / name, "--no-vectorize", *options]
        return measure(command, repeats=1)

    cached = "--cache", work / "cache"
    timings = {"no cache": timed("plain"), "first run": timed("first", *cached)}
    timings["nothing changed"] = timed("again", *cached)
    require_same([work / "plain", work / "first", work / "again"])
    compare(f"Stems of {megabytes} MB in {FILES} files", timings)
    (folder / "050.txt").write_bytes(files[50])
    compare("One new file", {"no cache": timed("grown-plain"), "with the cache": timed("grown", *cached)})
    require_same([work / "grown-plain", work / "grown"])
    remove(work)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
