"""Loops that change the very container that they go through, told from their syntax."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from daskmr.expressions.compiler.changes import CHANGING_METHODS


def as_update(loop: ast.For) -> ast.stmt | None:
    """A loop that only replaces the value of each key of a dict, as one `update` with a comprehension."""
    match loop:
        case ast.For(
            ast.Tuple([ast.Name(key), ast.Name(value)]),
            ast.Call(ast.Attribute(ast.Name(row), "items"), [], []),
        ):
            pass
        case ast.For(ast.Name(key), ast.Name(row) | ast.Call(ast.Attribute(ast.Name(row), "keys"), [], [])):
            value = f"{row}_at_{key}"
        case _:
            return None
    field = f"{row}[{key}]"

    def new_value(body: Sequence[ast.stmt]) -> str | None:
        match body:
            case []:
                return value
            case [ast.Assign([target], new)] if ast.unparse(target) == field:
                return f"({ast.unparse(new)})"
            case [ast.If(test, chosen, other)] if (one := new_value(chosen)) and (two := new_value(other)):
                return f"({one} if ({ast.unparse(test)}) else {two})"
        return None

    if loop.orelse or (new := new_value(loop.body)) is None or len({row, key, value}) < 3:
        return None
    update = ast.parse(f"{row}.update({{{key}: {new} for {key}, {value} in {row}.items()}})").body[0]
    inside = [one for statement in loop.body for one in ast.walk(statement)]
    uses = sum(isinstance(one, ast.Name) and one.id == row for one in inside)
    fields = sum(isinstance(one, ast.Subscript) and ast.unparse(one) == field for one in inside)
    is_plain = not any(
        isinstance(one, ast.NamedExpr | ast.comprehension | ast.Lambda | ast.Yield) for one in inside
    )
    if not is_plain or uses > fields:
        return None
    return ast.increment_lineno(_Fields(field, value).visit(update), loop.lineno - 1)


class _Fields(ast.NodeTransformer):
    def __init__(self, field: str, value: str) -> None:
        self._field, self._value = field, value

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_field = ast.unparse(node) == self._field
        return (
            ast.copy_location(ast.Name(self._value, ast.Load()), node)
            if is_field
            else self.generic_visit(node)
        )


def edits_items(loop: ast.For, function: ast.AST) -> bool:
    """Whether it changes each item of a list in place, and the list may be read afterwards."""
    if not isinstance(loop.target, ast.Name) or not (whole := _root(loop.iter)):
        return False
    inside = [one for statement in loop.body for one in ast.walk(statement)]
    changed = [
        one.value
        for one in inside
        if isinstance(one, ast.Subscript | ast.Attribute)
        and (not isinstance(one.ctx, ast.Load) or getattr(one, "attr", "") in CHANGING_METHODS)
    ]
    later = (
        one for one in ast.walk(function) if isinstance(one, ast.Name) and one.lineno > (loop.end_lineno or 0)
    )
    return (
        loop.target.id in map(_root, changed)
        and any(one.id == whole for one in later)
        and not any(isinstance(one, ast.Break | ast.Return) for one in inside)
    )


def _root(node: ast.expr) -> str | None:
    """The name that some keys and attributes start from."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
