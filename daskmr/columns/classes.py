"""The classes of the user's whose objects are nothing but their fields, and so can be held as columns.

These are named tuples, dataclasses and plain classes with no hook into how an object is made, read or copied.
"""

from __future__ import annotations

import dataclasses
import sys
from abc import ABC, ABCMeta
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import repeat
from operator import attrgetter, countOf
from types import FunctionType, MemberDescriptorType
from typing import Any, Generic, NamedTuple

TupleField: type = type(NamedTuple("Example", [("field", int)]).field)  # type: ignore[attr-defined]

_ROOTS = (object, tuple, ABC, Generic)
_HOOKS = frozenset({
    "__new__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__delattr__", "__class__",
    "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__", "__getnewargs_ex__",
    "__copy__", "__deepcopy__", "__get__", "__set__", "_asdict",
})  # fmt: skip
_TUPLE_HOOKS = frozenset({"__init__", "__getitem__", "__iter__", "__len__", "__bool__", "__contains__"})
#: What `dataclass` and `namedtuple` write has a name that begins so.
_GENERATED = ("__create_fn__.", "namedtuple.<locals>.", "_dataclass_", "_frozen_get_del_attr.")
_CODE = (FunctionType, staticmethod, classmethod, property)


@dataclass(frozen=True)
class Attribute:
    """The key of a field that is read as `value.name`, and not as `value[key]`."""

    name: str

    def __str__(self) -> str:
        return self.name


class Traits(NamedTuple):
    #: The methods and properties that the user wrote, by name.
    code: dict[str, Any]
    #: The fields that are not in an object's `__dict__`.
    slots: tuple[str, ...]
    has_dict: bool


def traits_of(kind: type) -> Traits | None:
    """None unless it is a class whose objects can be held as columns. A class may change, so ask anew."""
    if type(kind) not in (type, ABCMeta) or not is_users(kind):
        return None
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base not in _ROOTS:
            if not is_users(base):
                return None
            members |= vars(base)
    code, slots, is_tuple = {}, [], issubclass(kind, tuple)
    for name, member in members.items():
        if type(member) is MemberDescriptorType:
            slots.append(name)
        elif is_generated(member) or type(member) is TupleField or name in ("__dict__", "__weakref__"):
            continue
        elif name in _HOOKS or (is_tuple and name in _TUPLE_HOOKS):
            return None
        elif type(member) in _CODE:
            code[name] = member
        elif hasattr(type(member), "__get__") or (name.startswith("__") and callable(member)):
            return None
    if is_tuple and not (
        (names := members.get("_fields")) and all(type(members.get(one)) is TupleField for one in names)
    ):
        return None
    return Traits(code, tuple(slots), kind.__dictoffset__ != 0)


def code_of(kind: type) -> dict[str, Any] | None:
    """The methods and properties that the user wrote for such a class or an enum. None for any other."""
    if type(kind) is not type(Enum):
        return None if (traits := traits_of(kind)) is None else traits.code
    bases = filter(is_users, reversed(kind.__mro__))
    return {
        name: member
        for base in bases
        for name, member in vars(base).items()
        if type(member) in _CODE and is_users(getattr(member, "fget", member))
    }


def is_users(definition: Any) -> bool:
    package = str(getattr(definition, "__module__", None) or "builtins").partition(".")[0]
    return package != "daskmr" and package not in sys.stdlib_module_names


def is_generated(member: object) -> bool:
    """Whether it is a method that `dataclass` or `namedtuple` wrote."""
    function = getattr(member, "__func__", None) if type(member) in (staticmethod, classmethod) else member
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    if code.co_qualname.startswith(("_recursive_repr.", "recursive_repr.")):
        return is_generated(getattr(function, "__wrapped__", None))
    return (
        code.co_qualname.startswith(_GENERATED)
        or code.co_names == ("_tuple_new",)
        or (code.co_name == "_replace" and function.__globals__.get("__name__") == "dataclasses")
    )


def is_frozen(kind: type) -> bool:
    return issubclass(kind, tuple) or kind.__setattr__ is not object.__setattr__


def is_known_by_identity(kind: type) -> bool:
    """Whether a copy of one of its objects is unequal to it. A member of an enum is never copied."""
    return kind.__eq__ is object.__eq__ and not issubclass(kind, Enum)  # type: ignore[comparison-overlap]


def key_of(kind: type, name: str) -> Hashable:
    """A named tuple's fields go by their positions."""
    names: Sequence[str] = getattr(kind, "_fields", ()) if issubclass(kind, tuple) else ()
    return names.index(name) if name in names else Attribute(name)


def declared_fields(kind: type) -> list[str] | None:
    """Those of a named tuple or a dataclass."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) else None  # type: ignore[attr-defined]


def keys_of(values: Sequence[Any], traits: Traits) -> Sequence[Hashable] | None:
    """The keys of objects of one class, if they all have the same."""
    own = list(vars(values[0])) if traits.has_dict else []
    if traits.has_dict and countOf(map(list, map(vars, values)), own) < len(values):
        return None
    if isinstance(values[0], tuple):
        width = len(values[0]._fields)  # type: ignore[attr-defined]
        return None if own or countOf(map(len, values), width) < len(values) else range(width)
    if not all(type(name) is str and name.isidentifier() and name not in traits.code for name in own):
        return None
    try:
        deque(map(attrgetter(*traits.slots), values) if traits.slots else (), 0)
    except AttributeError:
        return None
    return list(map(Attribute, [*traits.slots, *own]))


def field_of(value: Any, key: Hashable) -> Any:
    return getattr(value, key.name) if isinstance(key, Attribute) else value[key]


def made(kind: type, keys: Iterable[Any], columns: Iterable[Iterable[Any]], count: int) -> list[Any]:
    """Objects with these fields. No code of the user's runs."""
    if issubclass(kind, tuple):
        return list(map(tuple.__new__, repeat(kind), zip(*columns, strict=True)))
    values: list[Any] = list(map(object.__new__, repeat(kind, count)))
    assign: Any = object.__setattr__ if is_frozen(kind) else setattr
    for key, column in zip(keys, columns, strict=True):
        deque(map(assign, values, repeat(key.name), column), 0)
    return values
