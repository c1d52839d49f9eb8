"""A digest of a value, or of a function with all that it reaches, that is the same in every process.

The user's own code counts by its bytecode, which has no comments or line numbers. Installed code counts by
its name, and is noted in `mentions`.
"""

from __future__ import annotations

import ast
import copyreg
import dataclasses
import functools
import hashlib
import inspect
import os
import sys
import threading
import types
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ForwardRef

import pyarrow as pa

from daskmr.base.errors import summarize
from daskmr.base.shipping.annotations import annotations_of
from daskmr.base.shipping.local_modules import find_source, imports_in, is_installed, is_local
from daskmr.io.storage.location import Location
from daskmr.io.storage.versions import DiskVersion
from daskmr.runtime.cache.bytecode import Uses, globals_used, nested_code, uses_of_first_argument
from daskmr.runtime.cache.trust import Mentions, dotted

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CACHED_FUNCTION = type(functools.cache(len))
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
#: What Python keeps in a module or a class for its own use.
_BOOKKEEPING = frozenset(
    [
        "__annotate_func__",
        "__annotations_cache__",
        "__builtins__",
        "__cached__",
        "__classdictcell__",
        "__doc__",
        "__file__",
        "__firstlineno__",
        "__loader__",
        "__module__",
        "__name__",
        "__package__",
        "__path__",
        "__slotnames__",
        "__spec__",
        "__warningregistry__",
        "_abc_impl",
    ]
)
#: These describe a function, a class or a module. They count only for code that asks for one of them.
_LABELS = ("__doc__", "__file__", "__module__", "__name__", "__package__", "__path__", "__annotations__")
_SETTINGS = frozenset({*_ATOMS, list, tuple, dict, set, frozenset})


class NoFingerprintError(Exception):
    """Something that a function reaches cannot be told from a changed one. The message says what."""


class Fingerprint:
    """Takes values in order. What it has seen once counts, the next time, by its position."""

    def __init__(self, *values: object) -> None:
        self._digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}
        #: The user's modules that were taken from their files, as this process has not imported them.
        self.sources: set[str] = set()
        self.mentions = Mentions()
        #: Whether a memoized function has results already, and so may use files without opening them.
        self.has_warm_memo = False
        try:
            self._add(values)
            self._settings()
            self._labels()
        except RecursionError:
            raise NoFingerprintError("it reaches data that is nested too deeply") from None

    def __str__(self) -> str:
        return self._digest.hexdigest()[:40]

    @functools.cached_property
    def unseen(self) -> str | None:
        """Why the code may depend on more than its fingerprint and its side reads, if it may."""
        return self.mentions.unseen()

    @functools.cached_property
    def needs(self) -> frozenset[str]:
        return self.mentions.needs()

    def _settings(self) -> None:
        """What the program has set in installed modules, such as `sys.argv`, is no part of their versions."""
        for name in sorted(self.mentions.names - {"sys.modules"}):
            top, *attributes = name.split(".")
            value: object = sys.modules.get(top)
            for attribute in attributes:
                if not isinstance(value, types.ModuleType):
                    break
                try:
                    value = getattr(value, attribute)  # which loads a lazy name, as the task will
                except Exception:  # the task meets this too, if it gets there
                    value = None
            is_replaced = type(value) is types.FunctionType and _is_own(value)
            if value is not None and (type(value) in _SETTINGS or is_replaced):
                self._add((name, value))
        if any(name.startswith(("importlib.resources", "pkgutil")) for name in self.mentions.modules):
            self._add(tuple(map(os.path.abspath, sys.path)))  # which says where a package's files are

    def _labels(self) -> None:
        asked = {
            *self.mentions.attributes,
            *("__doc__" for name in self.mentions.modules if name == "inspect"),
        }
        for _, one in list(self._seen.values()) if asked.intersection(_LABELS) else ():
            if isinstance(one, type | types.FunctionType) and _is_own(one):
                self._add(tuple(getattr(one, label, None) for label in _LABELS if label in asked))
            elif isinstance(one, types.ModuleType) and is_local(one.__name__, one):
                self._add(tuple(vars(one).get(label) for label in _LABELS if label in asked))

    def _say(self, *atoms: object) -> None:
        self._digest.update(ascii(atoms).encode())

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _ATOMS:
            self._atom(value)
        elif kind is tuple:
            self._items("tuple", value)
        elif id(value) in self._seen:
            self._say("seen", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value  # kept, so that its id is not used again
            self._new(value, kind)

    def _atom(self, value: object) -> None:
        if isinstance(value, bytes):
            self._say("bytes", len(value))
            self._digest.update(value)
            return
        if isinstance(value, str):
            self.mentions.add_text(value)
        self._say(hex(value) if type(value) is int else value)

    def _items(self, label: str, items: Iterable[object]) -> None:
        self._say(label)
        for item in items:
            self._add(item)
        self._say("end")

    def _new(self, value: Any, kind: type) -> None:
        if kind is list:
            self._items("list", value)
        elif kind in (dict, types.MappingProxyType):
            self._items("dict", value.items())
        elif kind in (set, frozenset):
            self._items(kind.__name__, sorted(value, key=_order_in_a_set))
        elif kind is types.FunctionType:
            self._function(value)
        elif kind is types.MethodType:
            self._method(value.__func__, value.__self__)
        elif kind is types.CodeType:
            self._code(value)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, types.ModuleType):
            self._module(value, None)
            if not is_local(value.__name__, value):
                self.mentions.loose.add(value.__name__)
        elif kind is _CACHED_FUNCTION:
            self.has_warm_memo |= value.cache_info().currsize > 0 and _is_own(value.__wrapped__)
            self._add(value.__wrapped__)
        else:
            self._object(value, kind)

    def _object(self, value: Any, kind: type) -> None:
        self.mentions.objects.update(dotted(one.__module__, one.__qualname__) for one in kind.__mro__)
        if callable(value) and isinstance(name := getattr(value, "__name__", None), str):  # compiled
            if isinstance(module := getattr(value, "__module__", None), str):
                self.mentions.held.add(dotted(module, name))
            if isinstance(getattr(value, "__self__", None), type):
                self.mentions.methods.add(name)
        self._items(kind.__qualname__, _parts(value))

    def _function(self, function: types.FunctionType) -> None:
        code, names = function.__code__, function.__globals__
        if not _is_own(function):
            self._installed(names.get("__name__", "builtins"), code.co_qualname)
            if "<" not in code.co_qualname:
                return
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        closure.pop("__class__", None)  # which is for super(), and `_method` follows that
        self._add((function.__name__, code, function.__defaults__, function.__kwdefaults__, vars(function)))
        variables = {}
        for name, cell in closure.items():
            with suppress(ValueError):  # an empty cell
                variables[name] = cell.cell_contents
        if not _is_own(function):
            self._add(tuple(variables.items()))
            return
        used = globals_used(code)
        variables |= {name: names[name] for name in sorted(used.keys() & names.keys() - {"__builtins__"})}
        self.mentions.add_code(code, names.get("__package__"), variables)
        for name, value in variables.items():
            self._say("variable", name)
            if isinstance(value, types.ModuleType):
                self._module(value, used.get(name))
            else:
                self._add(value)
        self._imports(code, names.get("__package__"))

    def _code(self, code: types.CodeType) -> None:
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        flags = code.co_flags & ~inspect.CO_NESTED & 0xFFFF  # the others say how a cell was compiled
        self._say(code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, arguments, flags)
        self._add((code.co_freevars, code.co_cellvars, code.co_consts))

    def _imports(self, code: types.CodeType, package: str | None) -> None:
        for name in imports_in(code, package):
            if name == "__main__" or is_local(name, sys.modules.get(name)):
                self._add(sys.modules[name])
            elif name not in self.sources:
                self._unimported(name)

    def _unimported(self, name: str) -> None:
        """An installed module, or one of the user's that only a worker will import."""
        if source := find_source(name):
            self.sources.add(name)
            try:
                tree = ast.parse(source.text)
            except (SyntaxError, ValueError) as error:
                raise NoFingerprintError(f"the module {name} has {summarize(error)}") from None
            self._say(name, ast.dump(tree))
            package = name if source.is_package else name.rpartition(".")[0]
            code = compile(tree, name, "exec", dont_inherit=True)
            self.mentions.add_code(code, package, {})
            self._add(
                tuple(one for inner in nested_code(code) for one in inner.co_consts if type(one) is str)
            )
            if "__file__" in source.text:
                self._say(source.path)
            self._imports(code, package)
        elif not self._is_of_own_module(name):
            self.mentions.modules.add(name)

    def _is_of_own_module(self, name: str) -> bool:
        top = name.partition(".")[0]
        return top in self.sources or top == "__main__" or is_local(top, sys.modules.get(top))

    def _module(self, module: types.ModuleType, uses: Uses) -> None:
        names = vars(module)
        if module.__name__ != "__main__" and not is_local(module.__name__, module):
            self._installed(module.__name__, "")
        elif uses is not None and "__getattr__" not in names:
            self._items("members", ((name, names.get(name)) for name in sorted(uses)))
        elif id(names) not in self._seen:
            self._seen[id(names)] = len(self._seen), module
            self._items("module", _members(names))

    def _class(self, kind: type) -> None:
        if _is_own(kind):
            self._add((kind.__module__, kind.__qualname__, type(kind), kind.__bases__, *_members(vars(kind))))
            self._items("annotations", annotations_of(kind).items())
        else:
            self._installed(kind.__module__, kind.__qualname__)

    def _installed(self, module: str, name: str) -> None:
        self.mentions.modules.add(dotted(module))
        if name:
            self.mentions.held.add(dotted(module, name))
        self._say("installed", module, name)

    def _method(self, function: object, owner: Any) -> None:
        """A method counts with the attributes that it reaches, so that a job's mapper is not its reducer."""
        names = _reached(function, type(owner)) if _is_own(type(owner)) else None
        self._add(function)
        if names is None:
            self._add(owner)
            return
        for name in sorted(names):
            definitions = tuple(vars(kind)[name] for kind in type(owner).__mro__ if name in vars(kind))
            in_a_slot = any(isinstance(one, _DESCRIPTORS) for one in definitions)
            own = getattr(owner, name, None) if in_a_slot else getattr(owner, "__dict__", {}).get(name)
            self._add((name, own, name in getattr(owner, "__dict__", ()), definitions))


def _reached(method: object, kind: type) -> set[str] | None:
    """The attributes of `self` that a method uses, itself or through others. None if that cannot be told."""
    if hasattr(kind, "__getattr__") or any("__getattribute__" in vars(one) for one in kind.__mro__[:-1]):
        return None
    names: set[str] = set()
    waiting = [method]
    while waiting:
        function = waiting.pop()
        uses = uses_of_first_argument(function.__code__) if type(function) is types.FunctionType else None
        if uses is None or not _is_own(function):
            return None
        for name in uses - names:
            names.add(name)
            for member in (vars(one)[name] for one in kind.__mro__[:-1] if name in vars(one)):
                if isinstance(member, property | functools.cached_property):
                    waiting += filter(None, _parts(member))
                elif hasattr(member, "__get__") and not isinstance(member, (staticmethod, *_DESCRIPTORS)):
                    waiting.append(member)
    return names


def _is_own(thing: Any) -> bool:
    """Whether a function or a class is the user's, and not an installed package's."""
    if not isinstance(thing, type):
        filename = getattr(getattr(thing, "__code__", None), "co_filename", "<frozen")
        return not (filename.startswith("<frozen") or is_installed(filename))
    module = sys.modules.get(thing.__module__)
    if module is None or thing.__module__ == "__main__" or is_local(thing.__module__, module):
        return True
    # A class that a library's function made, as `make_dataclass` does, is not told by its name.
    return "<locals>" in thing.__qualname__ or (
        thing.__module__ == "types" and thing.__name__ not in vars(module)
    )


def _members(namespace: Mapping[str, object]) -> list[tuple[str, object]]:
    return [
        (name, value)
        for name, value in sorted(namespace.items())
        if name not in _BOOKKEEPING and not (name == "__annotations__" and not value)
    ]


def _order_in_a_set(item: object) -> str:
    return ascii(item) if type(item) in _ATOMS else str(Fingerprint(item))


def _parts(value: Any) -> Iterable[object]:
    """What an object is made of. For most that is what pickle would store."""
    if hasattr(type(value), "__fingerprint__"):
        return (value.__fingerprint__(),)
    if isinstance(value, DiskVersion):
        return value.size, value.modified_ns, value.changed_ns, value.inode
    if isinstance(value, Location):  # with no credentials, which may be renewed
        return (str(value).encode(),)
    if isinstance(value, pa.Schema):
        return (value.to_string(truncate_metadata=False),)
    if isinstance(value, pa.DataType):
        return (pa.schema([("", value)]).serialize().to_pybytes(),)
    if isinstance(value, ForwardRef):
        return (value.__forward_arg__,)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return (value.func,)
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, _LOCKS + _DESCRIPTORS) or any(
        value is one for one in (os.environ, sys.stdout, sys.stderr)
    ):
        return ()
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("daskmr."):
        # Our own objects may hold what they have worked out since they were made.
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    try:
        reduced = copyreg.dispatch_table.get(type(value), lambda one: one.__reduce_ex__(4))(value)
    except Exception as error:
        raise NoFingerprintError(f"it reaches a {type(value).__name__}: {error}") from None
    if isinstance(reduced, str):  # the name of a global
        module = getattr(value, "__module__", None) or type(value).__module__
        return reduced, sys.modules.get(module), type(value), getattr(value, "__wrapped__", None)
    return [*reduced[:3], *(tuple(items or ()) for items in reduced[3:5])]
