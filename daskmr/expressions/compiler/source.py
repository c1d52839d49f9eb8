"""Finding the syntax tree of a function, and making sure that it is the code that would run."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import warnings
from collections.abc import Hashable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from daskmr.expressions.compiler.program import UntranslatableError

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
#: The driver fills this, and it travels with the tasks: workers have neither its scripts nor its notebook.
#: It has the definition of each code object, and the classes that were found for each attribute.
Sources: TypeAlias = dict[Hashable, Any]

_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}


@dataclass(frozen=True)
class _Tree:
    """It is pickled from its leaves up, since a long sum or a chain of `elif`s is too deep for recursion."""

    definition: Definition

    def __reduce__(self) -> tuple[object, ...]:
        return _from_nodes, (list(ast.walk(self.definition))[::-1],)


def _from_nodes(nodes: list[Definition]) -> _Tree:
    return _Tree(nodes[-1])


def definition_of(function: FunctionType, sources: Sources) -> Definition:
    code = function.__code__
    if code not in sources:
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        found = _find(code, text)
        if found is None:
            problem = "has changed since it was loaded" if text else "cannot be found"
            raise UntranslatableError(f"the source of {code.co_name} {problem}")
        sources[code] = _Tree(_mangled(found, code))
    return sources[code].definition


def _mangled(definition: Definition, code: CodeType) -> Definition:
    """In a class, Python compiles the name `__v` as `_Class__v`."""
    classes = re.findall(r"(\w+)\.(?!<locals>)", code.co_qualname)
    if not classes or not (prefix := classes[-1].lstrip("_")):
        return definition
    definition = deepcopy(_Tree(definition)).definition
    for node in ast.walk(definition):
        field = _NAME_FIELDS.get(type(node))
        if field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{prefix}{name}")
    return definition


def _find(code: CodeType, text: str) -> Definition | None:
    flags = code.co_flags & __future__.annotations.compiler_flag
    module = _parsed(text)
    if module is None:
        return None
    for statement in module.body:
        candidates = (
            [node for node in _functions_in(statement) if _may_define(node, code)]
            if _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0)
            else []
        )
        # A notebook compiles a cell's statements one by one, which can give other bytecode than the whole.
        if candidates and (code in _code_of(module, flags) or code in _code_of(statement, flags)):
            return _innermost(candidates, code)
    return None


@lru_cache(32)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


@lru_cache(32)
def _functions_in(statement: ast.stmt) -> list[Definition]:
    return [node for node in ast.walk(statement) if isinstance(node, Definition)]


@lru_cache(32)
def _code_of(node: ast.Module | ast.stmt, flags: int) -> frozenset[CodeType]:
    """Code objects are equal if their bytecode, constants, names and lines are."""
    module = node if isinstance(node, ast.Module) else ast.Module([node], [])
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(module, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return frozenset()
    return frozenset(_nested(code))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _may_define(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name and _first_line(node) == code.co_firstlineno
    if not isinstance(node, ast.Lambda) or code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(start <= first and last <= end for first, last in _spans(code))


def _spans(code: CodeType) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """Where in the file each instruction of a lambda's body came from."""
    return [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column and end_column
    ]


def _innermost(candidates: list[Definition], code: CodeType) -> Definition | None:
    """Lambdas that all hold the instructions are nested, and `ast.walk` gives the outer ones first."""
    if candidates[1:] and not _spans(code):
        return None
    return candidates[-1]
