"""Timing jobs inside a running program, side by side, and checking their answers."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from distributed import Client, LocalCluster

#: "script" is a program that gives no options. "cluster" is one whose client is a standing cluster's.
MODES = ["script", "cluster"]
#: A peer's time counts as at least this, since nobody waits for less.
PEER_FLOOR_SECONDS = 0.1

Rows = Sequence[tuple[Any, ...]]


@contextmanager
def standing_cluster(memory_limit: str = "auto") -> Iterator[Client]:
    """Two one-thread workers on loopback. Jobs use them only inside `client.as_current()`."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def time_in_turn(
    jobs: Mapping[str, Callable[[], Rows]], runs: int, check: Callable[[str, Rows], None]
) -> dict[str, float]:
    """Each job's median seconds, after one warm-up. They take turns, and every answer goes to `check`."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + runs):
        for name, job in jobs.items():
            started = time.perf_counter()
            answer = job()
            seconds[name].append(time.perf_counter() - started)
            check(name, answer)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def ratio(ours: float, peer: float) -> float:
    return ours / max(peer, PEER_FLOOR_SECONDS)


def difference(answer: Rows, expected: Rows, *, exact: bool = True) -> str | None:
    """Where an answer first differs from the expected one, if it does.

    An expected float, such as an average, need only be close. Unless `exact`, so need the answer's.
    """

    def same(value: Any, wanted: Any) -> bool:
        if isinstance(wanted, float) or (not exact and isinstance(value, float)):
            return math.isclose(value, wanted, rel_tol=1e-12 if exact else 1e-9)
        return bool(value == wanted)

    if len(answer) != len(expected):
        return f"{len(answer)} rows, not {len(expected)}"
    for number, (row, wanted) in enumerate(zip(answer, expected, strict=True)):
        if len(row) != len(wanted) or not all(map(same, row, wanted)):
            return f"row {number} is {row}, not {wanted}"
    return None


def require_answer(title: str, answer: Rows, expected: Rows, *, exact: bool = True) -> None:
    if found := difference(answer, expected, exact=exact):
        raise SystemExit(f"{title} is wrong: {found}")
