"""Sending user code to workers, as bytes that only our own tasks unpickle.

The scheduler unpickles graphs too, and it need not have the user's modules. Local modules travel by value,
so each job brings its own code: an edit takes effect on the next run, and two users' `job.py` never meet.
Functions, classes and jobs, with any data that they hold, are pickled once for all the tasks.
"""

from __future__ import annotations

import io
import os
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import cloudpickle
from dask._task_spec import GraphNode

from daskmr.errors import ClusterError, JobError, summarize

_KEPT_BUNDLES = 4
_loaded: dict[str, list[Any]] = {}
_loading = threading.Lock()
_registering = threading.Lock()


@dataclass(frozen=True)
class Bundle:
    """The callables that a job's tasks share. A worker unpickles them once."""

    job_id: str
    data: bytes

    def __sizeof__(self) -> int:
        return len(self.data)

    def load(self, task: bytes, worker: str) -> Any:
        """Unpickle one task."""
        try:
            return _TaskUnpickler(task, self._callables()).load()
        except ImportError as error:
            raise ClusterError(
                f"worker {worker} cannot import {error.name}, which the job uses. Install it there. ({error})"
            ) from None

    def _callables(self) -> list[Any]:
        with _loading:
            callables = _loaded.pop(self.job_id, None) or pickle.loads(self.data)
            _loaded[self.job_id] = callables
            if len(_loaded) > _KEPT_BUNDLES:
                del _loaded[next(iter(_loaded))]
            return callables


def ship(job_id: str, tasks: Sequence[Any]) -> tuple[Bundle, list[bytes]]:
    """Pickle tasks, and the bundle that they need."""
    callables: dict[int, tuple[int, Any]] = {}
    try:
        with _local_modules_by_value():
            pickled = [_TaskPickler.dumps(task, callables) for task in tasks]
            return Bundle(
                job_id, cloudpickle.dumps([function for _, function in callables.values()])
            ), pickled
    except (pickle.PicklingError, TypeError) as error:
        raise JobError(
            f"the job cannot be sent to workers: {summarize(error)}. "
            "Make open files, locks and connections in setup(), not in __init__ or at the top of a module."
        ) from error


class _TaskPickler(cloudpickle.Pickler):
    callables: dict[int, tuple[int, Any]]

    @classmethod
    def dumps(cls, task: Any, callables: dict[int, tuple[int, Any]]) -> bytes:
        file = io.BytesIO()
        pickler = cls(file)
        pickler.callables = callables
        pickler.dump(task)
        return file.getvalue()

    def persistent_id(self, value: Any) -> int | None:
        if not callable(value) or isinstance(value, GraphNode):
            return None
        return self.callables.setdefault(id(value), (len(self.callables), value))[0]


class _TaskUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, callables: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._callables = callables

    def persistent_load(self, number: Any) -> Any:
        return self._callables[number]


@contextmanager
def _local_modules_by_value() -> Iterator[None]:
    with _registering:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if name not in already and is_local(name, module)
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def is_local(name: str, module: Any) -> bool:
    """Whether a module is the user's own Python source, and not an installed one."""
    if type(module) is not ModuleType or name.partition(".")[0] in ("__main__", "daskmr", "daskmr_census"):
        return False
    path = vars(module).get("__file__")
    if path is None:  # a folder with no __init__.py
        path = next(iter(vars(module).get("__path__", ())), None)
    elif not path.endswith(".py"):
        return False
    return path is not None and module.__name__ == name and not _is_installed(path)


@cache
def _is_installed(path: str) -> bool:
    return "-packages" + os.sep in path or os.path.realpath(path).startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), site.getusersitepackages()]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)
