"""Who may open the embedded cluster's dashboard: whoever has its link.

Loopback is open to every user of a machine, and the page shows input paths and the records that errors quote.
So every path starts with a secret. A cookie would not do: browsers send it to all ports of 127.0.0.1.
"""

from __future__ import annotations

import secrets
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from daskmr.base import dask_internals
from daskmr.watch.dashboard import metrics

if TYPE_CHECKING:
    from distributed import Scheduler

# Dask's usual routes, but for its proxy and its API, which take orders.
_ROUTES = [
    "distributed.http.scheduler.prometheus",
    "distributed.http.scheduler.info",
    "distributed.http.scheduler.json",
    "distributed.http.health",
]


def new_secret() -> str:
    return secrets.token_hex(16)


class _Refusal(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain")
        self.finish("This dashboard is private. Open the whole link that its job printed.\n")


def serve_behind(secret: str, scheduler: Scheduler) -> None:
    """Serve Dask's dashboard under `/secret/`, and refuse every other path.

    Bokeh and Prometheus are slow to import, so they wait for the first visit.
    """
    dask_internals.record_task_stream(scheduler)

    @cache
    def load() -> None:
        dask_internals.add_dashboard(scheduler, _ROUTES, secret)
        import_module("prometheus_client")
        metrics.export(scheduler)

    def check(request: HTTPServerRequest) -> type[RequestHandler] | None:
        given = request.path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(), secret.encode()):
            return _Refusal
        load()
        return None

    dask_internals.intercept_requests(scheduler, check)
