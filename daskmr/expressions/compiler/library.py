"""Translating calls of the standard library's functions that take a function, or write a message."""

from __future__ import annotations

import datetime as dt
import functools
import itertools
import logging
import operator
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from decimal import Decimal
from types import BuiltinMethodType, FunctionType, MethodType, NoneType
from typing import Any

from daskmr.columns.classes import is_users
from daskmr.expressions.compiler.making import MakingTranslator
from daskmr.expressions.compiler.program import (
    For,
    Increment,
    Known,
    Raise,
    Unreached,
    UntranslatableError,
    walk,
)
from daskmr.expressions.compiler.writing import Bound, Iterated, Value
from daskmr.expressions.operations.dispatch import PureFunction, failing
from daskmr.expressions.operations.instances import IS_INSTANCE
from daskmr.expressions.operations.table import GETITEM, SYNTAX

_NONE = Known(None)
#: It stands for `print` and the like.
_WRITE = failing("write")
_CHECK_ISLICE = PureFunction("check islice", lambda *bounds: next(itertools.islice((), *bounds), None))
_ISLICE = replace(SYNTAX["slice"], fails_alike=False)
_Cached: type = type(functools.lru_cache(len))
_HASHABLE = (str, int, float, bytes, NoneType, Decimal, dt.date, dt.timedelta)
_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "exception": 40, "critical": 50}
_WRITERS = (print, warnings.warn, traceback.print_exc, *(getattr(logging, name) for name in _LEVELS))


class LibraryTranslator(MakingTranslator):
    def call(
        self,
        callee: Value,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        *,
        is_read_through: bool = False,
    ) -> Value:
        made = self._of_library(callee.value, arguments, keywords) if isinstance(callee, Known) else None
        return made or super().call(callee, arguments, keywords, is_read_through=is_read_through)

    def _of_library(
        self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value | None:
        if _only_writes(function):
            return self._written(function, [*arguments, *keywords.values()])
        if type(function) is _Cached and _is_users_function(wrapped := vars(function)["__wrapped__"]):
            return self._cached(wrapped, arguments, keywords)
        match arguments:
            case [callee, *given] if function is functools.partial:
                if not any(isinstance(one, Iterated) for one in (*given, *keywords.values())):
                    return Bound(callee, given, keywords)
            case [one] if type(function) is operator.attrgetter and not keywords:
                paths = (name.split(".") for name in function.__reduce__()[1])
                found = [functools.reduce(self.attribute, path, one) for path in paths]
                return self.apply(SYNTAX["tuple display"], *found) if found[1:] else found[0]
            case _ if keywords:
                return None
            case [step, items, *start] if function is functools.reduce and len(start) <= 1:
                return self._reduced(step, self.lists(items), *start)
            case [items, *bounds] if function is itertools.islice and 0 < len(bounds) <= 3:
                return self._sliced(self.lists(items, to_the_end=False), bounds)
        return None

    def _written(self, function: Any, arguments: Sequence[Value]) -> Value:
        """Only Python writes, so the records that get here are left to it. That must not be all of them."""
        logger = getattr(function, "__self__", None)
        is_silent = isinstance(logger, logging.Logger) and not self.resolver.fact(
            functools.partial(logger.isEnabledFor, _LEVELS[function.__name__])
        )
        if not (is_silent or self.branch_depth):
            raise UntranslatableError(f"a call of {function.__qualname__} for every record")
        with self.inside(unreached := Unreached([]), unreached.body) if is_silent else nullcontext():
            self.left_to_python(*arguments, by=_WRITE)
        return _NONE

    def _cached(self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        """A cache hashes the arguments, and shares each result between calls."""
        for value in (*arguments, *keywords.values()):
            self._expect(value, _HASHABLE)
        start = len(self.body)
        result = self.call(Known(function), arguments, keywords)
        if any(isinstance(statement, Increment) for statement in walk(self.body[start:])):
            raise UntranslatableError(f"{function.__name__} is cached, and adds to a counter")
        self._expect(result, (*_HASHABLE, tuple, frozenset))
        return result

    def _expect(self, value: Value, kinds: tuple[type, ...]) -> None:
        with self.when(self.negated(self.assign(IS_INSTANCE, [self.operand(value), Known(kinds)]))):
            self.left_to_python(value)

    def _reduced(self, step: Value, lists: str, start: Value | None = None) -> Value:
        if start is None:
            with self.when(self.negated(lists)):
                self.body.append(Raise())
            rest = self.apply(SYNTAX["slice"], lists, Known(1), _NONE, _NONE)
            start, lists = self.apply(GETITEM, lists, Known(0)), self.lists(rest)
        total, loop = self.move(self.new_name(), start), For(self.new_name(), lists, [])
        with self.inside(loop, loop.body):
            self.move(total, self.call(step, [self.move(self.new_name(), total), loop.target], {}))
        return total

    def _sliced(self, lists: str, bounds: Sequence[Value]) -> Iterated:
        start, stop, step = [*([] if bounds[1:] else [_NONE]), *bounds, _NONE, _NONE][:3]
        self.apply(_CHECK_ISLICE, start, stop, step)
        return Iterated(self.apply(_ISLICE, lists, start, stop, step), counts=False)


def _only_writes(function: Any) -> bool:
    """Whether all that it does is to show a message."""
    if type(function) is MethodType and isinstance(function.__self__, logging.Logger):
        return any(function.__func__ is getattr(logging.Logger, name) for name in _LEVELS)
    if type(function) in (MethodType, BuiltinMethodType) and function.__name__ in ("write", "flush"):
        return function.__self__ is sys.stdout or function.__self__ is sys.stderr
    return any(function is one for one in _WRITERS)


def _is_users_function(function: object) -> bool:
    return type(function) is FunctionType and is_users(function)
