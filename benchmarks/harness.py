"""Timing whole processes side by side, with their memory, and printing the table."""

from __future__ import annotations

import ctypes
import hashlib
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Figures are those of compiled kernels, however small the input. `first_run.py` measures the other case.
os.environ["DASKMR_COMPILE"] = "always"

#: Generated inputs are kept here between runs, and outputs are written here.
DATA = Path(os.environ.get("DASKMR_BENCH_DATA", Path(__file__).parent / "data"))
REPEATS = int(os.environ.get("DASKMR_BENCH_REPEATS", 3))
DASKMR = [sys.executable, "-m", "daskmr"]
PEERS = Path(__file__).parent / "peers"

#: From the path of an output to the command that writes it.
Contestant = Callable[..., Sequence[object]]

#: The driver, the embedded cluster's host, its scheduler and two workers.
PROCESSES_WITH_NO_RESTART = 5
#: A smaller process only starts another, or waits to remove a folder, and is not counted.
_LEAST_KB = 20_000
_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Timing:
    """The median of some runs of a command."""

    seconds: float
    #: The highest peak of resident memory in any one of its processes, in MB.
    peak_mb: float
    #: How many processes it was seen to have, which goes up if a worker is restarted.
    processes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB"


def measure(command: Sequence[object], output: Path | None = None, repeats: int = REPEATS) -> Timing:
    """Time a command from start to exit. `output` is removed before each run, off the clock."""
    return measure_in_turn([(command, output)], repeats)[0]


def measure_in_turn(
    commands: Sequence[tuple[Sequence[object], Path | None]], repeats: int = REPEATS
) -> list[Timing]:
    """`measure` for several commands. They take turns, so that a drift in the machine's speed hits all."""
    runs: list[list[Timing]] = [[] for _ in commands]
    for _ in range(repeats):
        for own, (command, output) in zip(runs, commands, strict=True):
            if output is not None:
                remove(output)
            own.append(_run_once([str(word) for word in command]))
    return list(map(_median, runs))


def _median(runs: Sequence[Timing]) -> Timing:
    seconds = statistics.median(run.seconds for run in runs)
    return Timing(seconds, max(run.peak_mb for run in runs), max(run.processes for run in runs))


def _run_once(command: list[str]) -> Timing:
    peaks: dict[int, int] = {}
    # A script's embedded cluster is not its child. This makes it ours.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    earlier = set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        done = os.pidfd_open(process.pid)
        while not _ended(done):
            with suppress(psutil.Error, OSError):
                for member in set(psutil.Process().children(recursive=True)) - earlier:
                    peaks[member.pid] = max(peaks.get(member.pid, 0), peak_kb(member.pid))
        seconds = time.perf_counter() - started
        os.close(done)
        if process.wait():
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    processes = sum(peak > _LEAST_KB for peak in peaks.values())
    return Timing(seconds, max(peaks.values(), default=0) * 1024 / 1e6, processes)


def _ended(pidfd: int) -> bool:
    return bool(select.select([pidfd], [], [], _POLL_SECONDS)[0])


def peak_kb(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def parts(output: Path) -> list[Path]:
    """An output's files in order: the file itself, or a folder's parts."""
    return sorted(output.glob("part*")) if output.is_dir() else [output]


def digest(output: Path) -> str:
    """A hash of an output's parts, end to end."""
    hashed = hashlib.sha256()
    for part in parts(output):
        with part.open("rb") as file:
            while chunk := file.read(2**22):
                hashed.update(chunk)
    return hashed.hexdigest()


def unordered_digest(output: Path) -> str:
    """A hash of an output's lines that does not depend on their order."""
    total = 0
    for part in parts(output):
        with part.open("rb") as lines:
            total += sum(map(zlib.crc32, lines))
    return f"{total} in {sum(part.stat().st_size for part in parts(output))} bytes"


def require_same(outputs: Iterable[Path], *, ordered: bool = True) -> None:
    digests = {str(output): (digest if ordered else unordered_digest)(output) for output in outputs}
    if len(set(digests.values())) != 1:
        raise SystemExit(f"the outputs differ: {digests}")


def compare(title: str, timings: dict[str, Timing]) -> None:
    """Print timings, each as a multiple of the first."""
    base = next(iter(timings.values())).seconds
    print(f"\n{title}")
    for name, timing in timings.items():
        print(
            f"  {name:<34}{timing.seconds:8.2f} s{timing.seconds / base:8.2f} x{timing.peak_mb:8,.0f} MB",
            flush=True,
        )


def peer(file: str, function: str, *sources: Path) -> Contestant:
    return lambda output: [sys.executable, PEERS / f"{file}.py", function, *sources, output]


def contest(
    title: str, contestants: dict[str, Contestant], repeats: int = REPEATS, *, ordered: bool = True
) -> None:
    """Time some commands, check that they all wrote the same lines, and print the table."""
    outputs = {name: DATA / f"output-{number}" for number, name in enumerate(contestants)}
    commands = [(command(outputs[name]), outputs[name]) for name, command in contestants.items()]
    timings = dict(zip(contestants, measure_in_turn(commands, repeats), strict=True))
    require_same(outputs.values(), ordered=ordered)
    for output in outputs.values():
        remove(output)
    compare(title, timings)


def run_cases(cases: Sequence[Callable[[], None]], chosen: Sequence[str]) -> None:
    """Run the cases that are named, or all of them."""
    by_name = {case.__name__: case for case in cases}
    if unknown := set(chosen) - set(by_name):
        raise SystemExit(f"no such case: {', '.join(unknown)}. The cases are {', '.join(by_name)}.")
    for name in chosen or by_name:
        by_name[name]()
