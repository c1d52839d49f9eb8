"""The process that holds the embedded cluster: Dask's scheduler, and a nanny for each worker.

It writes one line of JSON to say where it listens, and runs until its standard input closes.
"""

from __future__ import annotations

import asyncio
import gc
import json
import multiprocessing
import multiprocessing.util
import os
import shutil
import signal
import tempfile
import threading
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import IO, Any, NoReturn

from daskmr.dashboard.access import is_another_user

LOOPBACK = "127.0.0.1"

# Set before any worker's libraries load. A user's own settings win.
_ENVIRONMENT = {
    # Each worker has one core.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Arrow's own allocator keeps freed memory, which makes Dask pause the worker.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # Reuse buffers of a few megabytes, since fresh pages cost more than the work done in them.
    "MALLOC_MMAP_THRESHOLD_": str(4 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(16 * 2**20),
    "DASK_LOGGING__DISTRIBUTED": "critical",
    "DASK_LOGGING__BOKEH": "critical",
    "DASK_LOGGING__TORNADO": "critical",
}
_CONFIG: dict[str, Any] = {
    "distributed.worker.multiprocessing-method": "forkserver" if os.name == "posix" else "spawn",
    "distributed.worker.daemon": False,
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},
    # Reduce tasks all start where the barrier ran, and only stealing spreads a few of them.
    "distributed.scheduler.work-stealing-interval": "20ms",
    # A worker that holds no task results cannot free memory by pausing, so it would never resume.
    "distributed.worker.memory.pause": False,
    # These routes would let any local user retire workers or reach through the dashboard.
    "distributed.scheduler.http.routes": [
        "distributed.http.scheduler.prometheus",
        "distributed.http.scheduler.info",
        "distributed.http.scheduler.json",
        "distributed.http.health",
        "distributed.http.statics",
    ],
}


def main(request: dict[str, Any]) -> None:
    # Importing Dask makes no garbage, and looking for some takes a sixth of its time.
    gc.set_threshold(50_000)
    warnings.filterwarnings("ignore", "Port 8787 is already in use")
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a mapper prints must not be taken for the job's records
    folder = tempfile.mkdtemp(prefix="daskmr-")
    multiprocessing.current_process()._config["tempdir"] = folder  # type: ignore[attr-defined]
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    signal.signal(signal.SIGTERM, lambda *_: _stop(folder))
    try:
        import_module("distributed.versions").get_versions()  # cached, and every node reports them
        if os.name == "posix":
            import_module("daskmr.cluster.fork_server").start(["daskmr.cluster.warm_up", *request["preload"]])
        threading.Thread(target=_stop_with_driver, args=(folder,), daemon=True).start()
        asyncio.run(_serve(request, folder, reply))
    except Exception as error:
        with suppress(OSError):
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=reply, flush=True)
        _stop(folder)


async def _serve(request: dict[str, Any], folder: str, reply: IO[str]) -> None:
    import dask
    import distributed.utils
    from dask.system import CPU_COUNT
    from dask.utils import parse_bytes
    from distributed import Nanny, Scheduler, Security
    from distributed.system import MEMORY_LIMIT

    dask.config.set({**_CONFIG, "temporary-directory": folder})
    distributed.utils._forkserver_preload_set = True  # or Dask would import pandas here, to no purpose
    workers = request["workers"] or CPU_COUNT
    memory_limit = parse_bytes(request["memory_limit"] or MEMORY_LIMIT // workers)
    # Without TLS, any user of this machine could run code through the scheduler.
    security = Security.temporary()
    listen: dict[str, Any] = {"host": LOOPBACK, "protocol": "tls", "security": security}
    scheduler = await Scheduler(port=0, dashboard=False, dashboard_address=f"{LOOPBACK}:8787", **listen)
    _serve_dashboard(scheduler)
    await asyncio.gather(
        *(
            Nanny(
                scheduler.address,
                name=number,
                nthreads=1,
                memory_limit=memory_limit,
                dashboard_address=f"{LOOPBACK}:0",
                **listen,
            )
            for number in range(workers)
        ),
    )
    keys = {name: getattr(security, name) for name in ("tls_ca_file", "tls_client_cert", "tls_client_key")}
    greeting = {
        "address": scheduler.address,
        "folder": folder,
        "security": {"require_encryption": True, **keys},
    }
    print(json.dumps(greeting), file=reply, flush=True)
    await scheduler.finished()
    _stop(folder)


def _serve_dashboard(scheduler: Any) -> None:
    """Serve Dask's dashboard to this user alone. Bokeh, slow to import, waits for the first visit."""
    from distributed.diagnostics.task_stream import TaskStreamPlugin
    from tornado.web import ErrorHandler

    scheduler.add_plugin(TaskStreamPlugin(scheduler))
    application = scheduler.http_application
    route = application.find_handler

    @cache
    def load() -> None:
        from distributed.dashboard.scheduler import connect

        connect(application, scheduler.http_server, scheduler, prefix="/")

    def find_handler(request: Any, **options: Any) -> Any:
        if is_another_user(request.connection.stream.socket):
            return application.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        load()
        return route(request, **options)

    application.find_handler = find_handler


def _stop_with_driver(folder: str) -> None:
    while os.read(0, 1024):
        pass
    _stop(folder)


def _stop(folder: str) -> NoReturn:
    """Nothing in the cluster is worth saving once the driver has gone, so it ends at once."""
    import psutil

    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        multiprocessing.util._run_finalizers(0)  # type: ignore[attr-defined]  # frees the nannies' semaphores
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        os._exit(0)
