"""The words beside a job's progress bars, which a terminal and a notebook share."""

from __future__ import annotations

from typing import NamedTuple

from daskmr.base.counters import printable
from daskmr.base.errors import shortened
from daskmr.watch.dashboard.messages import Snapshot

_MOST_BARS = 12
_MAX_NAME_LENGTH = 40


class Bar(NamedTuple):
    label: str
    progress: float
    percent: str
    tasks: str
    rate: str
    time: str
    failures: str


def bars_of(job: Snapshot) -> list[Bar]:
    """One bar for each phase. Of a long chain of steps, those around the first that is unfinished."""
    phases = job["phases"]
    current = next((index for index, phase in enumerate(phases) if phase["progress"] < 1), len(phases))
    first = max(min(current - 2, len(phases) - _MOST_BARS), 0)
    return [_bar(phase) for phase in phases[first : first + _MOST_BARS]]


def counters_of(job: Snapshot) -> list[tuple[str, str]]:
    """A label and a value for each of the user's counters that go under the bars."""
    return [
        (f"{_name(group)}: {_name(name)}", f"{value:,}")
        for group, names in job["counters"].items()
        for name, value in names.items()
    ]


def _bar(phase: Snapshot) -> Bar:
    progress, failed = phase["progress"], phase["failed_attempts"]
    if progress == 1:
        time = duration(phase["seconds"])
    else:
        time = f"{duration(phase['seconds_left'])} left" if phase["seconds_left"] else ""
    if phase["bytes"]:
        rate = f"{scaled(phase['bytes_per_second'])}B/s"
    else:
        rate = f"{scaled(phase['records_per_second'])}rec/s" if phase["records"] else ""
    return Bar(
        label=f"{_name(phase['step'])} {phase['phase']}".rstrip(),
        progress=progress,
        percent=f"{int(progress * 100)}%",
        tasks=f"{phase['done']:,}/{phase['tasks']:,}",
        rate=rate,
        time=time,
        failures=f"{failed:,} failed" if failed else "",
    )


def _name(text: str) -> str:
    return shortened(printable(text), _MAX_NAME_LENGTH)


def scaled(number: float) -> str:
    """
    >>> scaled(12_345_678) + "B", scaled(12) + "B"
    ('12.3 MB', '12 B')
    """
    for prefix, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if number >= size:
            return f"{number / size:.1f} {prefix}"
    return f"{number:.3g} "


def duration(seconds: float) -> str:
    """
    >>> duration(1.26), duration(75), duration(7300)
    ('1.3 s', '1 min 15 s', '2 h 1 min')
    """
    minutes, hours = int(seconds // 60), int(seconds // 3600)
    if hours:
        return f"{hours} h {minutes % 60} min"
    return f"{minutes} min {int(seconds % 60)} s" if minutes else f"{seconds:.1f} s"
