"""What a function's global names, closure variables and their attributes stand for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from operator import is_
from types import (
    ClassMethodDescriptorType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, cast

from daskmr.base import context
from daskmr.base.memos import Memos
from daskmr.columns.classes import TupleField
from daskmr.columns.plain import is_plain
from daskmr.expressions.compiler.program import Known, UntranslatableError

_MISSING = object()


class NotSetYet:
    """Stands on the driver for an attribute that a job's `setup` is to give it."""


class Resolver:
    """Reads names, and remembers what it saw. `unready` is an object whose `setup` has not run."""

    def __init__(self, unready: object = None) -> None:
        self._unready = unready
        self._memos = context.current().memos or Memos({})
        self.bindings: list[tuple[Callable[[], object], object]] = []

    def is_plain(self, value: object) -> bool:
        if "is plain" not in (memo := self._memos.of(value)):
            memo["is plain"] = is_plain([value])
        return bool(memo["is plain"])

    def name(self, function: FunctionType, name: str) -> Known:
        """A name that is not local to a function."""
        code = function.__code__
        if name in code.co_freevars:
            assert function.__closure__ is not None
            cell = function.__closure__[code.co_freevars.index(name)]
            value = self._read(lambda: cell_contents(cell))
        else:
            builtins = cast(Any, function).__builtins__
            value = self._read(lambda: function.__globals__.get(name, builtins.get(name, _MISSING)))
        if value is _MISSING:
            raise UntranslatableError(f"{name} is not defined")
        self._memos.share(value)
        return Known(value)

    def attribute(self, owner: Any, name: str) -> Known | property:
        """`owner.name`, found without running any code of the user's. A property is left to the caller."""
        if owner is NotSetYet:
            return Known(NotSetYet)
        if isinstance(owner, ModuleType):
            if name not in vars(owner):
                getattr(owner, name, None)  # it may load its names on first use, as daskmr does
            return self._found(owner, name, self._read(lambda: vars(owner).get(name, _MISSING)))
        if isinstance(type(owner).__getattribute__, FunctionType):
            raise UntranslatableError(f"{type(owner).__name__} has a __getattribute__ of its own")
        found = self._read(lambda: inspect.getattr_static(owner, name, _MISSING))
        is_class = isinstance(owner, type)
        is_member = is_class and issubclass(owner, Enum) and name in owner.__members__
        if is_member or (name in ("name", "value") and found is vars(Enum)[name] and not is_class):
            return Known(getattr(owner, name))
        if is_class and name == "__name__":
            return Known(owner.__name__)
        if not hasattr(type(found), "__get__") or (
            not is_class and getattr(owner, "__dict__", {}).get(name) is found
        ):
            return self._found(owner, name, found)
        if type(found) is property and not is_class:
            return found
        if type(found) in (
            FunctionType,
            staticmethod,
            classmethod,
            MethodDescriptorType,
            ClassMethodDescriptorType,
            MethodType,
            WrapperDescriptorType,
        ):
            return Known(getattr(owner, name))
        if type(found) in (MemberDescriptorType, TupleField) and not is_class:
            return self._found(owner, name, self._read(lambda: getattr(owner, name, _MISSING)))
        raise UntranslatableError(f"the attribute {name} is a {type(found).__name__}")

    def member(self, classes: Sequence[type], name: str) -> Any:
        """What the first of some classes that has this name has under it."""
        found = self._read(lambda: next((vars(one)[name] for one in classes if name in vars(one)), _MISSING))
        return self._found(classes, name, found).value

    def items(self, collection: Collection[Any]) -> list[Any]:
        """What a constant holds now."""
        items = list(collection)
        self.fact(lambda: len(collection) == len(items) and all(map(is_, collection, items)))
        return items

    def fact(self, holds: Callable[[], bool]) -> bool:
        """Something else that the program takes for granted."""
        return bool(self._read(holds))

    def _found(self, owner: object, name: str, value: object) -> Known:
        if owner is self._unready and (value is _MISSING or value is None):
            return Known(NotSetYet)
        if value is _MISSING:
            raise UntranslatableError(f"there is no attribute {name}")
        return Known(value)

    def _read(self, read: Callable[[], object]) -> Any:
        self.bindings.append((read, read()))
        return self.bindings[-1][1]


def cell_contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING
