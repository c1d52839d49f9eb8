"""The ways of writing "start this key if it is new, and put a term with its others", for a plain dict."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

_EMPTY = {"append": "[]", "add": "set()"}


def with_guards_joined(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """`if key not in d: d[key] = start`, and the statement after it, become one `if` with two branches."""
    pending = list(statements)
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, ast.If) and not statement.orelse and pending:
            both = ast.If(statement.test, [*statement.body, pending[0]], [pending[0]])
            if started_tally(both):
                statement, pending = ast.copy_location(both, statement), pending[1:]
        yield statement


def started_tally(node: ast.stmt) -> tuple[Any, ...] | None:
    """The name of the change, the dict, the key, the term, and for a sum its start or else None."""
    match node:
        case ast.Expr(
            ast.Call(
                ast.Attribute(ast.Call(ast.Attribute(whole, "setdefault"), [key, start], []), method),
                [term],
                [],
            )
        ) if ast.unparse(start) == _EMPTY.get(method):
            return f"{method} or start", whole, key, term
        case ast.If(ast.Compare(key, [ast.In() | ast.NotIn() as test], [searched]), body, otherwise):
            old, new = (body, otherwise) if isinstance(test, ast.In) else (otherwise, body)
            if len(old) == 1 and (update := _update(old[0])):
                method, item, term = update
                is_searched = ast.unparse(searched) in (
                    ast.unparse(item.value),
                    f"{ast.unparse(item.value)}.keys()",
                )
                if is_searched and ast.unparse(key) == ast.unparse(item.slice) and is_simple(item):
                    given = _start(new, old[0], method, item, term)
                    return None if given is None else (f"{method} or start", item.value, key, term, *given)
    return None


def _update(node: ast.stmt) -> tuple[str, ast.Subscript, ast.expr] | None:
    match node:
        case ast.AugAssign(ast.Subscript() as item, ast.Add(), term):
            return "sum", item, term
        case ast.Assign([ast.Subscript() as item], ast.BinOp(same, ast.Add(), term)) if ast.unparse(
            item
        ) == ast.unparse(same):
            return "sum", item, term
        case ast.Expr(
            ast.Call(ast.Attribute(ast.Subscript() as item, "append" | "add" as method), [term], [])
        ):
            return method, item, term
    return None


def _start(
    new: list[ast.stmt], update: ast.stmt, method: str, item: ast.Subscript, term: ast.expr
) -> list[object] | None:
    """The change's constants, if these statements do for a new key what `update` does for an old one."""
    match new:
        case [ast.Assign([target], value)] if ast.unparse(target) == ast.unparse(item):
            alone = {"sum": "{}", "append": "[{}]", "add": "{{{}}}"}[method].format(ast.unparse(term))
            return [None] * (method == "sum") if ast.unparse(value) == alone else None
        case [ast.Assign([target], value), again] if ast.unparse(target) == ast.unparse(item) and ast.unparse(
            again
        ) == ast.unparse(update):
            if method == "sum" and isinstance(value, ast.Constant) and type(value.value) in (int, float):
                return [value.value]
            return [] if ast.unparse(value) == _EMPTY.get(method) else None
    return None


def is_simple(node: ast.expr) -> bool:
    """Whether it gives the same whether it is worked out once or several times."""
    kinds = ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.Tuple, ast.expr_context
    return all(
        isinstance(one, kinds)
        or (isinstance(one, ast.Call) and isinstance(one.func, ast.Attribute) and not one.args)
        for one in ast.walk(node)
    )
