"""Translating calls: of operations, of `mr.increment`, and of the user's other functions."""

from __future__ import annotations

import ast
import csv
import inspect
import math
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial, reduce
from itertools import count
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, TypeAlias, cast

from daskmr.base import counters
from daskmr.columns.needs import EACH
from daskmr.columns.vectors import Fields
from daskmr.expressions.compiler.names import NotSetYet, Resolver
from daskmr.expressions.compiler.program import (
    Assign,
    Body,
    Collect,
    Emit,
    For,
    If,
    Increment,
    Known,
    Labelled,
    Leave,
    Operand,
    Program,
    Raise,
    Statement,
    UntranslatableError,
    walk,
)
from daskmr.expressions.compiler.source import Definition, Sources, definition_of
from daskmr.expressions.operations.dispatch import PureFunction
from daskmr.expressions.operations.table import (
    FUNCTIONS,
    GETITEM,
    ITERATORS,
    METHODS,
    SYNTAX,
    TRUTH,
    WITH_KEYS,
)
from daskmr.expressions.shapes import OTHER, Flow, Shape, display, keys_in, shape_of_value, union

#: Functions that read an iterator to its end, and those that may stop before.
_READ_ALL = (sum, min, max, list, tuple, sorted, set, frozenset, dict, math.fsum, enumerate, map, filter)
_READ_SOME = (any, all, zip, csv.reader, csv.DictReader)
#: Their kernels take lists of any length, and not a vector for each item.
_OF_LISTS = (sum, min, max, any, all)
#: Given constants, these are called once, in the translation.
_MAKERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller, str.maketrans)
_BUILT_IN_KINDS = (FunctionType, BuiltinMethodType, type, type(lru_cache(len)))
_GUESSED_UNPACK = replace(SYNTAX["unpack"], fails_alike=False)
#: False and True, where they follow from a class that was checked. Any other constant may differ in a task.
PROVED = (Known(False), Known(True))
_MAX_VARIABLES = 20_000
_MAX_CALL_DEPTH = 12


@dataclass
class Scope:
    """One call of a function."""

    function: FunctionType
    definition: Definition
    #: The variable that holds each local name, or else the only object that it ever holds.
    names: dict[str, Value]
    #: Where `return` puts its value and goes, or where `yield` emits.
    result: str
    #: Whether what it returns is at once read through, and so may be an iterator.
    is_read_through: bool = False
    #: The labels of `continue` and `break`, for each loop that is open.
    loops: list[tuple[str, str]] = field(default_factory=list)

    def with_names(self, own: Mapping[str, Value]) -> Scope:
        """The scope of a comprehension or a lambda in this one."""
        outer = {name: "" if isinstance(held, Iterated) else held for name, held in self.names.items()}
        return replace(self, names={**outer, **own})

    @property
    def is_generator(self) -> bool:
        return bool(self.function.__code__.co_flags & inspect.CO_GENERATOR)


@dataclass(frozen=True)
class Iterated:
    """A variable that holds, as a list, what in Python is an iterator. It can only be read through."""

    variable: str
    #: Whether making its items adds to counters, so that it matters how far it is read.
    counts: bool
    #: How many loops were open when it became a parameter.
    loop_depth: int = 0


@dataclass(frozen=True)
class InnerLambda:
    node: ast.Lambda
    scope: Scope


@dataclass(frozen=True)
class _CharacterTable:
    """From `str.maketrans`. Only `translate` may see it, since in Python each record has its own."""

    table: dict[int, Any]


@dataclass(frozen=True)
class Bound:
    """A function with some of its arguments: a method of a value, or a `partial`."""

    callee: Value
    arguments: Sequence[Value]
    keywords: Mapping[str, Value]


Value: TypeAlias = Operand | Iterated | InnerLambda | Bound


class CallTranslator(ABC):
    """Writes statements to `body`. Its subclass knows Python's syntax."""

    def __init__(self, sources: Sources, resolver: Resolver, *, trusts_shapes: bool = True) -> None:
        self.sources, self.resolver = sources, resolver
        self.body: Body = []
        self._numbers = count()
        self.loop_depth = self.branch_depth = 0
        #: What each variable is expected to hold, from the text so far. A length or a class that is
        #: taken from here is checked, so a wrong guess only leaves the record to Python.
        self.shapes: dict[str, Shape] = {}
        #: Those of the program's arguments.
        self.hints: Sequence[Shape] = ()
        #: If it `trusts_shapes`, the variables that were taken to be of one class.
        self.guesses: list[tuple[str, type]] = []
        self.trusts_shapes = trusts_shapes
        #: Whether loops over tuples and lists of an expected length are written out.
        self.follows_lengths = False
        #: The functions that are being written out, from the outermost.
        self.functions: list[FunctionType] = []
        self._flow = Flow(Program((), [], ()), ())
        self._first_assigned_in: dict[str, Body] = {}

    @abstractmethod
    def function_body(self, scope: Scope, arguments: Mapping[str, Value]) -> None: ...

    @abstractmethod
    def lambda_body(self, function: InnerLambda, arguments: Sequence[Value]) -> Value: ...

    def new_name(self) -> str:
        if (number := next(self._numbers)) > _MAX_VARIABLES:
            raise UntranslatableError("the function is too long")
        return f"v{number}"

    @contextmanager
    def inside(self, statement: Statement, body: Body) -> Iterator[None]:
        """Add a statement, and write to one of its bodies for a while."""
        if not self.body or self.body[-1] is not statement:
            self.body.append(statement)
        if isinstance(statement, For):
            self.shapes[statement.target] = self._flow.part_of(self.shape_of(statement.lists), EACH)
        outer, self.body = self.body, body
        self.loop_depth += isinstance(statement, For)
        self.branch_depth += (is_branch := not isinstance(statement, For | Labelled | Collect))
        yield
        self.branch_depth -= is_branch
        self.loop_depth -= isinstance(statement, For)
        self.body = outer

    def apply(self, operation: PureFunction, *arguments: Value, **keywords: Value) -> str:
        operands = list(map(self.operand, [*arguments, *keywords.values()]))
        if len(operands) < operation.least_arguments:
            raise UntranslatableError(
                f"a call of {operation.name} with {'too few' if operands else 'no'} arguments"
            )
        return self.assign(operation, operands, tuple(keywords))

    def assign(
        self, operation: PureFunction, operands: Sequence[Operand], keywords: tuple[str, ...] = ()
    ) -> str:
        """`apply`, for an operation that is safe with any constant, such as a class."""
        self.body.append(statement := Assign(self.new_name(), operation, operands, keywords))
        for operand in operands:
            if isinstance(operand, str):
                self.shapes.setdefault(operand, OTHER)
        self.shapes[statement.target] = self._flow.result(statement, self.shapes)
        return statement.target

    def move(self, target: str, value: Value) -> str:
        operand = self.operand(value)
        if _can_end(self.body):
            replaces = self._first_assigned_in.setdefault(target, self.body) is self.body
            self.shapes[target] = self.shape_of(operand) | (frozenset() if replaces else self.shapes[target])
        self.body.append(Assign(target, None, [operand]))
        return target

    def shape_of(self, value: Value) -> Shape:
        if isinstance(value, Known):
            return shape_of_value(value.value, 0)
        return self.shapes.get(value, OTHER) if isinstance(value, str) else OTHER

    def length_of(self, value: Value) -> int:
        """That of a tuple or a list, if one is expected, or else 0."""
        keys = keys_in(self.shape_of(value.variable if isinstance(value, Iterated) else value)) or ()
        return len(keys) if list(keys) == list(range(len(keys))) else 0

    def unpacked(self, value: Value, count: int) -> list[Value]:
        """The items of a sequence. A record with another number of them is left to Python."""
        items = self.apply(_GUESSED_UNPACK, self.read_through(value), Known(count), Known(-1))
        return [self.apply(GETITEM, items, Known(position)) for position in range(count)]

    def left_to_python(self, *used: Value, name: str = "leave to Python") -> str:
        """The records that get here go to Python, which may do anything with some values, and goes on."""
        varying = (one for one in map(self.read_through, used) if not isinstance(one, Known))
        return self.apply(SYNTAX[name], Known(None), *varying)

    def negated(self, value: Value) -> Operand:
        if value in PROVED:
            return PROVED[value is PROVED[False]]
        return self.apply(FUNCTIONS[operator.not_], self.apply(TRUTH, value))

    def items_of(self, value: Value) -> list[Value]:
        """The items of a sequence whose length is known, or else none."""
        if not self.follows_lengths:
            return []
        if isinstance(value, Known) and type(value.value) is range:
            return list(map(Known, value.value)) if len(value.value) <= Fields.MOST else []
        return self.unpacked(value, count) if (count := self.length_of(value)) else []

    def written_out(self, items: Iterable[Value], *sources: Value) -> Iterated:
        """An iterator of a known length. Its items are translated here."""
        start = len(self.body)
        display = self.apply(SYNTAX["list display"], *items)
        counts = any(isinstance(statement, Increment) for statement in walk(self.body[start:]))
        return Iterated(display, counts or _any_counts(sources))

    def operand(self, value: Value) -> Operand:
        """A value that the program can hold."""
        if isinstance(value, Iterated | InnerLambda | Bound):
            raise UntranslatableError(
                f"{'an iterator' if isinstance(value, Iterated) else 'a function'} that is kept"
            )
        if (
            isinstance(value, Known)
            and value.value is not NotSetYet
            and not self.resolver.is_plain(value.value)
        ):
            raise UntranslatableError(
                f"a {type(value.value).__name__} that is not made of plain built-in values"
            )
        return value

    def read_through(self, value: Value, *, to_the_end: bool = True) -> Value:
        if not isinstance(value, Iterated):
            return value
        if value.counts and not to_the_end:
            raise UntranslatableError("a counter in a generator that may not be read to its end")
        return value.variable

    def lists(self, value: Value, *, to_the_end: bool = True, iterate: PureFunction | None = None) -> str:
        return self.apply(iterate or SYNTAX["iterate"], self.read_through(value, to_the_end=to_the_end))

    @contextmanager
    def each_of(self, lists: Operand) -> Iterator[str]:
        loop = For(self.new_name(), lists, [])
        with self.inside(loop, loop.body):
            yield loop.target

    @contextmanager
    def when(self, value: Value) -> Iterator[If]:
        branch = If(self.operand(value) if value in PROVED else self.apply(TRUTH, value), [], [])
        with self.inside(branch, branch.body):
            yield branch

    @contextmanager
    def collecting(self) -> Iterator[Collect]:
        collect = Collect(self.new_name(), [])
        with self.inside(collect, collect.body):
            yield collect
        emitted = (
            one.value for one in walk(collect.body) if isinstance(one, Emit) and one.sink == collect.target
        )
        self.shapes[collect.target] = self._flow.list_of(union(map(self.shape_of, emitted)))

    def iterated(self, collect: Collect, *sources: Value) -> Iterated:
        counts = any(isinstance(statement, Increment) for statement in walk(collect.body))
        return Iterated(collect.target, counts or _any_counts(sources))

    def call(
        self,
        callee: Value,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        *,
        is_read_through: bool = False,
    ) -> Value:
        if isinstance(callee, InnerLambda) and not keywords:
            return self.lambda_body(callee, arguments)
        again = partial(self.call, is_read_through=is_read_through)
        if isinstance(callee, Bound):
            return again(callee.callee, [*callee.arguments, *arguments], {**callee.keywords, **keywords})
        if not isinstance(callee, Known):
            raise UntranslatableError("a call of a function that differs between records")
        function, kind = callee.value, type(callee.value)
        if function is NotSetYet:
            return self.apply(SYNTAX["unknown call"], callee, *map(self.read_through, arguments), **keywords)
        if function is counters.increment:
            return self._increment(arguments, keywords)
        if kind in _BUILT_IN_KINDS and (result := self._built_in(function, arguments, keywords)):
            return result
        if kind is FunctionType:
            return self._inline(function, arguments, keywords, is_read_through)
        if kind is MethodType:
            return again(Known(function.__func__), [Known(function.__self__), *arguments], keywords)
        if kind is partial:
            given = {name: Known(value) for name, value in function.keywords.items()}
            return again(
                Known(function.func), [*map(Known, function.args), *arguments], {**given, **keywords}
            )
        if kind is operator.itemgetter and len(arguments) == 1 and not keywords:
            items = [self.apply(GETITEM, arguments[0], Known(key)) for key in function.__reduce__()[1]]
            return self.apply(SYNTAX["tuple display"], *items) if items[1:] else items[0]
        if kind is operator.methodcaller and len(arguments) == 1 and not keywords:
            maker, given_to_it = function.__reduce__()
            if maker is operator.methodcaller:
                return self.method(arguments[0], given_to_it[0], list(map(Known, given_to_it[1:])), {})
        if kind is MethodDescriptorType and arguments:
            receiver = self.apply(SYNTAX["of class"], arguments[0], Known(function.__objclass__))
            return self.method(receiver, function.__name__, arguments[1:], keywords)
        if (
            issubclass(kind, BuiltinMethodType)
            and function.__self__ is not None
            and self.resolver.is_plain(function.__self__)
        ):
            return self.method(Known(function.__self__), function.__name__, arguments, keywords)
        if (
            isinstance(own_call := inspect.getattr_static(kind, "__call__", None), FunctionType)
            and kind is not type
        ):
            return again(Known(own_call), [callee, *arguments], keywords)
        raise UntranslatableError(f"a call of {getattr(function, '__qualname__', kind.__name__)}")

    def method(
        self, receiver: Value, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        match name, receiver, arguments:
            case "finditer", Known(re.Pattern()), [text] if not keywords:
                return self.call(Known(re.finditer), [receiver, text], {})
        if name not in METHODS:
            raise UntranslatableError(f"the method {name}")
        if name == "join":
            arguments = list(map(self.read_through, arguments))
        match name, arguments:
            case "translate", [Known(_CharacterTable(table))]:
                arguments = [Known(table)]
        return self.apply(METHODS[name], receiver, *arguments, **keywords)

    def _increment(self, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        try:
            given = inspect.signature(counters.increment).bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise UntranslatableError(f"increment: {error}") from None
        self.body.append(
            Increment(list(map(self.operand, [given["group"], given["name"], given.get("amount", Known(1))])))
        )
        return Known(None)

    def _worked_out(self, value: Value) -> Value:
        """A constant in place of a variable that is made of constant texts, as in `" " * len(MARKS)`."""
        made = [one for one in self.body if isinstance(one, Assign) and one.target == value]
        if (
            len(made) != 1
            or not made[0].operation
            or made[0].operation not in (FUNCTIONS[len], FUNCTIONS[operator.add], FUNCTIONS[operator.mul])
        ):
            return value
        given = [getattr(self._worked_out(one), "value", None) for one in made[0].operands]
        if not all(type(one) is str or (type(one) is int and one < 1000) for one in given):
            return value
        with suppress(TypeError):
            return Known(made[0].operation.python(*given))
        return value

    def _built_in(
        self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value | None:
        if function is str.maketrans:
            arguments = list(map(self._worked_out, arguments))
        known = [one.value for one in arguments if isinstance(one, Known)]
        if function in _MAKERS and len(known) == len(arguments) and not keywords:
            with suppress(TypeError, ValueError):
                made = function(*known) if self.resolver.is_plain(known) else None
                return None if made is None else Known(_CharacterTable(made) if type(made) is dict else made)
        if (
            self.follows_lengths
            and keywords.keys() <= ({"strict"} if function is zip else set())
            and (result := self._of_known_lengths(function, arguments))
        ):
            return result
        if function is dict and keywords and len(arguments) <= 1:
            named = [one for name, value in keywords.items() for one in (Known(name), value)]
            copies = [self.apply(FUNCTIONS[dict], self.read_through(one)) for one in arguments]
            return self.apply(SYNTAX["dict merge"], *copies, self.apply(SYNTAX["dict display"], *named))
        if function in (min, max) and arguments and list(keywords) == ["key"]:
            match arguments if arguments[1:] else self.items_of(arguments[0]):
                case [first, second]:
                    return self._better(
                        operator.gt if function is max else operator.lt, first, second, keywords["key"]
                    )
        if function in (map, filter) and len(arguments) == 2 and not keywords:
            return self._mapped(*arguments, keep_items=function is filter)
        if function in WITH_KEYS and "key" in keywords and len(arguments) == 1:
            items, others = self.lists(arguments[0]), {**keywords}
            keys = self._mapped(others.pop("key"), items, keep_items=False)
            return self.apply(WITH_KEYS[function], items, keys.variable, **others)
        if function is next and arguments and isinstance(arguments[0], Iterated) and not keywords:
            return self.apply(
                SYNTAX["next"], self.read_through(arguments[0], to_the_end=False), *arguments[1:]
            )
        if function in _OF_LISTS and len(arguments) == 1 and self.length_of(arguments[0]):
            arguments = [self.lists(arguments[0], to_the_end=function in _READ_ALL)]
        counts = _any_counts(arguments)
        if function is iter and len(arguments) == 1 and not keywords:
            return Iterated(self.lists(arguments[0], to_the_end=False), counts)
        if function is zip:
            arguments = [self.lists(one, to_the_end=False) for one in arguments]
        elif function is enumerate and arguments:
            arguments = [self.lists(arguments[0]), *arguments[1:]]
        elif (
            function in _READ_ALL + _READ_SOME
            and arguments
            and not (function in (min, max) and arguments[1:])
        ):
            arguments = [self.read_through(arguments[0], to_the_end=function in _READ_ALL), *arguments[1:]]
        if function in ITERATORS:
            return Iterated(self.apply(ITERATORS[function], *arguments, **keywords), counts)
        with suppress(KeyError):
            return self.apply(FUNCTIONS[function], *arguments, **keywords)
        return None

    def _of_known_lengths(self, function: Any, arguments: Sequence[Value]) -> Value | None:
        """In a fold, this is what lets each field of a state be followed by itself."""
        match arguments:
            case [str(variable)] if function is len and (items := self.items_of(variable)):
                self.apply(FUNCTIONS[len], variable)  # which an iterator refuses
                return Known(len(items))
            case [*bounds] if (
                function is range and all(_is_int(one) for one in bounds) and 0 < len(bounds) < 3
            ):
                return Known(range(*(cast(Known, one).value for one in bounds)))
            case [whole] if function is sum and 0 < len(items := self.items_of(whole)) <= 2:
                # Python's sum of more floats than two differs between versions.
                return reduce(partial(self.apply, FUNCTIONS[operator.add]), items, cast(Value, Known(0)))
        sequences = arguments[function is map :] if function in (zip, map) else ()
        columns = list(map(self.items_of, sequences))
        if not columns or len(set(map(len, columns))) > 1 or not columns[0]:
            return None
        rows = zip(*columns, strict=True)
        if function is zip:
            return self.written_out((self.apply(SYNTAX["tuple display"], *row) for row in rows), *sequences)
        return self.written_out((self.call(arguments[0], row, {}) for row in rows), *sequences)

    def _better(self, beats: Callable[..., Any], first: Value, second: Value, key: Value) -> str:
        """`max(first, second, key=key)`, or `min`."""
        ranks = [one if _is_none(key) else self.call(key, [one], {}) for one in (first, second)]
        with self.when(self.apply(FUNCTIONS[beats], ranks[1], ranks[0])) as branch:
            result = self.move(self.new_name(), second)
        with self.inside(branch, branch.otherwise):
            return self.move(result, first)

    def _mapped(self, function: Value, iterable: Value, *, keep_items: bool) -> Iterated:
        lists = self.lists(iterable)
        with self.collecting() as collect, self.each_of(lists) as item:
            is_identity = keep_items and _is_none(function)
            result = item if is_identity else self.call(function, [item], {})
            if keep_items:
                with self.when(result):
                    self.body.append(Emit(collect.target, item))
            else:
                self.body.append(Emit(collect.target, self.operand(result)))
        return self.iterated(collect, iterable)

    def _inline(
        self,
        function: FunctionType,
        arguments: Sequence[Value],
        keywords: Mapping[str, Value],
        is_read_through: bool,
    ) -> Value:
        definition, code = definition_of(function, self.sources), function.__code__
        if len(self.functions) == _MAX_CALL_DEPTH:
            raise UntranslatableError(f"{code.co_name} is recursive")
        given = {
            name: self._gathered(one) for name, one in bound_arguments(function, arguments, keywords).items()
        }
        names: dict[str, Value] = {name: self.new_name() for name in (*code.co_varnames, *code.co_cellvars)}
        self.functions.append(function)
        result: Value
        if code.co_flags & inspect.CO_GENERATOR:
            with self.collecting() as collect:
                self.function_body(Scope(function, definition, names, collect.target), given)
            result = self.iterated(collect)
        else:
            result = self.new_name()
            self.function_body(Scope(function, definition, names, result, is_read_through), given)
        self.functions.pop()
        return result

    def _gathered(self, given: Any) -> Value:
        """The tuple of `*args` or the dict of `**kwargs`. Any other argument stays as it is."""
        if type(given) is tuple:
            return self.apply(SYNTAX["tuple display"], *given) if given else Known(())
        if type(given) is dict:
            named = [one for name, value in given.items() for one in (Known(name), value)]
            made = (
                self.apply(SYNTAX["dict display"], *named)
                if named
                else self.apply(FUNCTIONS[dict], Known(()))
            )
            self.shapes[made] = self.shapes[made] if named else display(dict, ())
            return made
        return given


def signature_without_wrapped(function: Any) -> inspect.Signature:
    """That of a function's own code, whatever it says that it wraps. No annotation is read."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def bound_arguments(
    function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> dict[str, Any]:
    """The value of each parameter of a Python function, or a tuple or a dict of values."""
    signature = signature_without_wrapped(function)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise UntranslatableError(f"{function.__qualname__}: {error}") from None
    empty: dict[Any, Any] = {inspect.Parameter.VAR_POSITIONAL: (), inspect.Parameter.VAR_KEYWORD: {}}
    parameters = signature.parameters.items()
    return {name: given.get(name, empty.get(one.kind, Known(one.default))) for name, one in parameters}


def _can_end(body: Body) -> bool:
    match body[-1:]:
        case [If(_, chosen, otherwise)]:
            return _can_end(chosen) or _can_end(otherwise)
        case [Leave() | Raise()]:
            return False
    return True


def _is_none(value: Value) -> bool:
    return isinstance(value, Known) and value.value is None


def _is_int(value: Value) -> bool:
    return isinstance(value, Known) and type(value.value) is int


def _any_counts(values: Sequence[Value]) -> bool:
    return any(isinstance(value, Iterated) and value.counts for value in values)
