"""Progress bars in a notebook's cell: plain HTML, updated in place, which needs no widget extension."""

from __future__ import annotations

import threading
from html import escape

from IPython.display import display

from daskmr.watch.dashboard.messages import Snapshot
from daskmr.watch.progress.bars import Bar, bars_of, counters_of

_LEFT = 'style="text-align: left"'


class NotebookDisplay:
    def __init__(self, link: str | None) -> None:
        self._link = link
        self._job: Snapshot | None = None
        self._lock = threading.Lock()
        # Made in the cell's own thread, so that it lands in that cell. Updates find it by its id.
        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, job: Snapshot) -> None:
        with self._lock:
            self._job = job
            self._update(job, counters_of(job))

    def clear(self) -> None:
        """Log lines go below the bars, so there is nothing to do."""

    def close(self) -> None:
        """Live counters go, since the `Result` has the exact ones."""
        with self._lock:
            if self._job and self._handle:
                self._update(self._job, [])
            self._handle = None

    def _update(self, job: Snapshot, counters: list[tuple[str, str]]) -> None:
        if self._handle is None:
            return
        bars = bars_of(job)
        rows = [
            *map(_bar_row, bars),
            *(f"<tr><td {_LEFT}>{escape(name)}</td><td>{value}</td></tr>" for name, value in counters),
        ]
        html = f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
        lines = [f"{bar.label}  {bar.percent}  {bar.tasks}  {bar.time}" for bar in bars]
        if self._link:
            html += f'<a href="{escape(self._link)}" target="_blank">Dashboard</a>'
            lines.append(f"Dashboard: {self._link}")
        self._handle.update({"text/html": html, "text/plain": "\n".join(lines)}, raw=True)


def _bar_row(bar: Bar) -> str:
    figures = "".join(
        f"<td>{text}</td>" for text in (bar.percent, bar.tasks, bar.rate, bar.time, bar.failures)
    )
    meter = f'<progress value="{bar.progress}" max="1" style="width: 16em"></progress>'
    return f"<tr><td {_LEFT}>{escape(bar.label)}</td><td>{meter}</td>{figures}</tr>"
