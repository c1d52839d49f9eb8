"""How a job grows with its workers and with its tasks. Arguments choose among the cases."""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import corpora
import psutil
from harness import DASKMR, DATA, contest, peak_kb, remove, run_cases

EXAMPLES = Path(__file__).parent.parent / "examples"
MAPS, REDUCES = 10_000, 1_000
SLEEP_SECONDS = 0.5


def workers(megabytes: int = 500) -> None:
    source = corpora.zipf_text(megabytes)

    def on(count: int) -> Any:
        job = [*DASKMR, "run", EXAMPLES / "word_count.py", source, "--workers", count]
        return lambda output: [*job, "-o", output]

    title = f"Word count in plain Python, {megabytes} MB of Zipf text, start-up included"
    contest(title, {"two workers": on(2), "one worker": on(1)}, repeats=1)


def _word_count(source: Path, maps: int, reducers: int) -> Any:
    sys.path.insert(0, str(EXAMPLES))
    from word_count import WordCount

    import daskmr as mr

    lines = mr.read_text(source, split_size=-(-source.stat().st_size // maps))
    assert lines.npartitions == maps
    job = WordCount()
    job.reducers = reducers
    return job(lines)


def scheduler(workers: int = 200, maps: int = MAPS) -> None:
    """A stock scheduler runs a whole job of sleeping tasks, on light workers that share two processes."""
    from distributed import Client

    import daskmr as mr

    def mapper(number: int) -> Iterator[tuple[int, int]]:
        time.sleep(SLEEP_SECONDS)
        yield number, 1

    def reducer(number: int, ones: Iterator[int]) -> Iterator[int]:
        time.sleep(SLEEP_SECONDS * reducers / maps)
        yield sum(ones)

    reducers = min(maps, REDUCES)  # as many as a job gets by default
    numbers = mr.from_sequence(range(maps), npartitions=maps)
    job = mr.map_reduce(numbers, mapper, reducer).sum()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start(*arguments: object) -> psutil.Popen:
            process = psutil.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        file = Path(folder, "scheduler.json")
        where = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
        process = start("-m", "dask", "scheduler", *where, "--scheduler-file", file)
        client = stack.enter_context(Client(scheduler_file=file))
        for _ in range(2):
            start(__file__, "--workers", client.scheduler_info()["address"], workers // 2, folder)
        client.wait_for_workers(workers)
        idle, used = process.memory_info().rss / 1e6, sum(process.cpu_times()[:2])
        result = mr.compute(job, client=client, quiet=True, history=False)
        used, peak = sum(process.cpu_times()[:2]) - used, peak_kb(process.pid) * 1024 / 1e6
    if result.value != maps:
        raise SystemExit(f"the total is {result.value}")
    tasks = sum(step["tasks"] for step in result.report["steps"])
    print(f"\n{maps:,} maps and {reducers:,} reducers, {tasks:,} tasks in all, on {workers} workers")
    driver = peak_kb(os.getpid()) * 1024 / 1e6
    print(f"  The job took {result.report['seconds']:.0f} s. The driver peaked at {driver:,.0f} MB.")
    print(f"  The scheduler used {used:.1f} s of processor time, or {used / tasks * 1000:.2f} ms a task.")
    print(f"  It had {idle:,.0f} MB with idle workers, and peaked at {peak:,.0f} MB.")


async def _light_workers(address: str, count: int, folder: str) -> None:
    import dask
    from distributed import Worker

    # Each would watch the same process, many times a second.
    quiet = {
        "worker.profile.enabled": False,
        "admin.tick.interval": "5s",
        "admin.system-monitor.interval": "10s",
    }
    dask.config.set({f"distributed.{name}": value for name, value in quiet.items()})
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
    started = [await Worker(address, nthreads=1, memory_limit=0, **where) for _ in range(count)]
    await started[0].finished()


def fan_in() -> None:
    """Reducers read from every run, so a shuffle has a cost for each pair of a map and a reducer."""
    import daskmr as mr

    maps, seconds = 200, {}
    for reducers in (10, 10, 200):  # the first run loads the libraries
        output = DATA / "output-0"
        remove(output)
        result = mr.write_text(_word_count(corpora.zipf_text(10), maps, reducers), output, scheduler="sync")
        seconds[reducers] = result.report["seconds"]
        remove(output)
    each = (seconds[200] - seconds[10]) / (maps * (200 - 10))
    print(f"\n{maps} maps on one core: {seconds[10]:.1f} s to 10 reducers, {seconds[200]:.1f} s to 200")
    print(f"  {each * 1000:.2f} ms for each pair of a map and a reducer")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--workers"]:
        asyncio.run(_light_workers(sys.argv[2], int(sys.argv[3]), sys.argv[4]))
    else:
        run_cases([workers, scheduler, fan_in], sys.argv[1:])
