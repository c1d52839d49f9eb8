"""Translating Python's statements."""

from __future__ import annotations

import ast
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from daskmr.expressions.compiler.calls import Iterated, Scope, Value
from daskmr.expressions.compiler.program import (
    Emit,
    For,
    Known,
    Labelled,
    Leave,
    Raise,
    Unreached,
    UntranslatableError,
)
from daskmr.expressions.compiler.syntax import (
    OPERATORS,
    ExpressionTranslator,
    as_extreme,
    located,
    names_in,
    unknown,
)
from daskmr.expressions.fold_forms import loop_totals
from daskmr.expressions.operations.table import FUNCTIONS, GETITEM, IN_PLACE, SYNTAX


class Translator(ExpressionTranslator):
    def function_body(self, scope: Scope, arguments: Mapping[str, Value]) -> None:
        whole, definition = Labelled(scope.result, [], list(map(str, scope.names.values()))), scope.definition
        with self.inside(whole, whole.body):
            for name, value in arguments.items():
                if isinstance(value, Iterated) and not value.counts:
                    scope.names[name] = replace(value, loop_depth=self.loop_depth)
                else:
                    self._bind(name, value, scope, once=not _stores(definition, name))
            if isinstance(definition, ast.Lambda):
                self._block([ast.copy_location(ast.Return(definition.body), definition.body)], scope)
            else:
                self._block(definition.body, scope)
                self._return(None, scope)

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> None:
        position = 0
        while position < len(statements):
            with located(statements[position], scope):
                if built := _list_building(statements[position:]):
                    self._built_list(built[0], statements[position + 1 : position + built[1]], scope)
                else:
                    self._statement(statements[position], scope)
            position += built[1] if built else 1

    def _built_list(self, name: str, statements: Sequence[ast.stmt], scope: Scope) -> None:
        with self.collecting() as collect:
            scope.growing[name] = collect.target
            self._block(statements, scope)
            del scope.growing[name]
        self._bind(name, collect.target, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Expr(ast.Yield(value)):
                self.body.append(Emit(scope.result, self.operand(self._optional(value, scope))))
            case ast.Expr(ast.YieldFrom(value)):
                with self.each_of(self.lists(self._value(value, scope))) as item:
                    self.body.append(Emit(scope.result, item))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value], [])) if (
                name in scope.growing
            ):
                self.body.append(Emit(scope.growing[name], self.operand(self._value(value, scope))))
            case ast.Expr(value):
                self.read_through(self._value(value, scope), to_the_end=False)
            case ast.Assign(targets, value):
                self._assign(node, targets, value, scope)
            case ast.AnnAssign(target, _, value) if value:
                self._assign(node, [target], value, scope)
            case ast.AugAssign(ast.Name(name), kind, value) if type(kind) in OPERATORS:
                operands = self._name(name, scope), self._value(value, scope)
                self._bind(name, self.apply(IN_PLACE[OPERATORS[type(kind)]], *operands), scope)
            case ast.If(test, [ast.Assign([ast.Name(name) as best], value)], []) if pick := as_extreme(
                test, value, best
            ):
                self._bind(
                    name,
                    self.apply(FUNCTIONS[pick], self._name(name, scope), self._value(value, scope)),
                    scope,
                )
            case ast.If(test, body, otherwise):
                with self.when(self._value(test, scope)) as branch:
                    self._block(body, scope)
                with self.inside(branch, branch.otherwise):
                    self._block(otherwise, scope)
            case ast.For():
                self._for(node, scope)
            case ast.Return(value):
                self._return(value, scope)
            case ast.Continue() | ast.Break():
                self.body.append(Leave(scope.loops[-1][isinstance(node, ast.Break)]))
            case ast.Try(body, handlers, otherwise, []):
                self._block([*body, *otherwise], scope)
                for handler in handlers:
                    with self.inside(unreached := Unreached([]), unreached.body):
                        self._block(handler.body, scope)
            case ast.Raise(ast.Call(_, arguments, keywords), cause):
                self._raise([*arguments, *(keyword.value for keyword in keywords), cause], scope)
            case ast.Raise(error, cause):
                self._raise([error, cause], scope)
            case ast.Assert(test, message):
                if __debug__:
                    with self.when(self._negated(self._value(test, scope))):
                        self._raise([message], scope)
            case ast.Import([ast.alias(module, name)]) if sys.modules.get(module) and "." not in module:
                self._bind(
                    name or module,
                    Known(sys.modules[module]),
                    scope,
                    once=_is_final(node, name or module, scope),
                )
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                raise unknown(node)

    def _raise(self, carried: Sequence[ast.expr | None], scope: Scope) -> None:
        """Python raises the exception. An `except` clause may then do anything with the values in it."""
        with self.inside(unreached := Unreached([]), unreached.body):
            values = [self._value(one, scope) for one in carried if one]
            if varying := [one for one in values if not isinstance(one, Known)]:
                self.apply(SYNTAX["unknown call"], *varying)
        self.body.append(Raise())

    def _assign(self, statement: ast.stmt, targets: Sequence[ast.expr], node: ast.expr, scope: Scope) -> None:
        value = self._value(node, scope)
        for target in targets:
            if isinstance(target, ast.Name):
                self._bind(target.id, value, scope, once=_is_final(statement, target.id, scope))
            else:
                self._store(target, self.operand(value) if targets[1:] else value, scope)

    def _store(self, target: ast.expr, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value, scope)
            case ast.Tuple(targets) | ast.List(targets) if targets:
                starred = next((at for at, one in enumerate(targets) if isinstance(one, ast.Starred)), -1)
                items = self.apply(
                    SYNTAX["unpack"], self.read_through(value), Known(len(targets)), Known(starred)
                )
                for at, one in enumerate(targets):
                    inner = one.value if isinstance(one, ast.Starred) else one
                    self._store(inner, self.apply(GETITEM, items, Known(at)), scope)
            case _:
                raise UntranslatableError(f"an assignment to {ast.unparse(target)}")

    def _bind(self, name: str, value: Value, scope: Scope, *, once: bool = False) -> None:
        """With `once`, the name never holds anything else from here on."""
        variable = scope.names.get(name)
        if once and not isinstance(value, str | Iterated):
            scope.names[name] = value
        elif isinstance(variable, str):
            self.move(variable, value)
        else:
            raise UntranslatableError(f"an assignment to {name}, which is not a local variable")

    def _return(self, node: ast.expr | None, scope: Scope) -> None:
        value = self._optional(node, scope)
        if scope.is_generator:
            self.read_through(value, to_the_end=False)
        else:
            self.move(scope.result, self.read_through(value) if scope.is_read_through else value)
        self.body.append(Leave(scope.result))

    def _for(self, node: ast.For, scope: Scope) -> None:
        inner = [one for statement in node.body for one in ast.walk(statement)]
        leaves = any(isinstance(one, ast.Break | ast.Return) for one in inner)
        iterable = self._value(node.iter, scope)
        if isinstance(iterable, Iterated) and names_in(node.iter, ast.Load) & names_in(
            node, ast.Store
        ) - names_in(node.iter, ast.Store):
            raise UntranslatableError("a loop that changes a variable of the generator that it reads")
        lists = self.lists(iterable, to_the_end=not leaves)
        whole, one_round = Labelled(self.new_name(), []), Labelled(self.new_name(), [])
        carried, is_read_later = _carried_names(node, scope)
        loop = For(self.new_name(), lists, [], leaves or is_read_later or bool(carried))
        with self.inside(whole, whole.body):
            with self.inside(loop, loop.body), self.inside(one_round, one_round.body):
                scope.loops.append((one_round.label, whole.label))
                self._store(node.target, loop.target, scope)
                self._block(node.body, scope)
                scope.loops.pop()
            variables = [scope.names.get(name) for name in carried]
            if not (leaves or is_read_later) and all(isinstance(one, str) for one in variables):
                loop.totals = loop_totals(loop, list(map(str, variables)))
            self._block(node.orelse, scope)


def _stores(node: ast.AST, name: str) -> int:
    """How many places bind a name."""
    return sum(
        (isinstance(one, ast.Name) and one.id == name and not isinstance(one.ctx, ast.Load))
        or (isinstance(one, ast.alias) and (one.asname or one.name) == name)
        or (isinstance(one, ast.ExceptHandler) and one.name == name)
        for one in ast.walk(node)
    )


def _is_final(statement: ast.stmt, name: str, scope: Scope) -> bool:
    """Whether a statement always runs, and is the only one that binds a name."""
    body = scope.definition.body
    return isinstance(body, list) and statement in body and _stores(scope.definition, name) == 1


def _carried_names(loop: ast.For, scope: Scope) -> tuple[list[str], bool]:
    """The names that a round may leave for a later one, and whether any other is read after the loop.

    One that is missed costs only speed: it is then unbound, so that the record goes to Python.
    """
    uses = sorted(
        (one for one in ast.walk(scope.definition) if isinstance(one, ast.Name)),
        key=lambda one: (one.lineno, one.col_offset),
    )
    earlier = {one.id for one in uses if one.lineno < loop.lineno and isinstance(one.ctx, ast.Store)}
    earlier |= {one.arg for one in ast.walk(scope.definition.args) if isinstance(one, ast.arg)}
    next_use = {one.id: one.ctx for one in reversed(uses) if one.lineno > (loop.body[-1].end_lineno or 0)}
    stored = names_in(loop, ast.Store)
    carried = (stored - names_in(loop.target, ast.Store)) & earlier
    return sorted(carried), any(isinstance(next_use.get(name), ast.Load) for name in stored - carried)


def _list_building(statements: Sequence[ast.stmt]) -> tuple[str, int] | None:
    """If these begin `name = []`: the name, and how many of them do nothing to it but append."""
    match statements[0]:
        case ast.Assign([ast.Name(name)], ast.List([])):
            for count, statement in enumerate(statements[1:], 1):
                uses = sum(isinstance(one, ast.Name) and one.id == name for one in ast.walk(statement))
                if uses > sum(_appends_to(name, one) for one in ast.walk(statement)) or _jumps_out(statement):
                    return name, count
            return name, len(statements)
    return None


def _appends_to(name: str, node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), "append"), [_], [])):
            return owner == name
    return False


def _jumps_out(node: ast.AST) -> bool:
    """Whether it has a `break` or a `continue` of a loop around it."""
    inner = node.orelse if isinstance(node, ast.For) else ast.iter_child_nodes(node)
    return isinstance(node, ast.Break | ast.Continue) or any(map(_jumps_out, inner))
