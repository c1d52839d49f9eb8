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
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

from daskmr.base.dask_internals import pickling_id
from daskmr.base.errors import JobError
from daskmr.base.shipping.local_modules import Source, is_local

#: A class or a function.
Definition = Callable[..., Any]
D = TypeVar("D", bound=Definition)


class Reference(NamedTuple):
    """What a class or function is known by in every process."""

    identity: str
    #: These two are empty if it cannot be found by name, as a lambda cannot.
    module: str = ""
    name: str = ""


def reference_by_name(value: Definition) -> Reference | None:
    """A reference to a class or function of this process, if the script or a local module has it."""
    name, module = value.__module__, sys.modules.get(value.__module__)
    if (name == "__main__" or is_local(name, module)) and attribute_at(module, value.__qualname__) is value:
        return Reference(pickling_id(value), name, value.__qualname__)
    return None


def attribute_at(module: ModuleType | None, dotted_name: str) -> Any:
    found: Any = module
    for name in dotted_name.split("."):
        found = getattr(found, name, None)
    return found


class JobModules:
    """The modules that came by value, and those that came as source and run when first imported."""

    def __init__(self, identity: str, sources: Mapping[str, Source], listings: Mapping[str, str]) -> None:
        self._identity, self._sources = identity, sources
        self._modules: dict[str, ModuleType] = {}
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._namespaces: dict[int, dict[str, Any]] = {}
        #: The job's copies of the driver's classes and functions, by identity and by name.
        self._definitions: dict[str | tuple[str, str], Definition] = {}
        self._references: dict[int, Reference] = {}
        self.has_classes = False
        self._lock = threading.RLock()
        for filename, text in listings.items():
            if not os.path.isfile(filename):  # so that a traceback can show its lines
                linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename

    def module(self, name: str) -> ModuleType:
        """The module that the unpickler is to fill."""
        if name not in self._modules:
            self._modules[name] = ModuleType(name)
        return self._modules[name]

    def function(
        self, reference: Reference, home: str | None, code: CodeType, names: dict[str, Any], *rest: Any
    ) -> FunctionType:
        """A function whose globals are those of its module, so that each sees what the other sets."""
        if home is not None:
            vars(self.module(home)).update(names)
            names = vars(self.module(home))
        self._namespaces[id(names)] = names
        names["__builtins__"] = self._builtins
        return self._register(reference, FunctionType(code, names, *rest))

    def new_class(self, reference: Reference, make: Callable[..., type], *arguments: Any) -> type:
        """The class that the unpickler is to fill. No other job shares it, and nor does the driver."""
        self.has_classes = True
        return self._register(reference, make(*arguments))

    def _register(self, reference: Reference, copy: D) -> D:
        self._references[id(copy)] = reference
        self._definitions[reference.identity] = copy
        if reference.module:
            self._definitions[reference.module, reference.name] = copy
        return copy

    def reference_to(self, copy: Definition) -> Reference | None:
        """What the driver knows one of the job's classes or functions by, if the driver sent it."""
        return self._references.get(id(copy))

    def reference_in_source(self, defined: type) -> Reference | None:
        """Each worker defines the classes of a module that came as source. All get one reference."""
        module, name = defined.__module__, defined.__qualname__
        if module in self._sources and attribute_at(self._modules.get(module), name) is defined:
            return Reference(f"{self._identity}:{module}:{name}", module, name)
        return None

    def find(self, reference: Reference) -> Definition | None:
        if reference.module in self._sources:
            with self._lock:
                return attribute_at(self._load(reference.module), reference.name)
        by_name = self._definitions.get((reference.module, reference.name))
        return self._definitions.get(reference.identity, by_name)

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
