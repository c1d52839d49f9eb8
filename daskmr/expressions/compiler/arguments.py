"""Translating the arguments of a call, with those that `*` and `**` spread."""

from __future__ import annotations

import ast
from abc import ABC
from inspect import Parameter
from typing import cast

from daskmr.base.shipping.annotations import signature_of
from daskmr.columns.snapshots import IMMUTABLE
from daskmr.expressions.compiler.comprehensions import ComprehensionTranslator
from daskmr.expressions.compiler.group_calls import value_of
from daskmr.expressions.compiler.program import (
    Known,
    unknown,
)
from daskmr.expressions.compiler.writing import Scope, Value
from daskmr.expressions.operations import instances
from daskmr.expressions.operations.table import GETITEM, METHODS
from daskmr.expressions.shapes import keys_in

_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class ArgumentTranslator(ComprehensionTranslator, ABC):
    def arguments_of(
        self, call: ast.Call, callee: Value, scope: Scope
    ) -> tuple[list[Value], dict[str, Value]]:
        arguments = [
            one for node in call.args for one in self._arguments(node, callee, len(call.args), scope)
        ]
        keywords: dict[str, Value] = {}
        for keyword in call.keywords:
            value = self._value(value_of(keyword), scope)
            more = (
                {keyword.arg: value} if keyword.arg else self._keywords(value, call, callee, len(arguments))
            )
            if more.keys() & keywords.keys():
                raise unknown(call)
            keywords |= more
        return arguments, keywords

    def _arguments(self, node: ast.expr, callee: Value, written: int, scope: Scope) -> list[Value]:
        if not isinstance(node, ast.Starred):
            return [self._value(node, scope)]
        value = self._value(node.value, scope)
        if isinstance(value, Known) and type(value.value) in (tuple, list):
            return list(map(Known, self.resolver.items(value.value)))
        # Unless its shape says, there are taken to be as many as the function needs.
        return self.unpacked(value, self.length_of(value) or max(_needed_arguments(callee) - written + 1, 1))

    def _keywords(self, value: Value, call: ast.Call, callee: Value, positional: int) -> dict[str, Value]:
        """`**value`. Its keys are taken to be those of its shape, or else those that the function takes."""
        if isinstance(value, Known) and type(value.value) is dict:
            keys, items = self.resolver.items(value.value), self.resolver.items(value.value.values())
            return dict(zip(keys, map(Known, items), strict=True))
        if (names := keys_in(self.shape_of(value))) is not None and all(type(name) is str for name in names):
            self.apply(instances.CHECK_KEYS, value, Known(tuple(names)), Known(None))
            return {str(name): self.apply(GETITEM, value, Known(name)) for name in names}
        named = [keyword.arg for keyword in call.keywords]
        left = [one for one in (_parameters(callee) or ())[positional:] if one.name not in named]
        if not left or named.count(None) > 1 or any(one.kind not in _NAMED for one in left):
            raise unknown(call)
        is_wrapper = hasattr(cast(Known, callee).value, "__wrapped__")  # which would see the defaults
        defaults = {
            one.name: one.default for one in left if type(one.default) in IMMUTABLE and not is_wrapper
        }
        needed = tuple(one.name for one in left if one.name not in defaults)
        self.apply(instances.CHECK_KEYS, value, Known(needed), Known(tuple(defaults)))
        return {
            **{name: self.apply(GETITEM, value, Known(name)) for name in needed},
            **{
                name: self.apply(METHODS["get"], value, Known(name), Known(one))
                for name, one in defaults.items()
            },
        }


def _parameters(callee: Value) -> list[Parameter] | None:
    try:
        return list(signature_of(callee.value).parameters.values()) if isinstance(callee, Known) else []
    except (TypeError, ValueError):  # such as `max`
        return None


def _needed_arguments(callee: Value) -> int:
    if (parameters := _parameters(callee)) is None:
        return 2
    return sum(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters)
