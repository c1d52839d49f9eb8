"""Telling whether a reducer or a combiner wants only its values' count, sum, least or greatest."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

from daskmr.vector.compiler.analysis import Update
from daskmr.vector.compiler.names import Resolver
from daskmr.vector.compiler.program import UntranslatableError
from daskmr.vector.compiler.source import Definition, Sources, definition_of

_UPDATES: list[tuple[object, Update]] = [(sum, "add"), (min, "min"), (max, "max")]
_STEPS: dict[str, Update] = {
    "total += item": "add",
    "total = total + item": "add",
    "if item > total: total = item": "max",
    "if item < total: total = item": "min",
    "if total is None or item > total: total = item": "max",
    "if total is None or item < total: total = item": "min",
}


class ValuesUse(NamedTuple):
    update: Update | Literal["count"]
    #: Whether the function does nothing but yield its key with that result.
    is_all_it_does: bool


def use_of_values(reducer: Callable[..., Any], sources: Sources) -> ValuesUse | None:
    """If there is one, any run of a key's values can be replaced by its result, so long as that is exact."""
    is_method = isinstance(reducer, MethodType)
    function = reducer.__func__ if isinstance(reducer, MethodType) else reducer
    if not isinstance(function, FunctionType) or function.__code__.co_argcount != 2 + is_method:
        return None
    key, values = function.__code__.co_varnames[is_method : 2 + is_method]
    with suppress(UntranslatableError):
        definition = definition_of(function, sources)
        if _mentions(definition, values) == 1:
            if _only_counts(function, definition, values):
                return ValuesUse("count", False)
            return _in_call(function, definition, key, values) or _in_loop(definition, key, values)
    return None


def _called(function: FunctionType, name: str) -> object:
    code = function.__code__
    return None if name in code.co_varnames + code.co_cellvars else Resolver().name(function, name).value


def _only_counts(function: FunctionType, definition: Definition, values: str) -> bool:
    for node in ast.walk(definition):
        match node:
            case ast.For(ast.Name(item), ast.Name(source)) | ast.comprehension(
                ast.Name(item), ast.Name(source)
            ):
                if source == values:
                    return _mentions(definition, item) == 1
            case ast.Call(ast.Name(outer), [ast.Call(ast.Name(inner), [ast.Name(source)], [])], []):
                if source == values:
                    return _called(function, outer) is len and _called(function, inner) is list
    return False


def _in_call(function: FunctionType, definition: Definition, key: str, values: str) -> ValuesUse | None:
    for node in ast.walk(definition):
        match node:
            case ast.Call(ast.Name(name), [ast.Name(argument)], []) if argument == values:
                called = None if values in function.__code__.co_cellvars else _called(function, name)
                update = next((update for known, update in _UPDATES if called is known), None)
                return update and ValuesUse(
                    update, _lines(definition) == [f"yield ({key}, {name}({values}))"]
                )
    return None


def _in_loop(definition: Definition, key: str, values: str) -> ValuesUse | None:
    for first, second in pairwise(_statements(definition)):
        match first, second:
            case (
                ast.Assign([ast.Name(total)], start),
                ast.For(ast.Name(item), ast.Name(source), [step], []),
            ) if source == values and item not in (total, key):
                if _mentions(definition, item) > _mentions(step, item) + 1:
                    return None
                update = _STEPS.get(_renamed(step, {total: "total", item: "item"}))
                if update == "add" and not (isinstance(start, ast.Constant) and type(start.value) is int):
                    return None
                is_all = ast.unparse(start) == "0" and _lines(definition)[2:] == [f"yield ({key}, {total})"]
                return update and ValuesUse(update, update == "add" and total != key and is_all)
    return None


def _renamed(statement: ast.stmt, names: dict[str, str]) -> str:
    """A statement on one line, with these names for its variables and none for any others."""
    statement = deepcopy(statement)
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, "?")
    return " ".join(ast.unparse(statement).split())


def _statements(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return []
    return definition.body[ast.get_docstring(definition) is not None :]


def _lines(definition: Definition) -> list[str]:
    return list(map(ast.unparse, _statements(definition)))


def _mentions(definition: ast.AST, name: str) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for node in ast.walk(definition))
