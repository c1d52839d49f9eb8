"""Making the user's objects, and reading and changing their fields. None of these runs code of the user's."""

from __future__ import annotations

import dataclasses
import inspect
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from itertools import repeat
from types import UnionType
from typing import Any, get_args

import numpy as np

from daskmr.columns.classes import (
    Attribute,
    code_of,
    is_frozen,
    is_generated,
    is_users,
    key_of,
    made,
    traits_of,
)
from daskmr.columns.instances import Instances, as_dicts
from daskmr.columns.packing import opened
from daskmr.columns.plain import SCALARS, is_plain
from daskmr.columns.shared import SharedObjects, pack_to_share, repeated_by
from daskmr.columns.snapshots import IMMUTABLE
from daskmr.columns.vector import Numbers, Objects, UnfitBatchError, Vector
from daskmr.columns.vectors import FAILED, Constant, Dicts, Fields, Lists, Mixed, Struct, failure, merge
from daskmr.expressions.operations.dispatch import PureFunction, Result

_ENUM_FIELDS = {"value": "_value_", "name": "_name_"}


def _new_in_python(kind: type, *names_and_values: Any) -> Any:
    keys = [key_of(kind, name) for name in names_and_values[::2]]
    return made(kind, keys, zip(names_and_values[1::2]), 1)[0]


def _new(kind: Constant, /, *names_and_values: Vector) -> Result:
    keys = [key_of(kind.value, name.value) for name in names_and_values[::2]]  # type: ignore[attr-defined]
    return Instances.of(kind.value, dict(zip(keys, names_and_values[1::2], strict=True)), len(kind))


def _stored_name(kind: type, name: str) -> str:
    """The name under which an attribute is read without running any code."""
    code = code_of(kind)
    if code is None or name in code or name == "__dict__":
        raise UnfitBatchError
    return _ENUM_FIELDS.get(name, name) if issubclass(kind, Enum) else name


def _attribute_in_python(owner: Any, name: str, *_: object) -> Any:
    is_built_in = code_of(type(owner)) is None
    value = getattr(owner, name if is_built_in else _stored_name(type(owner), name))
    if type(value) not in SCALARS and not is_plain([value]):
        raise UnfitBatchError
    return value


def _field(owners: Instances, name: str, /, *of_classes: Constant) -> Result:
    if (key := key_of(owners.kind, name)) in owners.keys:
        return owners.item(key)
    shared = inspect.getattr_static(owners.kind, _stored_name(owners.kind, name), _field)
    is_expected = (
        type(shared) in SCALARS
        or isinstance(shared, Enum | frozenset)
        or any(one.value is shared for one in of_classes)
    )
    return Constant(shared if is_expected else FAILED, len(owners))


def _field_of_objects(owners: Objects, name: str, /, *_: Constant) -> Result:
    if code_of(owners.kind) is None:
        return None
    if isinstance(owners, SharedObjects) and len(owners.dictionary) < len(owners):
        fields = _field_of_objects(owners.dictionary, name)
        return repeated_by(fields, owners.codes) if isinstance(fields, Vector) else None
    try:
        values = list(map(operator.attrgetter(_stored_name(owners.kind, name)), owners.tolist()))
    except AttributeError:
        return None
    return pack_to_share(values, opens_containers=False)


def _can_hold(kind: type, name: str) -> bool:
    if issubclass(kind, tuple):
        return isinstance(key_of(kind, name), int)
    traits = traits_of(kind)
    if traits is None or name in traits.code or name.startswith("__"):
        return False
    return traits.has_dict or name in traits.slots


def _can_set(kind: type, name: str) -> bool:
    return not is_frozen(kind) and _can_hold(kind, name)


def _can_replace(kind: type, name: str) -> bool:
    return issubclass(kind, tuple) and is_generated(getattr(kind, "_replace", None)) and _can_hold(kind, name)


def _changer(name: str, is_allowed: Callable[[type, str], bool]) -> PureFunction:
    """It gives a new object. An object that is not on columns may be shared, so only Python changes it."""

    def kernel(owners: Vector, field: str, value: Vector, /) -> Result:
        if isinstance(owners, Mixed):
            return merge(
                len(owners), [(rows, changed(part, field, value.take(rows))) for rows, part in owners.parts()]
            )
        return changed(owners, field, value)

    def changed(owners: Vector, field: str, value: Vector) -> Vector:
        if isinstance(owners, Objects | Constant) and issubclass(owners.kind or object, tuple):
            owners = opened(owners.tolist()) or owners
        if isinstance(owners, Instances) and is_allowed(owners.kind, field):
            return owners.with_item(key_of(owners.kind, field), value)
        return Constant(FAILED, len(owners))

    def in_python(owner: Any, field: str, value: Any) -> Any:
        return changed(Constant(owner, 1), field, Constant(value, 1)).tolist()[0]

    return PureFunction(name, in_python, [kernel], holds=True, fails_alike=False)


def _check_in_python(value: Any, kind: type, name: str) -> None:
    if type(value) is not kind or name in getattr(value, "__dict__", ()):
        raise TypeError(kind)


def _check(value: Vector, kind: Constant, name: str, /) -> Result:
    """An object's own attribute would hide the method of its class."""
    is_hidden = (
        name
        and isinstance(value, Objects)
        and value.kind is kind.value
        and value.kind.__dictoffset__ != 0
        and any(map(operator.contains, map(vars, value.tolist()), repeat(name)))
    )
    return Constant(None if value.kind is kind.value and not is_hidden else FAILED, len(value))


def classes_in(wanted: object) -> list[type] | None:
    """The classes that `isinstance` is asked about, unless one could answer with code of the user's."""
    if isinstance(wanted, tuple | UnionType):
        inner = list(map(classes_in, wanted if isinstance(wanted, tuple) else get_args(wanted)))
        return None if None in inner else [one for some in inner for one in some or ()]
    if not isinstance(wanted, type):
        return None
    code = code_of(wanted)
    is_safe = type(wanted) is type or (
        not is_users(wanted) if code is None else "__subclasshook__" not in code
    )
    return [wanted] if is_safe else None


def _is_instance(value: Vector, wanted: Constant, /) -> Result:
    assert value.kind is not None
    if isinstance(value, Objects) and is_users(value.kind) and code_of(value.kind) is None:
        return None  # it may have a `__class__` of its own
    return Constant(issubclass(value.kind, wanted.value), len(value))


def truth(objects: Instances | Objects, /) -> Result:
    is_always = traits_of(objects.kind) and not any(
        hasattr(objects.kind, name) for name in ("__bool__", "__len__")
    )
    return Constant(True, len(objects)) if is_always else None


def _type(value: Vector, /) -> Result:
    return Constant(value.kind, len(value))


def has_one_identity(value: object) -> bool:
    """Whether it is the same object in every row that has it, also on columns."""
    return isinstance(value, Enum | type) or type(value) is object


def _is(value: Vector, only: Constant, /) -> Vector:
    if value.kind is not only.kind:
        return Constant(False, len(value))
    if isinstance(value, SharedObjects):
        return _is(value.dictionary, only).take(value.codes)
    return Numbers(np.fromiter(map(operator.is_, value.tolist(), repeat(only.value)), np.bool_, len(value)))


def comparison(name: str, of_tuples: Callable[[Fields, Fields], Result]) -> Callable[..., Result]:
    """The one that `dataclass` writes, which compares tuples of the fields."""

    def kernel(left: Instances, right: Instances, /) -> Result:
        kind, method = left.kind, "__eq__" if name == "ne" else f"__{name}__"
        writer = next(base for base in kind.__mro__ if method in vars(base))
        if (
            right.kind is not kind
            or not is_generated(vars(writer)[method])
            or "__ne__" in (code_of(kind) or ())
        ):
            return None
        keys = [Attribute(field.name) for field in dataclasses.fields(writer) if field.compare]
        if not (keys and set(keys) <= set(left.keys) & set(right.keys)):
            return None
        return of_tuples(*(Fields(tuple, list(map(side.item, keys))) for side in (left, right)))

    return kernel


def _vars(owners: Instances | Objects, /) -> Result:
    traits = traits_of(owners.kind)
    fields = owners if isinstance(owners, Instances) else opened(owners.tolist())
    if not (fields and traits and traits.has_dict and not issubclass(owners.kind, tuple)):
        return None
    names = [key.name for key in fields.keys if key.name not in traits.slots]
    return Dicts(names, lambda name: fields.item(Attribute(name)), len(fields))


def _found(table: Constant, keys: Vector, default: Vector | None = None, /) -> Result:
    if not keys.is_plain:
        raise UnfitBatchError
    missing = repeat(failure(KeyError)) if default is None else default.tolist()
    try:
        return pack_to_share(list(map(table.value.get, keys.tolist(), missing)), opens_containers=False)
    except TypeError:  # a key cannot be hashed
        return Constant(FAILED, len(keys))


def _as_dict_in_python(value: Any) -> dict[str, Any]:
    if not (isinstance(value, tuple) and traits_of(type(value))):
        raise TypeError(value)
    return value._asdict()  # type: ignore[attr-defined]


def _as_dict(tuples: Instances, /) -> Result:
    return as_dicts(tuples) if issubclass(tuples.kind, tuple) else None


def _converter(python: Callable[[Any], Any]) -> PureFunction:
    """`dataclasses.asdict` or `astuple`."""

    def converted(vector: Vector) -> Vector:
        if isinstance(vector, Mixed):
            return vector.each(converted)
        if isinstance(vector, Instances) and dataclasses.is_dataclass(vector.kind):
            if not isinstance(fields := as_dicts(vector), Dicts) or not fields.keys:
                raise LookupError
            fields = fields.each(converted, len(vector))
            return fields if python is dataclasses.asdict else Fields(tuple, fields.items)
        if isinstance(vector, Struct) and (vector.kind in (tuple, list, dict)):
            return vector.each(converted, len(vector))
        if isinstance(vector, Lists):
            return Lists(vector.kind, converted(vector.items), vector.starts, vector.ends)
        if vector.kind not in IMMUTABLE and not issubclass(vector.kind or object, Enum):
            raise LookupError
        return vector

    def kernel(records: Instances, /) -> Result:
        with suppress(LookupError):
            return converted(records) if dataclasses.is_dataclass(records.kind) else None
        return None

    return PureFunction(python.__name__, python, [kernel])


def _check_keys_in_python(given: Any, needed: tuple[str, ...], others: tuple[str, ...] | None) -> None:
    if type(given) is not dict or not _are_expected(given, needed, others):
        raise TypeError(given)


def _check_keys(given: Dicts, needed: Constant, others: Constant, /) -> Result:
    return Constant(None if _are_expected(given.keys, needed.value, others.value) else FAILED, len(given))


def _are_expected(keys: Iterable[str], needed: tuple[str, ...], others: tuple[str, ...] | None) -> bool:
    return tuple(keys) == needed if others is None else set(needed) <= set(keys) <= {*needed, *others}


#: A class, then each field's name and value.
NEW = PureFunction("new object", _new_in_python, [_new], holds=True)
SET_ATTRIBUTE = _changer("setattr", _can_set)
#: Also of a frozen object.
WITH_FIELD = _changer("setattr", _can_hold)
REPLACE_FIELD = _changer("_replace", _can_replace)
#: Fails unless a value is of just this class, and its method or property of this name is the class's.
CHECK_CLASS = PureFunction("check class", _check_in_python, [_check], fails_alike=False)
#: Fails unless a value is a dict with some keys, and perhaps some others. With None for those, in order.
CHECK_KEYS = PureFunction("check keys", _check_keys_in_python, [_check_keys], fails_alike=False)
IS_INSTANCE = PureFunction("isinstance", isinstance, [_is_instance], "bool")
TYPE = PureFunction("type", type, [_type], looks_up=True)
IS = PureFunction("is", operator.is_, [_is], "bool")
VARS = PureFunction("vars", vars, [_vars], fails_alike=False)
#: For a constant dict of objects that are not plain. The second is always given a default.
IN_TABLE = {
    "getitem": PureFunction("getitem", dict.__getitem__, [_found], looks_up=True),
    "get": PureFunction("get", dict.get, [_found], looks_up=True),
}
AS_DICT = PureFunction("_asdict", _as_dict_in_python, [_as_dict], fails_alike=False)
CONVERTERS = {python: _converter(python) for python in (dataclasses.asdict, dataclasses.astuple)}
#: `Colour(value)` and `Colour[name]`.
MEMBER_BY_VALUE = PureFunction("member", lambda kind, value: kind(value), looks_up=True)
MEMBER_BY_NAME = PureFunction("member", lambda kind, name: kind[name], looks_up=True)


def attribute_reader(built_in: dict[str, PureFunction]) -> PureFunction:
    """`getattr`, given also any containers that classes have under the name.

    The attributes of built-in values have operations of their own.
    """

    def of_built_in(owners: Vector, name: str, /, *_: Constant) -> Result:
        return built_in[name](owners) if name in built_in and code_of(owners.kind or object) is None else None

    return PureFunction(
        "getattr", _attribute_in_python, [_field, _field_of_objects, of_built_in], looks_up=True
    )
