"""Telling whether a reducer or a combiner wants only the sum, the least or the greatest of its values."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from daskmr.vector.compiler.analysis import Update
from daskmr.vector.compiler.names import Resolver
from daskmr.vector.compiler.program import UntranslatableError
from daskmr.vector.compiler.source import Definition, Sources, definition_of

_UPDATES: list[tuple[object, Update]] = [(sum, "add"), (min, "min"), (max, "max")]


class ValuesUse(NamedTuple):
    update: Update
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
            return _in_call(function, definition, key, values) or _in_loop(definition, key, values)
    return None


def _in_call(function: FunctionType, definition: Definition, key: str, values: str) -> ValuesUse | None:
    code = function.__code__
    for node in ast.walk(definition):
        match node:
            case ast.Call(ast.Name(name), [ast.Name(argument)], []) if argument == values:
                if name in code.co_varnames + code.co_cellvars or values in code.co_cellvars:
                    return None
                called = Resolver().name(function, name).value
                update = next((update for known, update in _UPDATES if called is known), None)
                return update and ValuesUse(
                    update, _lines(definition) == [f"yield ({key}, {name}({values}))"]
                )
    return None


def _in_loop(definition: Definition, key: str, values: str) -> ValuesUse | None:
    for first, second in pairwise(_statements(definition)):
        match first, second:
            case (
                ast.Assign([ast.Name(total)], ast.Constant(int() as start)),
                ast.For(ast.Name(item), ast.Name(source), [addition], []),
            ) if source == values and _mentions(definition, item) == 2 and item not in (total, key):
                if ast.unparse(addition) in (f"{total} += {item}", f"{total} = {total} + {item}"):
                    return ValuesUse(
                        "add",
                        start == 0 and total != key and _lines(definition)[2:] == [f"yield ({key}, {total})"],
                    )
    return None


def _statements(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return []
    return definition.body[ast.get_docstring(definition) is not None :]


def _lines(definition: Definition) -> list[str]:
    return list(map(ast.unparse, _statements(definition)))


def _mentions(definition: Definition, name: str) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for node in ast.walk(definition))
