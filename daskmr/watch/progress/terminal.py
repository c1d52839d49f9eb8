"""Progress bars on standard error. Jobs that run at once share one live region, since a terminal has one."""

from __future__ import annotations

import threading
from typing import ClassVar

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from daskmr.watch.dashboard.messages import Snapshot
from daskmr.watch.progress.bars import bars_of, counters_of

# A briefer job leaves nothing behind, so that a loop of small ones does not fill the screen.
_KEPT_AFTER_SECONDS = 1.0
_WIDEST_BAR, _NARROWEST_BAR = 40, 5


class TerminalDisplay:
    _lock = threading.Lock()
    _open: ClassVar[dict[TerminalDisplay, RenderableType]] = {}
    _live: ClassVar[Live]

    def __init__(self, link: str | None) -> None:
        """The link shows above the bars for as long as they move."""
        self._link = [Text(f"Dashboard: {link}", overflow="fold")] if link else []
        self._job: Snapshot | None = None
        with self._lock:
            if not self._open:
                # Standard output may be carrying the job's records, so it is left alone.
                TerminalDisplay._live = Live(
                    console=Console(stderr=True),
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            self._open[self] = Group()

    def show(self, job: Snapshot) -> None:
        with self._lock:
            if self in self._open:
                self._job = job
                self._open[self] = Group(*self._link, _bars(job, self._live.console.width), _counters(job))
                self._live.update(Group(*self._open.values()), refresh=True)

    def clear(self) -> None:
        with self._lock:
            self._live.update(Group(), refresh=True)

    def close(self) -> None:
        with self._lock:
            del self._open[self]
            console = self._live.console
            if self._open:
                self._live.update(Group(*self._open.values()), refresh=True)
            else:
                self._live.stop()
            if self._job and self._job["seconds"] >= _KEPT_AFTER_SECONDS:
                console.print(_bars(self._job, console.width))


def _bars(job: Snapshot, width: int) -> Table:
    bars = bars_of(job)
    # The figures' columns have room to grow, so that the bars keep their length as the job goes on.
    figures = {"percent": 4, "tasks": 0, "rate": 12, "time": 11, "failures": 0}
    widths = {
        name: max([least, *(len(getattr(bar, name)) for bar in bars)]) for name, least in figures.items()
    }
    taken = max((len(bar.label) for bar in bars), default=0) + sum(widths.values()) + len(widths) + 2
    length = max(min(width - taken, _WIDEST_BAR), _NARROWEST_BAR)
    columns = [Column(justify="right", width=size, no_wrap=True) for size in widths.values() if size]
    table = Table.grid(Column(overflow="ellipsis"), Column(width=length), *columns, padding=(0, 1))
    for bar in bars:
        table.add_row(
            Text(bar.label, no_wrap=True, overflow="ellipsis"),
            ProgressBar(1, bar.progress, length, complete_style="blue", finished_style="green"),
            *(
                Text(getattr(bar, name), "red" if name == "failures" else "")
                for name in widths
                if widths[name]
            ),
        )
    return table


def _counters(job: Snapshot) -> Table:
    table = Table.grid(Column(no_wrap=True, style="dim"), Column(justify="right"), padding=(0, 2))
    for label, value in counters_of(job):
        table.add_row(Text(f"  {label}"), Text(value))
    return table
