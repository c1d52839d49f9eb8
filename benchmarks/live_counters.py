"""What the live view and the history cost: a word count with them and without. The target is under 3%.

python benchmarks/live_counters.py [word_count] [many_counters] [processor_time]
"""

from __future__ import annotations

import statistics
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import corpora
import dask
from harness import DASKMR, DATA, REPEATS, Timing, compare, measure, remove, require_same, run_cases

import daskmr as mr
from daskmr.runtime.cluster.embedded import running_cluster

MEGABYTES = 100
HISTORY = DATA / "history"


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
            history = f"DASKMR_HISTORY={HISTORY if live else 'off'}"
            runs[live].append(
                measure(["env", f"DASK_DASKMR__LIVE={live}", history, *DASKMR, *command], outputs[live], 1)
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


def processor_time() -> None:
    """Elapsed time is noisier than the cost. The processor time outside workers' task threads is not.

    It holds all of the live view's work but each task's first and last report.
    """
    source, output = corpora.zipf_text(MEGABYTES), DATA / "output-live"
    print(f"\nProcessor time outside tasks, as a share of that inside them, {MEGABYTES} MB")
    with running_cluster(None, None) as cluster:
        WordCount().run(mr.read_text(__file__, split_size=500), quiet=True, history=False)  # does the imports
        for job in (WordCount, ManyCounters):
            shares = {}
            for live in (False, True):
                remove(output)
                before = _processor_seconds(cluster.client)
                with dask.config.set({"daskmr.live": live}):
                    job().run(source, output, quiet=True, history=live and HISTORY, vectorize=False)
                after = _processor_seconds(cluster.client)
                total, in_tasks = after[0] - before[0], after[1] - before[1]
                shares[live] = total / in_tasks - 1
            off, on = shares.values()
            print(f"  {job.__name__:<14} off {off:.1%}, on {on:.1%}: cost {on - off:+.1%}")
    remove(output)


def _processor_seconds(client: Any) -> tuple[float, float]:
    """So far: in the driver, the scheduler and the workers; and in the workers' task threads."""

    def in_task_threads() -> float:
        threads = [thread for thread in threading.enumerate() if "Dask-Default" in thread.name]
        return sum(time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0)) for thread in threads)

    workers = client.run(lambda: time.process_time()).values()
    total = time.process_time() + client.run_on_scheduler(lambda: time.process_time()) + sum(workers)
    return total, sum(client.run(in_task_threads).values())


if __name__ == "__main__":
    run_cases([word_count, many_counters, processor_time], sys.argv[1:])
