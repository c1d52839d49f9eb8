"""What the live view costs: the Python word count with it and without it. The target is under 3%.

python benchmarks/live_counters.py [word_count] [many_counters]
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Iterable, Iterator

import corpora
from harness import DASKMR, DATA, REPEATS, Timing, compare, measure, remove, require_same, run_cases

import daskmr as mr

MEGABYTES = 100


class WordCount(mr.Job):
    def mapper(self, line: str) -> Iterator[tuple[str, int]]:
        words = line.split()
        mr.increment("Words", self.counter_for(line), len(words))
        for word in words:
            yield word, 1

    def reducer(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    combiner = reducer

    def counter_for(self, line: str) -> str:
        return "Seen"


class ManyCounters(WordCount):
    def counter_for(self, line: str) -> str:
        return str(hash(line) % 10_000)


def _cost(title: str, job: type[WordCount]) -> None:
    source = corpora.zipf_text(MEGABYTES)
    outputs = {live: DATA / f"output-live-{live}" for live in (False, True)}
    runs: dict[bool, list[Timing]] = {False: [], True: []}
    # The difference is smaller than a machine's drift, so the two take turns at going first.
    for repeat in range(REPEATS):
        for live in (True, False) if repeat % 2 else (False, True):
            command = ["run", f"{__file__}:{job.__name__}", source, "-o", outputs[live]]
            runs[live].append(
                measure(["env", f"DASK_DASKMR__LIVE={live}", *DASKMR, *command], outputs[live], 1)
            )
    require_same(outputs.values())
    for output in outputs.values():
        remove(output)
    best = {live: min(timings, key=lambda timing: timing.seconds) for live, timings in runs.items()}
    compare(f"{title}, {MEGABYTES} MB, best of {REPEATS}", {"live view off": best[False], "on": best[True]})
    costs = [on.seconds / off.seconds - 1 for off, on in zip(runs[False], runs[True], strict=True)]
    spread = f"{min(costs):+.1%} to {max(costs):+.1%}"
    print(f"  cost by pairs of runs: median {statistics.median(costs):+.1%}, {spread}")


def word_count() -> None:
    _cost("Python word count with one custom counter", WordCount)


def many_counters() -> None:
    _cost("Python word count with 10,000 busy counters", ManyCounters)


if __name__ == "__main__":
    run_cases([word_count, many_counters], sys.argv[1:])
