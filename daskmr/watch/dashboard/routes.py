"""The page and `jobs.json`. The page is the same for every job: its script fills it in from the JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from tornado import web

from daskmr.base import dask_internals
from daskmr.watch.dashboard.messages import JSON_FORMAT, encode
from daskmr.watch.dashboard.pages import STATIC, live_template

if TYPE_CHECKING:
    from distributed import Scheduler

    from daskmr.watch.dashboard.plugin import JobTracker

#: The tracker's name among the scheduler's plugins.
PLUGIN = "daskmr-dashboard"
PAGE, TITLE = "mapreduce", "MapReduce"
#: The most that `jobs.json?wait=SECONDS` waits.
LONGEST_WAIT_SECONDS = 3


def tracker_of(scheduler: Scheduler) -> JobTracker | None:
    """It is looked up each time, since anyone may unregister it, and the next job adds another."""
    return cast("JobTracker | None", scheduler.plugins.get(PLUGIN))


class _PageHandler(web.RequestHandler):
    def get(self) -> None:
        scheduler = self.settings["dask_scheduler"]
        self.write(dask_internals.render_in_frame(scheduler, PAGE, TITLE, live_template()))


class _JobsHandler(web.RequestHandler):
    async def get(self) -> None:
        tracker = tracker_of(self.settings["dask_scheduler"])
        try:
            seconds = float(self.get_query_argument("wait", "nan"))
        except ValueError:
            raise web.HTTPError(400, reason="wait is a number of seconds") from None
        if tracker and seconds >= 0:
            await tracker.hold(min(seconds, LONGEST_WAIT_SECONDS))
        if tracker and tracker.cluster_ended.is_set():  # the page cannot ask for details later
            document = {"jobs": tracker.jobs(), "cluster_ended": True}
        else:
            document = {"jobs": tracker.jobs(self.get_query_argument("job", None)) if tracker else []}
        self.set_header("Content-Type", "application/json")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")
        self.write(encode({"format": JSON_FORMAT, **document}))


#: Each path follows the page's own.
ROUTES: list[dask_internals.Route] = [
    ("", _PageHandler, {}),
    ("/", web.RedirectHandler, {"url": f"../{PAGE}", "permanent": False}),
    ("/jobs.json", _JobsHandler, {}),
    ("/static/(.*)", web.StaticFileHandler, {"path": str(STATIC)}),
]
