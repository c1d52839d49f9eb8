"""Translating statements that change an item of a container."""

from __future__ import annotations

import ast

from daskmr.columns.classes import Attribute
from daskmr.expressions.compiler.calls import Scope, Value
from daskmr.expressions.compiler.changes import refuse_changes
from daskmr.expressions.compiler.program import InBulk, Known
from daskmr.expressions.compiler.syntax import OPERATORS, ExpressionTranslator
from daskmr.expressions.operations.changes import CHANGES, IN_BULK
from daskmr.expressions.operations.table import GETITEM, IN_PLACE, SYNTAX
from daskmr.expressions.shapes import keys_in

_AT_A_KEY = {"append": "append at", "add": "set at"}


class ItemTranslator(ExpressionTranslator):
    def set_item(self, target: ast.Subscript, value: Value, scope: Scope) -> None:
        whole, key = self._value(target.value, scope), self._value(target.slice, scope)
        pair = None if isinstance(key, Known) else self.apply(SYNTAX["tuple display"], key, value)
        self.change(whole, CHANGES["setitem"], key, value).in_bulk = (
            InBulk(IN_BULK["setitem"], pair) if pair else None
        )

    def augment_item(self, target: ast.Subscript, kind: ast.operator, term: ast.expr, scope: Scope) -> None:
        whole, key = self._value(target.value, scope), self._value(target.slice, scope)
        old = self.apply(GETITEM, whole, key)
        new = self.apply(IN_PLACE[OPERATORS[type(kind)]], old, self._value(term, scope))
        self.change(whole, CHANGES["setitem"], key, new)

    def is_stored(self, target: ast.expr, scope: Scope) -> bool:
        """Whether it is a variable, or a field that one is expected to have. Then `x = x` changes nothing."""
        match target:
            case ast.Attribute(ast.Name(owner), name):
                key: object = Attribute(name)
            case ast.Subscript(ast.Name(owner), ast.Constant(key)):
                pass
            case _:
                return isinstance(target, ast.Name)
        return self.follows_lengths and key in (keys_in(self.shape_of(scope.names.get(owner, ""))) or ())

    def tally(self, node: ast.stmt, scope: Scope) -> bool:
        """Translate a statement that puts a term with the others of its key, as one change, if it is one."""
        extra: tuple[Known, ...] = ()
        match node:
            case ast.AugAssign(ast.Subscript(whole, key), ast.Add(), term):
                name = "add at"
            case ast.Expr(ast.Call(ast.Attribute(ast.Subscript(whole, key), method), [term], [])) if (
                method in _AT_A_KEY
            ):
                name = _AT_A_KEY[method]
            case ast.Assign(
                [ast.Subscript(whole, key)],
                ast.BinOp(
                    ast.Call(ast.Attribute(same, "get"), [again, ast.Constant(start)], []), ast.Add(), term
                ),
            ) if _is_repeat(whole, same) and _is_repeat(key, again):
                name, extra = "add from", (Known(start),)
            case _:
                return False
        is_fixed = isinstance(key, ast.UnaryOp) or self.constant(key, scope)
        if is_fixed and "defaultdict" not in scope.function.__code__.co_names:
            return False
        owner, at = self._value(whole, scope), self._value(key, scope)
        with self.inexactly() as written:  # Python looks up the key before it works out the term
            pair = self.apply(SYNTAX["tuple display"], at, self._value(term, scope))
            change = self.change(owner, CHANGES[name], self.apply(SYNTAX["list display"], pair), *extra)
        change.in_bulk = InBulk(CHANGES[name], pair, extra)
        refuse_changes(written[:-1])
        return True


def _is_repeat(node: ast.expr, other: ast.expr) -> bool:
    """Whether they are the same text, which gives the same whether it is worked out once or twice."""
    is_simple = all(
        isinstance(one, ast.Name | ast.Subscript | ast.Constant | ast.Tuple | ast.expr_context)
        for one in ast.walk(node)
    )
    return is_simple and ast.unparse(node) == ast.unparse(other)
