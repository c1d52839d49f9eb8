"""Translating calls that make an object of the user's, or ask about one's class."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from enum import Enum, EnumType
from types import FunctionType
from typing import Any

from daskmr.columns.classes import code_of, declared_fields, is_generated, traits_of
from daskmr.expressions.compiler.calls import bound_arguments
from daskmr.expressions.compiler.objects import ObjectTranslator
from daskmr.expressions.compiler.program import Known, UntranslatableError
from daskmr.expressions.compiler.writing import PROVED, Value
from daskmr.expressions.operations import instances

#: They give a constant when they are called with nothing.
_EMPTY = (tuple, frozenset, str, bytes, int, float, bool)
#: The types of two markers, of which a task may have copies.
_Missing = type(dataclasses.MISSING)
_WithFactory = dataclasses.make_dataclass(
    "Example", [("items", list, dataclasses.field(default_factory=list))]
)
_ByFactory = type(inspect.signature(_WithFactory).parameters["items"].default)


class MakingTranslator(ObjectTranslator):
    def call(
        self,
        callee: Value,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        *,
        is_read_through: bool = False,
    ) -> Value:
        if isinstance(callee, str) and self.only_class(callee):
            return self.method(callee, "__call__", arguments, keywords)
        made = self._of_classes(callee.value, arguments, keywords) if isinstance(callee, Known) else None
        return made or super().call(callee, arguments, keywords, is_read_through=is_read_through)

    def _of_classes(
        self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value | None:
        if isinstance(function, type) and code_of(function) is not None:
            return self._made(function, arguments, keywords)
        if is_generated(function):
            return self._generated(function, arguments, keywords)
        match arguments:
            case [original] if function is dataclasses.replace:
                classes = self.classes_with(
                    original, next(iter(keywords), "__dataclass_fields__"), as_field=True
                )
                if not (classes := list(filter(dataclasses.is_dataclass, classes))):
                    return None
                return self.by_class(
                    original,
                    "",
                    classes,
                    lambda kind, own: self._remade(kind, own, keywords),
                    lambda: self.left_to_python(original, *keywords.values()),
                )
            case _ if keywords:
                return None
            case [_] if function is object.__init__:
                return Known(None)
            case [value] if function is vars:
                return self.apply(instances.VARS, value)
            case [value] if function is type:
                return self.type_of(value)
            case [value] if type(function) is FunctionType and function in instances.CONVERTERS:
                return self.apply(instances.CONVERTERS[function], value)
            case [value, Known(wanted)] if function is isinstance and instances.classes_in(wanted):
                actual = self.type_of(value) if self.only_class(value, may_be_plain=False) else None
                if isinstance(actual, Known):
                    return PROVED[issubclass(actual.value, wanted)]
                return self.assign(instances.IS_INSTANCE, [self.operand(value), Known(wanted)])
            case [owner, Known(str(name))] if function is getattr:
                return self.attribute(owner, name)
            case [owner, Known(str(name)), value] if function is setattr:
                self.set_attribute(owner, name, value)
                return Known(None)
            case [str(owner), Known(str()) as name, value] if function is object.__setattr__:
                if (kind := self.only_class(owner)) and not issubclass(kind, tuple):
                    self.change(self.checked(owner, kind), instances.WITH_FIELD, name, value)
                    return Known(None)
            case [] if type(function) is type and function in _EMPTY:
                return Known(function())
        return None

    def _made(self, kind: type, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value | None:
        if issubclass(kind, Enum):
            if len(arguments) != 1 or keywords or not self.is_plain_enum(kind):
                return None
            return self.assign(instances.MEMBER_BY_VALUE, [Known(kind), self.operand(arguments[0])])
        if inspect.isabstract(kind):
            return None
        if issubclass(kind, tuple):
            given = bound_arguments(kind.__new__, [Known(kind), *arguments], keywords)
            return self.new_object(kind, dict(list(given.items())[1:]))
        initialiser = self.resolver.member(kind.__mro__, "__init__")
        if is_generated(initialiser):
            fields, extra = self._dataclass_fields(kind, initialiser, arguments, keywords)
            own = self.new_object(kind, fields)
            self._post_init(initialiser, own, extra)
            return own
        own = self.new_object(kind, {})
        result = self.call(Known(initialiser), [own, *arguments], keywords)
        self.assign(instances.CHECK_CLASS, [self.operand(result), Known(type(None)), Known("")])
        return own

    def is_plain_enum(self, kind: object) -> bool:
        return (
            isinstance(kind, EnumType)
            and self.resolver.is_plain(list(kind))
            and "_missing_" not in (code_of(kind) or ())
        )

    def _dataclass_fields(
        self, kind: type, initialiser: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> tuple[dict[str, Value], list[Value]]:
        """What the `__init__` that `dataclass` wrote assigns, and what it hands to `__post_init__`."""
        writer: Any = next(base for base in kind.__mro__ if vars(base).get("__init__") is initialiser)
        traits, stored = traits_of(kind), declared_fields(writer)
        if traits is None or stored is None or traits.code.keys() & stored:
            raise UntranslatableError(f"a field of {kind.__name__} is a property")
        given = bound_arguments(initialiser, [Known(None), *arguments], keywords)
        fields: dict[str, Value] = {}
        for field in dataclasses.fields(writer):
            value = given.get(field.name)
            is_left_out = value is None or (isinstance(value, Known) and type(value.value) is _ByFactory)
            if is_left_out and not isinstance(field.default_factory, _Missing):
                fields[field.name] = self.call(Known(field.default_factory), [], {})
            elif value is not None:
                fields[field.name] = value
            elif "__slots__" in vars(writer) and not isinstance(field.default, _Missing):
                fields[field.name] = Known(field.default)
        extra = [name for name in writer.__dataclass_fields__ if name in given and name not in stored]
        return fields, [given[name] for name in extra]

    def _post_init(self, initialiser: Any, own: Value, extra: Sequence[Value]) -> None:
        if "__post_init__" in initialiser.__code__.co_names:
            self.method(own, "__post_init__", extra, {})

    def _remade(self, kind: type, original: Value, changes: Mapping[str, Value]) -> Value:
        """`dataclasses.replace`."""
        fields = dataclasses.fields(kind)
        kept = [field.name for field in fields if field.init and field.name not in changes]
        if len(fields) < sum("ClassVar" not in str(one.type) for one in kind.__dataclass_fields__.values()):  # type: ignore[attr-defined]
            raise UntranslatableError(f"{kind.__name__} has an InitVar")
        return self.call(
            Known(kind), [], {**{name: self.attribute(original, name) for name in kept}, **changes}
        )

    def _generated(
        self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value | None:
        match function.__name__, arguments:
            case "_make", [Known(kind), whole] if traits_of(kind) and not keywords:
                items = self.unpacked(whole, len(kind._fields))
                return self.new_object(kind, dict(zip(kind._fields, items, strict=True)))
            case "__init__", [str(own), *given] if kind := self.only_class(own):  # through `super()`
                fields, extra = self._dataclass_fields(kind, function, given, keywords)
                for name, value in fields.items():
                    self.change(own, instances.WITH_FIELD, Known(name), value)
                self._post_init(function, own, extra)
                return Known(None)
            case "_replace" | "_asdict" as name, [Known() as own, *others] if isinstance(own.value, tuple):
                return self.method(self.move(self.new_name(), own), name, others, keywords)
        return None
