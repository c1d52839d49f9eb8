"""What embedded workers take over from the driver's process, so that functions behave alike in both."""

from __future__ import annotations

import csv
import importlib
import locale
import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple, Self

#: Set before any worker's libraries load. A user's own settings win.
_WORKER_DEFAULTS = {
    # Each worker has one core.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Arrow's own allocators keep freed memory, which would count against the worker's limit.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # One of them also starts a thread, and the process that forks the workers must have none.
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "DASK_LOGGING__DISTRIBUTED": "critical",
    "DASK_LOGGING__BOKEH": "critical",
    "DASK_LOGGING__TORNADO": "critical",
}
#: These would add to the driver's options, if the program has set them since it began.
_OPTION_VARIABLES = ("PYTHONOPTIMIZE", "PYTHONDEVMODE", "PYTHONWARNINGS", "PYTHONWARNDEFAULTENCODING")
#: Python's default, which Dask's own code needs.
_LEAST_RECURSION_LIMIT = 1000


class DriverState(NamedTuple):
    """All of it that a program can change between two jobs."""

    working_folder: str
    import_path: list[str]
    environment: dict[str, str]
    locale: str
    recursion_limit: int
    int_max_str_digits: int
    csv_field_size_limit: int

    @classmethod
    def now(cls) -> Self:
        return cls(
            os.getcwd(),
            [os.path.abspath(folder) for folder in sys.path],
            {**_WORKER_DEFAULTS, **os.environ},
            locale.setlocale(locale.LC_ALL),
            sys.getrecursionlimit(),
            sys.get_int_max_str_digits(),
            csv.field_size_limit(),
        )

    def adopt(self) -> None:
        """Make it the state of this process."""
        with suppress(FileNotFoundError):  # a worker that replaces another begins with the first job's state
            os.chdir(self.working_folder)
        sys.path[:] = self.import_path
        importlib.invalidate_caches()
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment)
        follow_time_zone()
        locale.setlocale(locale.LC_ALL, self.locale)
        sys.setrecursionlimit(max(self.recursion_limit, _LEAST_RECURSION_LIMIT))
        sys.set_int_max_str_digits(self.int_max_str_digits)
        csv.field_size_limit(self.csv_field_size_limit)

    def starting_environment(self) -> dict[str, str]:
        """For a Python that is to start as the driver did, and then `adopt` this."""
        kept = {name: value for name, value in self.environment.items() if name not in _OPTION_VARIABLES}
        return {
            **kept,
            "LC_ALL": locale.setlocale(locale.LC_CTYPE),  # which decides the encoding of paths
            "PYTHONUNBUFFERED": "1",  # workers are killed at the end, and what a task printed would be lost
        }


def interpreter_options() -> list[str]:
    """Such as `-O` and `-X utf8`, whether the driver had them from its command or from its environment."""
    extra = {
        **sys._xoptions,
        "utf8": sys.flags.utf8_mode,
        **({"warn_default_encoding": True} if sys.flags.warn_default_encoding else {}),
    }
    return [
        *(f"-X{name}" if value is True else f"-X{name}={value}" for name, value in extra.items()),
        *subprocess._args_from_interpreter_flags(),  # type: ignore[attr-defined]  # as multiprocessing does
    ]


def follow_time_zone() -> None:
    """Make `TZ` count. Until then, only some of the C library's functions see a change."""
    if sys.platform != "win32":
        time.tzset()
