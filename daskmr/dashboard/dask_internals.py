"""Every use that the dashboard makes of Dask's private parts. When Dask changes, this is the file to fix."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

from daskmr.dashboard.messages import harmless

PAGE = "mapreduce"
TITLE = "MapReduce"

_STATICS = "statics/(.*)$"
_with_page: WeakSet[Any] = WeakSet()


def add_page(scheduler: Any, routes: Sequence[tuple[str, Any, dict[str, Any]]]) -> None:
    """Serve some routes under the page's path, and link to it. Tornado cannot take a route away again."""
    if scheduler in _with_page:
        return
    _with_page.add(scheduler)
    application, path = scheduler.http_application, page_path(scheduler)
    application.settings["dask_scheduler"] = scheduler
    application.add_handlers(".*$", [(path + rest, handler, given) for rest, handler, given in routes])
    if application.applications:
        _add_link(scheduler)
        return
    # Bokeh is slow to import, and the embedded cluster puts that off. So the link waits for it too.
    add_application = application.add_application

    def add_then_link(bokeh: Any) -> None:
        add_application(bokeh)
        with harmless():
            _add_link(scheduler)

    application.add_application = add_then_link


def page_path(scheduler: Any) -> str:
    """The page's path, under any `--dashboard-prefix`, which the scheduler keeps only in its routes."""
    patterns = (rule.matcher.regex.pattern for rule in scheduler.http_application.wildcard_router.rules)
    return next((one.removesuffix(_STATICS) for one in patterns if one.endswith(_STATICS)), "/") + PAGE


def render_in_frame(scheduler: Any, template: Path) -> str:
    """A template that extends the one with Dask's navigation bar."""
    from distributed.dashboard.components.scheduler import env
    from distributed.dashboard.scheduler import template_variables

    _add_link(scheduler)
    return env.from_string(template.read_text("utf-8")).render(template_variables(scheduler))


def forget_events(scheduler: Any, topic: str) -> None:
    """Dask would keep the last thousand reports, however large."""
    scheduler._broker.truncate(topic)


def _add_link(scheduler: Any) -> None:
    from distributed.dashboard.components.scheduler import env
    from distributed.dashboard.scheduler import template_variables
    from jinja2.filters import do_title

    pages = template_variables(scheduler)["pages"]  # the list that Dask's own pages hold
    if PAGE not in pages:
        pages.insert(1, PAGE)
        env.filters["title"] = lambda page: TITLE if page == PAGE else do_title(page)
