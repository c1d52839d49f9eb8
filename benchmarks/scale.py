"""How a job grows with its workers and with its tasks. Arguments choose among the cases."""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import corpora
import psutil
from harness import DASKMR, DATA, contest, measure, remove, run_cases

EXAMPLES = Path(__file__).parent.parent / "examples"
MAPS, REDUCES = 10_000, 1_000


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


def planning() -> None:
    """A new process plans a job, and sends it to a stock scheduler that has no workers to start it on."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scheduler.json")
        where = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
        with open(Path(folder, "log"), "wb") as log:
            command = [sys.executable, "-m", "dask", "scheduler", *where, "--scheduler-file", str(file)]
            scheduler = psutil.Popen(command, stderr=log)
        try:
            while not file.exists():
                time.sleep(0.1)
            idle = scheduler.memory_info().rss / 1e6
            source, output = corpora.zipf_text(200), Path(folder, "out")
            driver = measure([sys.executable, __file__, "--submit", source, output, file], output, repeats=1)
            held = scheduler.memory_info().rss / 1e6
        finally:
            scheduler.kill()
            scheduler.wait()
    print(f"\nPlanning and submitting {MAPS:,} maps and {REDUCES:,} reduces, start-up included")
    print(f"  {driver.seconds:.2f} s. The driver peaked at {driver.peak_mb:,.0f} MB.")
    print(f"  The scheduler grew from {idle:,.0f} MB to {held:,.0f} MB.")


def _submit(source: str, output: str, scheduler_file: str) -> None:
    """Ends as soon as the scheduler has taken in every task."""
    import os
    import threading

    from distributed import Client

    import daskmr as mr

    def is_ready(dask_scheduler: Any) -> bool:
        return sum(task.state != "released" for task in dask_scheduler.tasks.values()) > MAPS + REDUCES

    def end_when_ready() -> None:
        while not client.run_on_scheduler(is_ready):
            time.sleep(0.1)
        os._exit(0)

    client = Client(scheduler_file=scheduler_file)
    threading.Thread(target=end_when_ready, daemon=True).start()
    mr.write_text(_word_count(Path(source), MAPS, REDUCES), output, client=client, wait_for_workers=120)


def fan_in() -> None:
    """Every reducer reads from every run, so a shuffle has a cost for each pair of them."""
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
    if sys.argv[1:2] == ["--submit"]:
        _submit(*sys.argv[2:])
    else:
        run_cases([workers, planning, fan_in], sys.argv[1:])
