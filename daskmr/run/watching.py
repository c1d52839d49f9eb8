"""Letting people watch a job: on the dashboard, and as a progress bar in a terminal or a notebook."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import dask

from daskmr import context
from daskmr.dashboard.feeds import ClusterFeed, Feed, LocalFeed
from daskmr.dashboard.messages import Ending, harmless, shortened
from daskmr.errors import JobError, summarize
from daskmr.plan.fusion import Plan
from daskmr.run.outline import outline_of

_REFRESH_SECONDS = 0.25

_announced: set[str] = set()


class Display(Protocol):
    def show(self, job: dict[str, Any]) -> None:
        """Draw what `JobView.progress` gave."""

    def close(self) -> None: ...


class Watch:
    """All that is shown of one job. Nothing that goes wrong in here reaches the job."""

    def __init__(self, job_id: str, quiet: bool | None) -> None:
        self._job_id = job_id
        # A job that a task starts would draw over its parent.
        self._quiet = True if context.CURRENT.get() else quiet
        self._feed: Feed | None = None

    @property
    def live(self) -> bool:
        """Whether anything listens to what tasks report."""
        return self._feed is not None

    @contextmanager
    def running(self, client: Any, plan: Plan, name: str) -> Iterator[None]:
        """Put the job on the dashboard, and draw its progress until the block ends."""
        display = None
        with harmless():
            display = self._begin(client, plan, name)
        if display is None:
            yield
            return
        stopped = threading.Event()
        painter = threading.Thread(target=self._paint, args=(display, stopped), daemon=True)
        painter.start()
        try:
            yield
            stopped.set()
            painter.join()
            self._draw(display)
        finally:
            stopped.set()
            with harmless():
                display.close()

    def end(self, counters: dict[str, dict[str, int]], error: BaseException | None) -> None:
        if error is None:
            ending = Ending(self._job_id, "succeeded", counters)
        elif isinstance(error, Exception):
            message = error if isinstance(error, JobError) else summarize(error)
            ending = Ending(self._job_id, "failed", error=shortened(message))
        else:
            ending = Ending(self._job_id, "killed", error="The job was interrupted.")
        with harmless():
            if self._feed:
                self._feed.end(ending)

    def _begin(self, client: Any, plan: Plan, name: str) -> Display | None:
        if not dask.config.get("daskmr.live", True):
            return None
        notebook, terminal = (False, False) if self._quiet else (_in_notebook(), sys.stderr.isatty())
        if client is not None:
            self._feed = ClusterFeed(client, outline_of(plan, self._job_id, name))
        elif notebook or terminal:
            self._feed = LocalFeed(outline_of(plan, self._job_id, name))
        link = self._feed.link if self._feed else None
        if notebook:
            from daskmr.progress.notebook import NotebookDisplay

            return NotebookDisplay(link)
        if link and link not in _announced and (terminal or self._quiet is False):
            _announced.add(link)
            print(f"Dashboard: {link}", file=sys.stderr, flush=True)
        if terminal:
            from daskmr.progress.terminal import TerminalDisplay

            return TerminalDisplay()
        return None

    def _paint(self, display: Display, stopped: threading.Event) -> None:
        self._draw(display)
        while not stopped.wait(_REFRESH_SECONDS):
            self._draw(display)

    def _draw(self, display: Display) -> None:
        with harmless():
            if self._feed and (job := self._feed.progress()):
                display.show(job)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
