"""The page and `jobs.json`. The page is the same for every job: its script fills it in from the JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tornado import web

from daskmr import dask_internals
from daskmr.dashboard.messages import encode

#: The tracker's name among the scheduler's plugins.
PLUGIN = "daskmr-dashboard"
#: The layout of `jobs.json`. It changes only if a reader of the old one would misread the new.
JSON_FORMAT = 1

PAGE, TITLE = "mapreduce", "MapReduce"

_FOLDER = Path(__file__).parent


def jobs_of(scheduler: Any, only: str | None = None) -> list[dict[str, Any]]:
    """The tracker is looked up each time, since anyone may unregister it, and the next job adds another."""
    tracker = scheduler.plugins.get(PLUGIN)
    return tracker.jobs(only) if tracker else []


class Page(web.RequestHandler):
    def get(self) -> None:
        self.write(
            dask_internals.render_in_frame(
                self.settings["dask_scheduler"], PAGE, TITLE, (_FOLDER / "page.html").read_text("utf-8")
            )
        )


class Jobs(web.RequestHandler):
    def get(self) -> None:
        jobs = jobs_of(self.settings["dask_scheduler"], self.get_query_argument("job", None))
        self.set_header("Content-Type", "application/json")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-cache")
        self.write(encode({"format": JSON_FORMAT, "jobs": jobs}))


#: Each path follows the page's own.
ROUTES: list[tuple[str, Any, dict[str, Any]]] = [
    ("", Page, {}),
    ("/", web.RedirectHandler, {"url": f"../{PAGE}", "permanent": False}),
    ("/jobs.json", Jobs, {}),
    ("/static/(.*)", web.StaticFileHandler, {"path": str(_FOLDER / "static")}),
]
