"""Sending user code to workers, as bytes that only our own tasks unpickle.

Local modules travel by value, with whatever the driver has set in them, so each job brings its own code:
an edit takes effect on the next run, and two users' `job.py` never meet. A local module that a function
imports, and that the driver has not, travels as source. Functions, classes and jobs, with any data that
they hold, are pickled once for all the tasks.
"""

from __future__ import annotations

import functools
import importlib
import io
import marshal
import os
import pickle
import pkgutil
import random
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import cloudpickle
from dask.task_spec import GraphNode

from daskmr.base.dask_internals import pickling_id, with_class_id
from daskmr.base.errors import ClusterError, summarize
from daskmr.base.shipping.annotations import AnnotationPickler
from daskmr.base.shipping.generators import generator_in, name_of_default
from daskmr.base.shipping.job_modules import (
    Definition,
    JobModules,
    Reference,
    cannot_be_sent,
    fill_module,
    reference_by_name,
)
from daskmr.base.shipping.local_modules import (
    Source,
    find_source,
    imports_in,
    is_installed,
    is_local,
    text_of,
)
from daskmr.base.shipping.records import using

if TYPE_CHECKING:
    from daskmr.plan.fusion import Work

_UNPICKLABLE = (pickle.PicklingError, TypeError, ValueError, RuntimeError, AttributeError)
_LOCK, _REENTRANT_LOCK = type(threading.Lock()), type(threading.RLock())
_CACHED_FUNCTION = type(functools.cache(len))
# These describe how the driver imported a module.
_NOT_SENT = {"__builtins__", "__loader__", "__spec__", "__cached__", "__warningregistry__"}

_loading = threading.Lock()
_registering = threading.Lock()


@dataclass
class Bundle:
    """The callables that a job's tasks share. A worker unpickles them once."""

    identity: str
    data: bytes
    sources: dict[str, Source]
    #: The text of the files and notebook cells that the code came from, for tracebacks.
    listings: dict[str, str]
    _loaded: tuple[JobModules, list[Any]] | None = None

    @contextmanager
    def opened(self, task: bytes, worker: str) -> Iterator[Any]:
        """Unpickle one task. Inside the block, records are of this job's classes."""
        try:
            modules, callables = self._load()
            loaded = _Unpickler(task, callables).load()
        except ImportError as error:
            raise ClusterError(
                f"worker {worker} cannot import {error.name}, which the job uses. Install it there. ({error})"
            ) from None
        with using(modules):
            yield loaded

    def _load(self) -> tuple[JobModules, list[Any]]:
        with _loading:
            if self._loaded is None:
                modules = JobModules(self.identity, self.sources, self.listings)
                unpickler = _Unpickler(self.data, [modules])
                callables, *_ = iter(unpickler.load, None)
                modules.finish()
                self._loaded = modules, callables
            return self._loaded


def ship(tasks: Sequence[Work]) -> tuple[Bundle, list[bytes]]:
    """Pickle tasks, and the bundle that they need."""
    # A task must seed the very generators that its functions have, and not copies of them.
    generators = {id(one): one for task in tasks if task.streams for one, _ in task.streams.seeds}
    shared = {identity: (number, one) for number, (identity, one) in enumerate(generators.items())}
    importlib.invalidate_caches()  # a module may have been written a moment ago
    try:
        with _local_modules_by_value():
            pickled = [_TaskPickler.dumps(task, shared) for task in tasks]
            callables = [function for _, function in shared.values()]
            try:
                return _CodePickler.bundle(callables, selective=False), pickled
            except _UNPICKLABLE:
                # The cause may be something in a module, such as a connection, that no task uses.
                return _CodePickler.bundle(callables, selective=True), pickled
    except _UNPICKLABLE as error:
        raise cannot_be_sent("the job", summarize(error)) from error


def _shared(number: int) -> Any:
    """Stands in a pickle for something that the unpickler already has."""
    raise pickle.UnpicklingError("this pickle belongs to a job's bundle")


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, shared: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _shared.__name__):
            return self._shared.__getitem__
        return super().find_class(module, name)


class _TaskPickler(AnnotationPickler):
    """Pickles a task's own data, and leaves its code to the bundle."""

    shared: dict[int, tuple[int, Any]]

    @classmethod
    def dumps(cls, task: Any, shared: dict[int, tuple[int, Any]]) -> bytes:
        file = io.BytesIO()
        pickler = cls(file)
        pickler.shared = shared
        pickler.dump(task)
        return file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        is_code = callable(value) or isinstance(value, ModuleType) or id(value) in self.shared
        if not is_code or value is _shared or isinstance(value, GraphNode):
            return NotImplemented
        return _shared, (self.shared.setdefault(id(value), (len(self.shared), value))[0],)


class _CodePickler(AnnotationPickler):
    """Pickles local code into a `JobModules`, and gathers what that code may import."""

    #: Stands for the `JobModules` that the worker makes.
    _MODULES = JobModules("", {}, {})

    def __init__(self, file: io.BytesIO, keeps: Callable[[ModuleType], Any]) -> None:
        super().__init__(file)
        self._keeps = keeps
        self._imported: list[ModuleType] = []
        self._seen: set[str] = set()
        self._sources: dict[str, Source] = {}
        self._listings: dict[str, str] = {}

    @classmethod
    def bundle(cls, callables: list[Any], *, selective: bool) -> Bundle:
        file = io.BytesIO()
        pickler = cls(file, _picklable_names if selective else lambda module: (_names(module), {}))
        pickler.dump(callables)
        while pickler._imported:
            pickler.dump(pickler._imported.pop())
        pickler.dump(None)
        return Bundle(uuid.uuid4().hex, file.getvalue(), pickler._sources, pickler._listings)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is self._MODULES:
            return _shared, (0,)
        if kind is ModuleType and is_local(value.__name__, value):
            return (
                JobModules.module,
                (self._MODULES, value.__name__),
                self._keeps(value),
                None,
                None,
                fill_module,
            )
        if kind is CodeType:  # cloudpickle's own way loses the file's name
            return marshal.loads, (marshal.dumps(value),)
        if kind in (_LOCK, _REENTRANT_LOCK):  # it guards something in its own process
            return _new_lock, (kind is _REENTRANT_LOCK,)
        if kind is random.SystemRandom:  # it has no state
            return kind, ()
        if generator_in(value) is not None and (name := name_of_default(value)):
            return pkgutil.resolve_name, (name,)
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        if kind is _CACHED_FUNCTION and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if kind is FunctionType and reduced is not NotImplemented:
            self._follow(value.__code__, value.__globals__.get("__package__"))
            return (
                JobModules.function,
                (self._MODULES, _reference(value), _home(value), *reduced[1]),
                *reduced[2:],
            )
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:  # by value
            arguments = self._MODULES, _reference(value), reduced[0], *with_class_id(reduced[1], None)
            return JobModules.new_class, arguments, *reduced[2:]
        return reduced

    def _follow(self, code: CodeType, package: str | None) -> None:
        filename = code.co_filename
        if filename not in self._listings and not is_installed(filename):
            self._listings[filename] = text_of(filename)
        for name in imports_in(code, package):
            if name in self._seen:
                continue
            self._seen.add(name)
            if name in sys.modules:
                if is_local(name, sys.modules[name]):
                    self._imported.append(sys.modules[name])
            elif source := find_source(name):
                self._sources[name] = source
                with suppress(SyntaxError, ValueError):  # the worker reports it, if the import is reached
                    inner = compile(source.text, source.path or name, "exec", dont_inherit=True)
                    self._follow(inner, name if source.is_package else name.rpartition(".")[0])


def _reference(value: Definition) -> Reference:
    return reference_by_name(value) or Reference(pickling_id(value))


def _names(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name not in _NOT_SENT}


def _picklable_names(module: ModuleType) -> tuple[dict[str, Any], dict[str, str]]:
    """A module's names that can be sent, and the reason for each that cannot."""
    kept, left_behind = {}, {}
    for name, value in _names(module).items():
        try:
            _CodePickler(io.BytesIO(), lambda module: ({}, {})).dump(value)
            kept[name] = value
        except _UNPICKLABLE as error:
            left_behind[name] = summarize(error)
    return kept, left_behind


def _home(function: FunctionType) -> str | None:
    """The local module whose globals a function has."""
    name = function.__globals__.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    return name if is_local(str(name), module) and vars(module) is function.__globals__ else None


def _is_importable(function: Any) -> bool:
    module = sys.modules.get(function.__module__)
    return not (
        module is None
        or function.__module__ == "__main__"
        or "<locals>" in function.__qualname__
        or is_local(function.__module__, module)
    )


def _new_lock(reentrant: bool) -> Any:
    return threading.RLock() if reentrant else threading.Lock()


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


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


def _unlock_in_child() -> None:
    """Another thread may have been sending a job when this process forked."""
    global _registering
    _registering = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
