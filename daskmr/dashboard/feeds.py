"""The driver's end: putting a job on the live view, and reading its progress back."""

from __future__ import annotations

import json
import threading
from typing import Any, Protocol
from urllib.parse import urljoin

from daskmr.dashboard import reporter
from daskmr.dashboard.job_view import JobView
from daskmr.dashboard.messages import Ending, Outline, Report, encode, harmless

# How long a driver waits for the scheduler to answer. A job may have failed because it no longer does.
_PATIENCE_SECONDS = 5
_PATIENCE_AFTER_FAILURE_SECONDS = 1


class Feed(Protocol):
    #: The address of the MapReduce page.
    link: str | None

    def progress(self) -> dict[str, Any] | None:
        """What `JobView.progress` gives now."""

    def end(self, ending: Ending) -> None: ...


class ClusterFeed:
    """A job on a distributed scheduler, which gets the page if it does not have it yet."""

    def __init__(self, client: Any, outline: Outline) -> None:
        from daskmr.dashboard.plugin import begin_job

        self._client, self._job_id = client, outline.id
        path = client.run_on_scheduler(begin_job, encode(outline), client.id)
        self.link: str | None = None
        with harmless():
            self.link = page_link(client.dashboard_link, path)

    def progress(self) -> dict[str, Any] | None:
        reply = self._call("daskmr_progress", _PATIENCE_SECONDS, job_id=self._job_id)
        return json.loads(reply)

    def end(self, ending: Ending) -> None:
        patience = _PATIENCE_SECONDS if ending.state == "succeeded" else _PATIENCE_AFTER_FAILURE_SECONDS
        self._call("daskmr_end", patience, ending=encode(ending))

    def _call(self, handler: str, seconds: float, **arguments: Any) -> Any:
        client = self._client
        if client.status != "running":
            raise ConnectionError("the client has lost its scheduler")
        return client.sync(getattr(client.scheduler, handler), callback_timeout=seconds, **arguments)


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
    """A job on one of Dask's local schedulers. Tasks in other processes are seen only as they end."""

    link: str | None = None

    def __init__(self, outline: Outline) -> None:
        from dask.callbacks import Callback

        self._view, self._lock = JobView(outline), threading.Lock()
        self._numbers = {task.key: number for number, task in enumerate(outline.tasks)}
        self._callback = Callback(pretask=self._before_task, posttask=self._after_task)
        self._callback.__enter__()
        reporter.local_listeners[outline.id] = self._receive

    def progress(self) -> dict[str, Any] | None:
        with self._lock:
            return self._view.progress()

    def end(self, ending: Ending) -> None:
        del reporter.local_listeners[self._view.id]
        self._callback.__exit__(None, None, None)

    def _receive(self, report: Report) -> None:
        with self._lock:
            self._view.receive(report)

    def _before_task(self, key: Any, *_: Any) -> None:
        with self._lock, harmless():
            if key in self._numbers:
                self._view.begin(self._numbers[key])

    def _after_task(self, key: Any, *_: Any) -> None:
        with self._lock, harmless():
            if key in self._numbers:
                self._view.accept(self._numbers[key], reporter.LOCAL_WORKER)
