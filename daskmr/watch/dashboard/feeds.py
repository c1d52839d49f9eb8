"""The driver's end: putting a job on the live view, and reading its progress and its logs back."""

from __future__ import annotations

import json
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, Protocol
from urllib.parse import urljoin

from daskmr.base import dask_internals
from daskmr.base.logs import LogFields
from daskmr.base.signals import uninterrupted
from daskmr.io.storage.janitor import removed_if_killed
from daskmr.watch.dashboard import reporter
from daskmr.watch.dashboard.job_view import JobView
from daskmr.watch.dashboard.messages import Ending, Outline, Report, Snapshot, encode, harmless

if TYPE_CHECKING:
    from distributed import Client

# How long a driver waits for the scheduler to answer. A job may have failed because it no longer does.
_PATIENCE_SECONDS = 5
_PATIENCE_AFTER_FAILURE_SECONDS = 1


class News(NamedTuple):
    #: None if the scheduler has forgotten the job.
    job: Snapshot | None
    #: What its tasks have logged since the last news.
    logs: list[LogFields]


class Feed(Protocol):
    #: The address of the MapReduce page.
    link: str | None
    #: What `Reporting.file` is to be.
    file: str | None

    def news(self, in_full: bool) -> News:
        """With what `JobView.snapshot` gives now, or else only `JobView.progress`."""

    def end(self, ending: Ending) -> News:
        """With the job's last snapshot."""


class ClusterFeed:
    """A job on a distributed scheduler, which gets the page if it does not have it yet."""

    file: str | None = None

    def __init__(self, client: Client, outline: Outline, earlier: Sequence[Report]) -> None:
        """`earlier` has the reports of the tasks that finished before the job came here."""
        from daskmr.watch.dashboard.plugin import begin_job

        self._client, self._job_id = client, outline.id
        path = client.run_on_scheduler(begin_job, encode([outline.redacted(), earlier]), client.id)
        reporter.driven_jobs[outline.id] = None
        self.link: str | None = None
        with harmless():
            self.link = page_link(client.dashboard_link, path)

    def news(self, in_full: bool) -> News:
        return self._call("daskmr_news", _PATIENCE_SECONDS, job_id=self._job_id, in_full=in_full)

    def end(self, ending: Ending) -> News:
        del reporter.driven_jobs[self._job_id]
        patience = _PATIENCE_SECONDS if ending.state == "succeeded" else _PATIENCE_AFTER_FAILURE_SECONDS
        return self._call("daskmr_end", patience, ending=encode(ending.redacted()))

    def _call(self, handler: str, seconds: float, **arguments: object) -> News:
        client = self._client
        if client.status != "running":
            raise ConnectionError("the client has lost its scheduler")
        reply = client.sync(
            dask_internals.call_scheduler, client, handler, callback_timeout=seconds, **arguments
        )
        return News(*json.loads(reply))


def page_link(status_link: str, path: str) -> str:
    """The page's address, from that of Dask's first page. A proxy's path stays, and so does a prefix.

    >>> page_link("http://node:8787/status", "/dask/mapreduce")
    'http://node:8787/dask/mapreduce'
    >>> page_link("/user/me/proxy/8787/status", "/mapreduce")
    '/user/me/proxy/8787/mapreduce'
    """
    prefix, _, page = path.rpartition("/")
    folder = urljoin(status_link, ".").rstrip("/")
    return f"{folder.removesuffix(prefix)}{prefix}/{page}"


class LocalFeed:
    """A job on one of Dask's local schedulers. They retry nothing, so a task that has finished is done."""

    link: str | None = None

    def __init__(self, outline: Outline, *, in_other_processes: bool, may_move: bool) -> None:
        """A job that `may_move` to a cluster has its reports kept for that."""
        self._may_move = may_move
        self._view, self._lock = JobView(outline), threading.RLock()
        self._reports = None
        with ExitStack() as stack:
            if in_other_processes:
                with uninterrupted():
                    self._reports = stack.enter_context(tempfile.NamedTemporaryFile(prefix="daskmr-"))
                    stack.enter_context(removed_if_killed(self._reports.name))
            self._cleanup = stack.pop_all()
        self.file = self._reports.name if self._reports else None
        self._unfinished_line = b""
        self._received: list[Report] = []
        reporter.driven_jobs[outline.id] = self._receive

    def news(self, in_full: bool) -> News:
        with self._lock:
            self._read_reports()
            return News(self._view.snapshot() if in_full else self._view.progress(), self._view.take_logs())

    def end(self, ending: Ending) -> News:
        del reporter.driven_jobs[self._view.id]
        with self._lock:
            self._read_reports()
            if self._reports:
                self._reports.close()  # before its janitor goes
            self._cleanup.close()
            return News(self._view.end(ending), self._view.take_logs())

    def hand_over(self) -> list[Report]:
        """End this feed, and give its reports for another."""
        self.end(Ending(self._view.id, "running"))
        return self._received

    def _read_reports(self) -> None:
        if self._reports:
            *lines, self._unfinished_line = (self._unfinished_line + self._reports.read()).split(b"\n")
            for line in lines:
                self._receive(report := Report.from_json(json.loads(line)))
                self._received += [report] * self._may_move

    def _receive(self, report: Report) -> None:
        with self._lock:
            self._view.take_as_final(report)
