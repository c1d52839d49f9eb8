"""MapReduce for Python on Dask.

Bags go in and Bags come out. daskmr adds what Hadoop guarantees and Dask lacks:

- a sorted shuffle of any size, under `map_reduce`, `Job`, `fold_by_key`, `sort` and `join`;
- exact counters, from `increment` in any function of any Bag;
- output that is whole or absent, from the writers.

Only `compute`, the writers and `Job.run` run anything. Dask alone schedules, retries and moves tasks.
"""

import atexit
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from daskmr import collector as _collector
from daskmr.version import __version__ as __version__

if TYPE_CHECKING:
    from daskmr.api import *  # noqa: F403

atexit.register(_collector.skip_last_collections)  # now, so that it runs after the program's own handlers


def __getattr__(name: str) -> Any:
    # The names load on first use, so that the embedded cluster's process can start before Dask is imported.
    if name == "__all__" or not (name.startswith("_") or find_spec(f"daskmr.{name}")):
        embedded = import_module("daskmr.cluster.embedded")
        # Only tasks' code may want `increment`, and a command knows what it needs.
        if "__all__" not in globals() and name != "increment" and "daskmr.cli" not in sys.modules:
            embedded.stand_by()
        with _collector.collector_paused():
            api = import_module("daskmr.api")
        globals().update({public: getattr(api, public) for public in api.__all__}, __all__=api.__all__)
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module 'daskmr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]
