"""Kills workers at random during a job of two shuffles, and checks its output and counters each time.

    python benchmarks/soak.py [FIRST_SEED [LAST_SEED]]

A seed sets the input, the number of splits, and which workers are killed or frozen at what times.
The answer to compare with comes from a `Counter` in this process.
"""

from __future__ import annotations

import logging
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster

import daskmr as mr

WORKERS, LINES = 3, 20_000
#: Dask fails a task that has seen more of its workers die than this.
MOST_FAULTS = 3


def words(line: str) -> Iterator[tuple[str, int]]:
    mr.increment("Soak", "lines")
    for word in line.split():
        yield word, 1


def total(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    mr.increment("Soak", "words")
    yield word, sum(counts)


def by_ending(pair: tuple[str, int]) -> Iterator[tuple[str, str]]:
    yield pair[0][-3:], f"{pair[0]}={pair[1]}"


def listed(ending: str, entries: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Its output shows the order of its values."""
    mr.increment("Soak", "endings")
    yield ending, " ".join(entries)


def expected(lines: list[str]) -> tuple[bytes, dict[str, int]]:
    counts, endings = Counter(word for line in lines for word in line.split()), defaultdict(list)
    for word in sorted(counts):
        endings[word[-3:]].append(f"{word}={counts[word]}")
    text = "".join(f"{ending}\t{' '.join(entries)}\n" for ending, entries in sorted(endings.items()))
    return text.encode(), {"lines": len(lines), "words": len(counts), "endings": len(endings)}


def do_harm(cluster: Any, rng: random.Random, seconds: float, over: threading.Event, done: list[str]) -> None:
    """Up to `MOST_FAULTS` faults, the first within `seconds`. A killed worker's nanny starts another."""
    for number in range(rng.randint(1, MOST_FAULTS)):
        pause, victim = rng.uniform(0, seconds), rng.randrange(WORKERS)
        fault = "freeze" if number and rng.random() < 0.3 else "kill"
        if over.wait(pause):
            return
        process = cluster.workers[victim].process
        # A nanny gives up for good if its worker is killed while it starts.
        if process is None or process.status.name != "running" or (pid := process.pid) is None:
            continue
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
            done.append(fault)
            if fault == "freeze":
                time.sleep(seconds / 2)
                os.kill(pid, signal.SIGCONT)


def run(cluster: Any, client: Any, seed: int, seconds: float | None) -> tuple[float, list[str], list[str]]:
    """How long the job took, the faults that struck while it ran, and what was wrong with its result."""
    rng, faults = random.Random(seed), list[str]()
    lines = [" ".join(f"w{rng.randrange(60_000):03}" for _ in range(10)) for _ in range(LINES)]
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.txt"), Path(folder, "out")
        source.write_text("".join(f"{line}\n" for line in lines))
        bag = mr.read_text(source, split_size=source.stat().st_size // rng.randint(3, 12))
        bag = mr.map_reduce(mr.map_reduce(bag, words, total), by_ending, listed)
        client.wait_for_workers(WORKERS, timeout=60)
        over = threading.Event()
        harm = threading.Thread(target=do_harm, args=(cluster, rng, seconds or 3600, over, faults))
        harm.start()
        try:
            result = mr.write_text(bag, output, client=client, quiet=True)
        except mr.JobError as error:
            return 0, faults, [f"failed: {error}"]
        finally:
            over.set()
            harm.join()
        text, counters = expected(lines)
        checks = {
            "wrong bytes": b"".join(Path(path).read_bytes() for path in result.paths) == text,
            "wrong counters": result.counters["Soak"] == counters,
            "stray files": set(os.listdir(output)) == {"_SUCCESS", "_report.json", *result.report["files"]},
        }
    return result.report["seconds"], faults, [problem for problem, passed in checks.items() if not passed]


def main(first: int = 1, last: int = 50) -> None:
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    # Or a LocalCluster drops a nanny for good, if its worker is down again 15 s after a kill.
    dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"})
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=WORKERS, threads_per_worker=1, silence_logs=logging.CRITICAL, **where
        ) as cluster,
        Client(cluster) as client,
    ):
        clean = min(run(cluster, client, 0, None)[0] for _ in range(2))
        struck, bad = Counter[str](), 0
        for seed in range(first, last + 1):
            seconds, faults, problems = run(cluster, client, seed, 0.9 * clean)
            struck.update(faults)
            bad += bool(problems)
            verdict = "; ".join(problems) or "right"
            print(
                f"seed {seed:3}  {seconds:5.1f} s  {' '.join(faults) or 'no fault':<20}{verdict}", flush=True
            )
    runs = last - first + 1
    print(f"{runs - bad} of {runs} runs right, through {struck['kill']} kills and {struck['freeze']} freezes")
    sys.exit(bool(bad))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
