"""Short jobs under faults, each compared with plain Python in its bytes and its counters.

    python benchmarks/soak.py [FIRST_SEED [LAST_SEED]]

A seed sets the input, the jobs and their outputs, the kind of scratch space, the cache, and the faults:
killed and frozen workers, cut connections, a killed driver whose job is run again, and a store that fails or
is slow. It does not set the timing, so a seed that fails may need several tries to fail again.
"""

from __future__ import annotations

import faulthandler
import logging
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import soak_jobs
from faults import PROCESSES, WORKERS, Cluster
from soak_jobs import JOBS

import daskmr as mr

LINES = 800
#: Dask fails a task that has seen more of its workers die than this.
MOST_FAULTS = 3
CLEANING_SECONDS, STUCK_SECONDS = 10, 15


def do_harm(
    cluster: Cluster, rng: random.Random, seconds: float, over: threading.Event, done: list[str]
) -> None:
    """Up to `MOST_FAULTS` faults. They are `done` if they struck while the job ran."""
    for _ in range(rng.randint(1, MOST_FAULTS)):
        if over.wait(rng.uniform(0.05, 0.6) * seconds):
            return
        done.append(fault := rng.choice(["kill", "kill", "freeze", "cut"]))
        cluster.harm(fault, rng.randrange(WORKERS), seconds / 2)


def kill_a_driver(cluster: Cluster, pause: float, job: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Start the job in another process, and kill that. False means that it had finished."""
    started = PROCESSES.Event()
    options = {**options, "scheduler": cluster.address}
    driver = PROCESSES.Process(target=soak_jobs.run_to_be_killed, args=(started, *job), kwargs=options)
    driver.start()
    started.wait()
    driver.join(pause)
    driver.kill()
    driver.join()
    return driver.exitcode != 0


def problems_of(
    result: mr.Result, lines: list[str], folder: Path, written: list[str], computed: list[str]
) -> Iterator[str]:
    for name, value in zip([*written, *computed], [*result.value[0], *result.value[1]], strict=True):
        pairs, counters = JOBS[name][1](lines)
        if result.counters.get(name) != counters:
            yield f"{name}: wrong counters"
        if name in computed:
            yield from [f"{name}: wrong records"] * (value != pairs)
            continue
        text = "".join(f"{key}\t{item}\n" for key, item in pairs).encode()
        if b"".join(Path(path).read_bytes() for path in value.paths) != text:
            yield f"{name}: wrong bytes"
        if set(os.listdir(folder / name)) != {"_SUCCESS", "_report.json", *value.report["files"]}:
            yield f"{name}: stray files"


def has_left_files(cluster: Cluster) -> bool:
    """Whether scratch files stay on a living worker's disk."""
    deadline = time.monotonic() + CLEANING_SECONDS
    while time.monotonic() < deadline:
        folders = cluster.client.run(lambda dask_worker: dask_worker.local_directory, on_error="ignore")
        if not any(any(Path(folder).glob("daskmr-*")) for folder in folders.values()):
            return False
        time.sleep(0.02)
    return True


def run(cluster: Cluster, seed: int, seconds_a_job: float | None) -> tuple[float, list[str], list[str]]:
    """The seconds that each of its jobs took, what the run had in it, and what was wrong with its result."""
    rng = random.Random(seed)
    lines = [
        f"{rng.randrange(100) * (rng.random() < 0.3)},"
        + " ".join(f"w{rng.randrange(3000):03}" for _ in range(4))
        for _ in range(LINES)
    ]
    names = rng.sample(list(JOBS), rng.choice([1, 1, 1, 1, 1, 2, 2, 3]) if seconds_a_job else len(JOBS))
    count = rng.choice([0, len(names), len(names), rng.randint(0, len(names))])
    written, computed, seconds = names[:count], names[count:], (seconds_a_job or 3600) * len(names)
    with tempfile.TemporaryDirectory(dir=cluster.folder, ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        (folder / "in.txt").write_text("".join(f"{line}\n" for line in lines))
        scratch = rng.choice(["workers", "workers", "folder", "store"])
        places = {"workers": "workers", "folder": folder / "scratch", "store": f"flaky://{folder}/scratch"}
        options: dict[str, Any] = {"scratch": places[scratch]}
        seen = [*names, f"scratch-{scratch}", *["outputs"] * (len(written) > 1)]
        if rng.random() < 0.25:
            options["cache"] = folder / "cache"
            seen.append("cache")
        job = folder, rng.randint(2, 4), written, computed
        cluster.wait_for_workers()
        if seconds_a_job and rng.random() < (0.5 if "cache" in options else 0.05):
            seen += ["driver"] * kill_a_driver(cluster, rng.uniform(0.3, 1.5) * seconds, job, options)
        over, started = threading.Event(), time.monotonic()
        harm = threading.Thread(target=do_harm, args=(cluster, rng, seconds, over, seen))
        harm.start()
        try:
            result = soak_jobs.run(*job, client=cluster.client, **options)
        except mr.JobError as error:
            return 0, seen, [f"failed: {error}"]
        finally:
            over.set()
            harm.join()
        taken = (time.monotonic() - started) / len(names)
        problems = list(problems_of(result, lines, folder, written, computed))
    return taken, seen, problems + ["files left on a worker"] * has_left_files(cluster)


def show_tasks(cluster: Cluster, seed: int) -> None:
    """Say what a slow run is waiting for."""

    def states(dask_scheduler: Any) -> list[str]:
        return [
            f"{task} {task.processing_on or task.who_has or ''}" for task in dask_scheduler.tasks.values()
        ]

    print(f"seed {seed} is slow", *cluster.client.run_on_scheduler(states), sep="\n  ", file=sys.stderr)
    faulthandler.dump_traceback()


def main(first: int = 1, last: int = 1000) -> None:
    seen, bad = Counter[str](), 0
    logging.disable(logging.WARNING)  # Dask's own, about lost results
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Cluster(Path(folder), ["soak_jobs"]) as cluster,
    ):
        clean = min(run(cluster, 0, None)[0] for _ in range(2))
        for seed in range(first, last + 1):
            watchdog = threading.Timer(STUCK_SECONDS, show_tasks, [cluster, seed])
            watchdog.start()
            try:
                seconds, features, problems = run(cluster, seed, clean)
            finally:
                watchdog.cancel()
            seen.update(features)
            bad += bool(problems)
            verdict = "; ".join(problems) or "right"
            print(f"seed {seed:4} {seconds:5.2f} s  {' '.join(features):<70} {verdict}", flush=True)
    runs = last - first + 1
    totals = ", ".join(f"{count} {name}" for name, count in sorted(seen.items()))
    print(f"{runs - bad} of {runs} runs right. In them: {totals}")
    sys.exit(bool(bad))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
