"""Plain Python jobs against DuckDB's SQL and a plain loop, timed inside a running program.

python benchmarks/plain_python.py --megabytes 20
python benchmarks/plain_python.py --megabytes 500 --mode script --peers duckdb --runs 1 --cap 20
python benchmarks/plain_python.py --megabytes 4 --mode processor --jobs sessions mean_price --explain

The suite "real" has 30 jobs in the shapes of public programs, and "tutorial" has 12 as tutorials write them.
The mode "processor" gives processor time in this process, with DuckDB on one thread.
Every answer is checked against DuckDB's.
"""

from __future__ import annotations

import argparse
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import psutil
from harness import DATA, REPEATS, digest, remove
from in_process import MODES, difference, standing_cluster
from real_jobs import SUITES
from real_jobs.case import Case

import daskmr as mr

#: "unvectorized" is daskmr with `vectorize=False`.
PEERS = ["duckdb", "loop", "unvectorized"]
#: A job first runs, off the clock, on an input of at most this size, so that its kernels are compiled.
WARM_UP_MEGABYTES = 20
_IDLE_PERCENT = 25


class _CapReached(KeyboardInterrupt):
    """Stops a job as Ctrl-C does, so that it cleans up."""


@contextmanager
def _capped(seconds: float, mode: str) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _CapReached

    is_processor = mode == "processor"
    timer = signal.ITIMER_PROF if is_processor else signal.ITIMER_REAL
    signal.signal(signal.SIGPROF if is_processor else signal.SIGALRM, stop)
    signal.setitimer(timer, seconds)
    try:
        yield
    except _CapReached:
        # Its last tasks run on, and would slow the next job.
        deadline = time.monotonic() + seconds
        while not is_processor and psutil.cpu_percent(0.5) > _IDLE_PERCENT and time.monotonic() < deadline:
            pass
        raise
    finally:
        signal.setitimer(timer, 0)


def _time_case(
    case: Case, mode: str, run_options: dict[str, Any], options: argparse.Namespace
) -> tuple[dict[str, float], list[str]]:
    """Each contestant's median seconds, and what went wrong. One that reaches the cap counts as the cap."""
    clock = time.process_time if mode == "processor" else time.perf_counter
    source = case.make_input(options.megabytes)
    digest(source)  # so that nobody has to wait for the disk
    with (
        duckdb.connect(config={"threads": 1} if mode == "processor" else {}) as connection,
        tempfile.TemporaryDirectory(dir=DATA) as folder,
    ):
        output = Path(folder, "output")
        # DuckDB is first, since its answer is the expected one.
        runners = {
            "duckdb": partial(case.on_duckdb, connection=connection),
            "daskmr": partial(case.on_daskmr, **run_options),
        }
        for run in runners.values():
            run(case.make_input(min(options.megabytes, WARM_UP_MEGABYTES)), output)
            remove(output)
        if "loop" in options.peers and case.loop:
            runners["loop"] = case.in_a_loop
        if "unvectorized" in options.peers:
            runners["unvectorized"] = partial(case.on_daskmr, **run_options, vectorize=False)

        seconds: dict[str, list[float]] = {name: [] for name in runners}
        expected, faults = None, []
        for _ in range(options.runs):
            for name, run in list(runners.items()):
                started = clock()
                try:
                    with _capped(0 if name == "duckdb" else options.cap, mode):
                        returned = run(source, output)
                except _CapReached:
                    seconds[name] = [options.cap]
                    faults.append(f"{name} was stopped at the cap")
                    del runners[name]
                else:
                    seconds[name].append(clock() - started)
                    answer = case.answer(returned, output, connection)
                    expected = answer if expected is None else expected
                    if found := difference(answer, expected, exact=False):
                        faults.append(f"{name} is WRONG: {found}")
                remove(output)
    return {name: statistics.median(times) for name, times in seconds.items()}, faults


def _print_table(
    title: str, cases: Sequence[Case], mode: str, run_options: dict[str, Any], options: argparse.Namespace
) -> bool:
    """True if every answer was right. A ratio is daskmr's time over the peer's."""
    ratios: dict[str, dict[str, float]] = {peer: {} for peer in options.peers}
    is_right = True
    print(f"\n{title}, {options.megabytes} MB, {mode}, median of {options.runs}")
    print(f"  {'Job':<22}{'daskmr':>10}" + "".join(f"{peer:>22}" for peer in ratios))
    for case in cases:
        if options.explain:
            print(case.bag(case.make_input(options.megabytes)).explain())
        try:
            seconds, faults = _time_case(case, mode, run_options, options)
        except mr.JobError as error:
            print(f"  {case.name:<22}FAILED, and is left out of the means: {error}", flush=True)
            is_right = False
            continue
        ours = seconds["daskmr"]
        row = f"  {case.name:<22}{ours:8.2f} s"
        for peer, own in ratios.items():
            if peer in seconds:
                own[case.name] = ours / seconds[peer]
            row += f"{seconds[peer]:10.2f} s{own[case.name]:8.2f} x" if peer in seconds else " " * 22
        print(row.rstrip(), *dict.fromkeys(faults), sep="  ", flush=True)
        is_right &= not any("WRONG" in fault for fault in faults)
    for peer, own in ratios.items():
        if own:
            mean, worst = statistics.geometric_mean(own.values()), max(own, key=own.__getitem__)
            print(f"  Against {peer}: geometric mean {mean:.2f} x, worst {own[worst]:.2f} x ({worst})")
    return is_right


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    names = [case.name for cases in SUITES.values() for case in cases]
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--jobs", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--megabytes", type=int, default=20, help="the size of each input")
    parser.add_argument(
        "--mode", nargs="*", choices=[*MODES, "processor"], default=MODES, help="none: make inputs"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["duckdb", "loop"])
    parser.add_argument("--runs", type=int, default=REPEATS, help="timed runs, after a warm-up")
    parser.add_argument("--cap", type=float, default=0, help="stop a run after this many seconds")
    parser.add_argument("--explain", action="store_true", help="print each job's plan")
    options = parser.parse_args()
    if options.runs < 1 or options.megabytes < 1 or options.cap < 0:
        parser.error("--runs and --megabytes must be at least 1, and --cap at least 0")
    return options


def main() -> None:
    options = _options()
    chosen = {suite: [case for case in SUITES[suite] if case.name in options.jobs] for suite in options.suite}
    makers = {case.make_input for cases in chosen.values() for case in cases}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda make: make(options.megabytes), makers))
    is_right = True
    for mode in options.mode:
        # A cluster's threads would keep a script from its head start, so each mode has a process of its own.
        if options.mode[1:]:
            is_right &= subprocess.run([sys.executable, *sys.argv, "--mode", mode]).returncode == 0
            continue
        with standing_cluster() if mode == "cluster" else nullcontext() as client:
            run_options = {"script": {}, "cluster": {"client": client}, "processor": {"scheduler": "sync"}}[
                mode
            ]
            for suite, cases in chosen.items():
                if cases:
                    is_right &= _print_table(f"The {suite} jobs", cases, mode, run_options, options)
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
