"""Every use of a name that Dask keeps private or does not document. When Dask changes, fix this file.

`tests/base/test_dask_internals.py` checks each use against the installed Dask. Dask is imported only when
one of them is reached, so importing this module costs nothing.
"""

from __future__ import annotations

import os
import pickle
import random
import runpy
import sys
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from dask._task_spec import convert_legacy_graph as convert_legacy_graph
    from dask.bag.core import map_chunk as map_chunk
    from dask.bag.core import reify as reify
    from dask.task_spec import Task
    from dask.typing import Key
    from distributed import Client, Scheduler, Worker
    from distributed.scheduler import TaskState
    from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
    from tornado.web import RequestHandler

T = TypeVar("T")
#: A path's pattern, its handler, and the handler's arguments.
Route = tuple[str, "type[RequestHandler]", dict[str, Any]]

# Random numbers.

#: The modules of Dask that draw from `random`, and the name by which each does.
DRAWING_MODULES = {
    "dask.sizeof": "random",
    "distributed.comm.core": "random",
    "distributed.protocol.compression": "randint",
    "distributed.scheduler": "random",
    "distributed.utils_comm": "random",
}


def give_dask_its_own_generator() -> None:
    """Dask's threads draw for many a message, and would take numbers out of the program's seeded stream."""
    for module, name in DRAWING_MODULES.items():
        names = vars(sys.modules[module]) if module in sys.modules else {}
        if names.get(name) in (random, random.randint):
            names[name] = random.Random().randint if name == "randint" else random.Random()


# Graphs and Bags.

#: Dask's own objects, which can be imported from this module, and the module of each.
REEXPORTED = {
    "convert_legacy_graph": "dask._task_spec",
    "map_chunk": "dask.bag.core",
    "reify": "dask.bag.core",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in REEXPORTED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(REEXPORTED[name]), name)


def task_for_any_worker(key: Key, *call: Any) -> Task:
    """A task that goes to the least busy worker. Dask would queue it where its inputs are, however small."""
    from dask.task_spec import Task

    return Task(key, *call, _data_producer=True)


# Inside a task.


def current_worker() -> Worker | None:
    """The distributed worker that runs this task, or None under a local scheduler."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def first_writer_wins(name: str, value: T) -> T:
    """The value that the first attempt at the current task proposed under this name.

    The scheduler keeps it for as long as it remembers the task, so it outlives the task's worker. Away
    from a distributed worker no task runs twice, and this returns `value`.
    """
    worker = current_worker()
    if worker is None:
        return value
    import cloudpickle

    # As bytes, so that the scheduler never has to import the value's classes.
    proposal = cloudpickle.dumps(value)
    first = _run_on_scheduler(worker, _keep_first, worker.get_current_task(), name, proposal)
    return value if first == proposal else pickle.loads(first)


def _keep_first(key: Key, name: str, proposal: bytes, dask_scheduler: Scheduler) -> bytes:
    task = dask_scheduler.tasks.get(key)
    if task is None:  # nobody wants this attempt's result
        return proposal
    task.metadata = task.metadata or {}
    return task.metadata.setdefault(f"daskmr-{name}", proposal)


def forgo_retries(worker: Worker) -> None:
    """Make this attempt at the current task the last. Dask retries every error alike."""
    _run_on_scheduler(worker, _clear_retries, worker.get_current_task(), seconds=5)


def _clear_retries(key: Key, dask_scheduler: Scheduler) -> None:
    if task := dask_scheduler.tasks.get(key):
        task.retries = 0


def is_cancelled(worker: Worker, key: Key) -> bool:
    """Whether the scheduler no longer wants a task that this worker is running."""
    task = worker.state.tasks.get(key)
    return task is not None and task.state == "cancelled"


def worker_resources(worker: Worker) -> tuple[int | None, int]:
    """A worker's memory limit in bytes, and its number of threads."""
    return worker.memory_manager.memory_limit, worker.state.nthreads


def _run_on_scheduler(worker: Worker, function: Any, *arguments: object, seconds: float | None = None) -> Any:
    """`Client.run_on_scheduler`, over the worker's own connection."""
    from distributed.core import clean_exception
    from distributed.utils import sync

    request = {"function": pickle.dumps(function), "args": pickle.dumps(arguments)}
    reply = sync(worker.loop, worker.scheduler.run_function, callback_timeout=seconds, **request)
    if reply["status"] != "OK":
        raise clean_exception(**reply)[1] or RuntimeError(reply["exception_text"])
    return reply["result"]


# cloudpickle, which Dask pickles with. It gives each class that it sends by value an id, to know it again.


def pickling_id(definition: object) -> str:
    from cloudpickle.cloudpickle import _get_or_create_tracker_id

    return _get_or_create_tracker_id(definition)


def with_pickling_id(identity: str) -> Any:
    """The class or function of this process that has this id, or None."""
    from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_ID

    return _DYNAMIC_CLASS_TRACKER_BY_ID.get(identity)


def with_class_id(class_arguments: tuple[Any, ...], identity: str | None) -> tuple[Any, ...]:
    """The arguments from which cloudpickle makes a class, with another id. With None it always makes one."""
    return (*class_arguments[:-2], identity, class_arguments[-1])


def class_namespace(class_arguments: tuple[Any, ...]) -> dict[str, Any]:
    """What the body of a class that cloudpickle makes begins with."""
    return class_arguments[3]


# Clients and clusters.


def cache_versions() -> None:
    """Look up the package versions that every node and client reports. Dask does that once in a process."""
    from distributed.versions import get_versions

    get_versions()


@cache
def system_memory() -> int:
    """The bytes that this machine or its container allows, without the wait for `import distributed`."""
    package = find_spec("distributed")
    assert package is not None and package.origin is not None
    return runpy.run_path(os.path.join(os.path.dirname(package.origin), "system.py"))["MEMORY_LIMIT"]


def event_loop(client: Client) -> AbstractEventLoop:
    return client.loop.asyncio_loop  # type: ignore[union-attr]


def scheduler_address(client: Client) -> str:
    return getattr(client.scheduler, "address", "")


async def call_scheduler(client: Client, handler: str, **arguments: object) -> Any:
    """Call one of the scheduler's handlers. Run this on the client's event loop."""
    return await getattr(client.scheduler, handler)(**arguments)


def add_handlers(node: Scheduler | Worker, **handlers: Callable[..., object]) -> None:
    node.handlers.update(handlers)


def forget_sent_messages(client: Client) -> None:
    """For debugging, a client keeps the last thousand messages that it sent, and so the graphs in them."""
    if client.scheduler_comm is not None:
        client.scheduler_comm.recent_message_log.clear()


def may_get_workers(cluster: object) -> bool:
    """Whether a client's cluster object has workers on order, scales by itself, or does not say.

    Only a `SpecCluster`, such as a `LocalCluster` or dask-jobqueue's, keeps its orders in the driver.
    Dask Gateway and the Kubernetes operator keep them on their servers.
    """
    from distributed import SpecCluster

    if isinstance(cluster, SpecCluster):
        return bool(cluster._adaptive or cluster.plan)
    return cluster is not None


def tasks_given_to(client: Client, dead_worker: str) -> list[Key]:
    """The tasks that a worker was running, or had in its queue, when it died."""
    events = (event for _, event in client.get_events(dead_worker))
    return [
        key for event in events if event["action"] == "remove-worker" for key in event["processing-tasks"]
    ]


# On the scheduler.


def extensions_without_spans() -> dict[str, type]:
    """A scheduler's usual extensions, but for the one that keeps every task group that it has ever seen."""
    from distributed.scheduler import DEFAULT_EXTENSIONS

    return {name: extension for name, extension in DEFAULT_EXTENSIONS.items() if name != "spans"}


async def nanny_log(scheduler: Scheduler, nanny: str) -> str:
    return "\n".join(line for _, line in await scheduler.rpc(nanny).get_logs())


def forget_events(scheduler: Scheduler, topic: str) -> None:
    """Dask would keep a topic's last thousand events, however large."""
    scheduler._broker.truncate(topic)


def knows_tasks(keys: Iterable[Key], dask_scheduler: Scheduler) -> bool:
    return all(key in dask_scheduler.tasks for key in keys)


def release_results(scheduler: Scheduler, tasks: Iterable[TaskState]) -> None:
    """Drop every copy of some results, as if their workers had died. Dask runs again those that it needs."""
    stimulus = f"daskmr-lost-files-{time.time()}"
    for task in tasks:
        if task.state == "memory":
            scheduler.transitions({task.key: "released"}, stimulus)
    scheduler.stimulus_queue_slots_maybe_opened(stimulus_id=stimulus)


# Between nodes.


def any_worker() -> Worker | None:
    """A running worker of this process, for a thread that is not a task's."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Worker
    from distributed.worker import WORKER_ANY_RUNNING

    return next((one for one in Worker._instances if one.status in WORKER_ANY_RUNNING), None)


async def ask(node: Scheduler | Worker, address: str | None, handler: str, /, **arguments: object) -> Any:
    """Call a handler of a worker's, or with None of the scheduler's, over a node's own connections."""
    peer = node.rpc(address) if address else node.scheduler  # type: ignore[union-attr]
    return await getattr(peer, handler)(**arguments)


def on_loop(worker: Worker, coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a worker's event loop, from another thread."""
    from distributed.utils import sync

    return sync(worker.loop, lambda: coroutine)


def set_task_metadata(worker: Worker, name: str, value: object) -> None:
    """Add to what the scheduler hears when the current task finishes."""
    if task := worker.state.tasks.get(worker.get_current_task()):
        task.metadata[name] = value


# The scheduler's web server.

_STATICS = "statics/(.*)$"


def http_prefix(scheduler: Scheduler) -> str:
    """The `--dashboard-prefix` with a slash at each end. The scheduler keeps it only in its routes."""
    patterns = (rule.matcher.regex.pattern for rule in scheduler.http_application.wildcard_router.rules)  # type: ignore[attr-defined]
    return next((one.removesuffix(_STATICS) for one in patterns if one.endswith(_STATICS)), "/")


def add_page(scheduler: Scheduler, page: str, title: str, routes: Sequence[Route]) -> None:
    """Serve some routes under a page's path, and link to it. Handlers find the scheduler in `settings`."""
    application, path = scheduler.http_application, http_prefix(scheduler) + page
    if f"daskmr_{page}" in application.settings:  # Tornado cannot take a route away again
        return
    application.settings.update({"dask_scheduler": scheduler, f"daskmr_{page}": path})
    application.add_handlers(".*$", [(path + rest, handler, given) for rest, handler, given in routes])
    if application.applications:
        _add_link(scheduler, page, title)
        return
    # Bokeh is slow to import, and the embedded cluster puts that off. So the link waits for it too.
    add_application = application.add_application

    def add_then_link(application: Any) -> None:
        add_application(application)
        with suppress(Exception):  # Dask's own pages matter more than the link
            _add_link(scheduler, page, title)

    application.add_application = add_then_link  # type: ignore[method-assign]


def render_in_frame(scheduler: Scheduler, page: str, title: str, template: str) -> str:
    """Render a Jinja template that extends the one with Dask's navigation bar."""
    from distributed.dashboard.components.scheduler import env
    from distributed.dashboard.scheduler import template_variables

    _add_link(scheduler, page, title)
    return env.from_string(template).render(template_variables(scheduler))


def _add_link(scheduler: Scheduler, page: str, title: str) -> None:
    from distributed.dashboard.components.scheduler import env
    from distributed.dashboard.scheduler import template_variables

    pages = template_variables(scheduler)["pages"]  # the list that Dask's own pages hold
    if page not in pages:
        pages.insert(1, page)
        title_of = env.filters["title"]  # which may know another page already
        env.filters["title"] = lambda name: title if name == page else title_of(name)


def record_task_stream(scheduler: Scheduler) -> None:
    """Keep what the task stream panel shows, on a scheduler that has no dashboard yet."""
    from distributed.diagnostics.task_stream import TaskStreamPlugin

    scheduler.add_plugin(TaskStreamPlugin(scheduler))


def add_dashboard(scheduler: Scheduler, route_modules: list[str], prefix: str) -> None:
    """Add routes and Dask's Bokeh pages to a scheduler that started without them."""
    from distributed.dashboard.scheduler import connect
    from distributed.http import get_handlers

    scheduler.http_application.add_handlers(".*$", get_handlers(scheduler, route_modules, prefix))
    connect(scheduler.http_application, scheduler.http_server, scheduler, prefix=prefix)


def intercept_requests(
    scheduler: Scheduler, check: Callable[[HTTPServerRequest], type[RequestHandler] | None]
) -> None:
    """Show every request to `check`, which returns a handler for it, or None to let it through."""
    application = scheduler.http_application
    route = application.find_handler

    def find_handler(request: HTTPServerRequest, **options: object) -> HTTPMessageDelegate:
        handler = check(request)
        return application.get_handler_delegate(request, handler) if handler else route(request, **options)

    application.find_handler = find_handler  # type: ignore[method-assign]
