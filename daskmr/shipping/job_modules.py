"""One job's local modules on a worker.

They stay out of `sys.modules`, which all jobs share. The job's functions have an `__import__` of their own
that finds them, so an import inside a function gets this job's module and never an earlier or another's.
"""

from __future__ import annotations

import builtins
import importlib.util
import linecache
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cloudpickle.cloudpickle import _lookup_class_or_track

from daskmr.errors import JobError
from daskmr.shipping.local_modules import Source


class JobModules:
    """The modules that came by value, and those that came as source and run when first imported."""

    def __init__(self, identity: str, sources: Mapping[str, Source], listings: Mapping[str, str]) -> None:
        self._identity, self._sources = identity, sources
        self._modules: dict[str, ModuleType] = {}
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._lock = threading.RLock()
        for filename, text in listings.items():
            if not os.path.isfile(filename):  # so that a traceback can show its lines
                linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename

    def module(self, name: str) -> ModuleType:
        """The module that the unpickler is to fill."""
        if name not in self._modules:
            self._modules[name] = ModuleType(name)
        return self._modules[name]

    def function(self, home: str | None, code: CodeType, names: dict[str, Any], *rest: Any) -> FunctionType:
        """A function whose globals are those of its module, so that each sees what the other sets."""
        if home is not None:
            vars(self.module(home)).update(names)
            names = vars(self.module(home))
        self._namespaces[id(names)] = names
        names["__builtins__"] = self._builtins
        return FunctionType(code, names, *rest)

    def finish(self) -> None:
        """cloudpickle puts the usual builtins back, and functions that are made later would take those."""
        for names in self._namespaces.values():
            names["__builtins__"] = self._builtins

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        whole = importlib.util.resolve_name("." * level + name, globals.get("__package__")) if level else name
        if whole not in self._modules and whole not in self._sources:
            return builtins.__import__(name, globals, locals, fromlist, level)
        with self._lock:
            module = self._load(whole)
            for member in fromlist or ():
                inner = f"{whole}.{member}"
                if member in vars(module):
                    continue
                if inner in self._modules or inner in self._sources:
                    self._load(inner)
                elif "__path__" in vars(module) and member != "*":
                    with suppress(ModuleNotFoundError):  # compiled code cannot travel, but may be here
                        importlib.import_module(inner)
            return module if fromlist else self._load(whole.partition(".")[0])

    def _load(self, name: str) -> ModuleType:
        parent, _, last = name.rpartition(".")
        if parent and parent not in self._modules and parent not in self._sources:
            above = importlib.import_module(parent)
        else:
            above = self._load(parent) if parent else ModuleType("")
        if name not in self._modules:
            self._run(name, self._sources[name])
        vars(above).setdefault(last, self._modules[name])
        return self._modules[name]

    def _run(self, name: str, source: Source) -> None:
        module = self.module(name)
        names = vars(module)
        package = name if source.is_package else name.rpartition(".")[0]
        names.update(__builtins__=self._builtins, __file__=source.path, __package__=package)
        if source.is_package:
            names["__path__"] = []
        sys.modules.setdefault(name, module)  # a dataclass looks for its module there while it is defined
        try:
            exec(compile(source.text, source.path or name, "exec", dont_inherit=True), names)
        except BaseException:
            del self._modules[name]
            raise
        finally:
            if sys.modules.get(name) is module:
                del sys.modules[name]
        # Each worker has defined the classes anew. Records that meet in a reducer must be of one class.
        for key, value in list(names.items()):
            if isinstance(value, type) and value.__module__ == name:
                names[key] = _lookup_class_or_track(f"{self._identity}:{name}:{value.__qualname__}", value)


def fill_module(module: ModuleType, state: tuple[dict[str, Any], dict[str, str]]) -> None:
    """Set a module's names. Using one that could not be sent is an error that says why."""
    names, left_behind = state
    vars(module).update(names)
    fallback = names.get("__getattr__")

    def missing(name: str) -> Any:
        if name in left_behind:
            raise cannot_be_sent(f"{module.__name__}.{name}", left_behind[name])
        if fallback is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return fallback(name)

    if left_behind:
        vars(module)["__getattr__"] = missing


def cannot_be_sent(what: str, reason: str) -> JobError:
    return JobError(
        f"{what} cannot be sent to workers: {reason}. "
        "Make open files and connections in setup(), not in __init__ or at the top of a module."
    )
