"""Translating Python's expressions and statements."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from os.path import basename
from typing import Any

from daskmr.base.shipping.annotations import signature_of
from daskmr.expressions.compiler.calls import CallTranslator, InnerLambda, Iterated, Scope, Value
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
from daskmr.expressions.fold_forms import loop_totals
from daskmr.expressions.operations.table import ATTRIBUTES, FUNCTIONS, GETITEM, IN_PLACE, SYNTAX, TRUTH

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_NONE = Known(None)
_SHOWN_CHARACTERS = 60


class Translator(CallTranslator):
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

    def lambda_body(self, function: InnerLambda, arguments: Sequence[Value]) -> Value:
        signature = function.node.args
        names = [parameter.arg for parameter in signature.args]
        has_more = (
            signature.posonlyargs
            or signature.kwonlyargs
            or signature.vararg
            or signature.kwarg
            or signature.defaults
        )
        if (
            has_more
            or len(names) != len(arguments)
            or any(isinstance(node, ast.NamedExpr) for node in ast.walk(function.node))
        ):
            raise UntranslatableError("a lambda with more than plain parameters")
        own = dict(zip(names, map(self.operand, arguments), strict=True))
        return self._value(function.node.body, function.scope.with_names(own))

    # Statements

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> None:
        position = 0
        while position < len(statements):
            with _located(statements[position], scope):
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
            case ast.AugAssign(ast.Name(name), kind, value) if type(kind) in _OPERATORS:
                operands = self._name(name, scope), self._value(value, scope)
                self._bind(name, self.apply(IN_PLACE[_OPERATORS[type(kind)]], *operands), scope)
            case ast.If(test, [ast.Assign([ast.Name(name) as best], value)], []) if pick := _as_extreme(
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
                raise _unknown(node)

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
        if once and isinstance(value, Known):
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
        if isinstance(iterable, Iterated) and _names(node.iter, ast.Load) & _names(node, ast.Store) - _names(
            node.iter, ast.Store
        ):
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

    # Expressions

    def _optional(self, node: ast.expr | None, scope: Scope) -> Value:
        return _NONE if node is None else self._value(node, scope)

    def _value(self, node: ast.expr, scope: Scope) -> Value:
        with _located(node, scope):
            return self._expression(node, scope)

    def _expression(self, node: ast.expr, scope: Scope) -> Value:
        def values(nodes: Sequence[ast.expr | None]) -> list[Value]:
            return [self._optional(one, scope) for one in nodes]

        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name):
                return self._name(name, scope)
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner, scope), name)
            case ast.Call():
                return self._call(node, scope)
            case ast.Subscript(whole, ast.Slice(start, stop, step)):
                return self.apply(SYNTAX["slice"], *values([whole, start, stop, step]))
            case ast.Subscript(whole, key):
                return self.apply(GETITEM, self._searched(whole, scope), self._value(key, scope))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return Known(-number)
            case ast.UnaryOp(ast.Not(), operand):
                return self._negated(self._value(operand, scope))
            case ast.UnaryOp(kind, operand):
                return self.apply(FUNCTIONS[_OPERATORS[type(kind)]], self._value(operand, scope))
            case ast.BinOp(left, binary, right) if type(binary) in _OPERATORS:
                return self.apply(FUNCTIONS[_OPERATORS[type(binary)]], *values([left, right]))
            case ast.Compare():
                return self._comparisons(node, scope)
            case ast.BoolOp(boolean, operands):
                result = self.move(self.new_name(), self._value(operands[0], scope))
                with ExitStack() as nested:
                    for operand in operands[1:]:
                        nested.enter_context(
                            self.when(result if isinstance(boolean, ast.And) else self._negated(result))
                        )
                        self.move(result, self._value(operand, scope))
                return result
            case ast.IfExp(test, chosen, other) if pick := _as_extreme(test, chosen, other):
                return self.apply(FUNCTIONS[pick], *values([other, chosen]))
            case ast.IfExp(test, chosen, other):
                with self.when(self._value(test, scope)) as branch:
                    result = self.move(self.new_name(), self._value(chosen, scope))
                with self.inside(branch, branch.otherwise):
                    return self.move(result, self._value(other, scope))
            case ast.NamedExpr(ast.Name(name), assigned):
                self._bind(name, named := self._value(assigned, scope), scope)
                return named
            case ast.Tuple([]):
                return Known(())
            case ast.List([]) | ast.Dict([]):
                return self.apply(FUNCTIONS[list if isinstance(node, ast.List) else dict], Known(()))
            case ast.Tuple(items) | ast.List(items) if any(isinstance(one, ast.Starred) for one in items):
                runs = (
                    self.apply(FUNCTIONS[tuple], self.read_through(self._value(one.value, scope)))
                    if isinstance(one, ast.Starred)
                    else self.apply(SYNTAX["tuple display"], *values([one]))
                    for one in items
                )
                joined = reduce(partial(self.apply, FUNCTIONS[operator.add]), runs)
                return joined if isinstance(node, ast.Tuple) else self.apply(FUNCTIONS[list], joined)
            case ast.Tuple(items) | ast.List(items):
                return self.apply(
                    SYNTAX["tuple display" if isinstance(node, ast.Tuple) else "list display"], *values(items)
                )
            case ast.Dict(keys, items):
                merged: list[Value] = []
                for is_spread, run in groupby(zip(keys, items, strict=True), lambda pair: pair[0] is None):
                    given = values([one for pair in run for one in pair if one])
                    merged += given if is_spread else [self.apply(SYNTAX["dict display"], *given)]
                return self.apply(SYNTAX["dict merge"], *merged) if None in keys else merged[0]
            case ast.JoinedStr(parts):
                return (
                    self.apply(SYNTAX["f-string"], *values(parts))
                    if parts[1:]
                    else values([*parts, ast.Constant("")])[0]
                )
            case ast.FormattedValue(shown, conversion, form):
                text = self._value(shown, scope)
                if conversion in _CONVERSIONS:
                    text = self.apply(FUNCTIONS[_CONVERSIONS[conversion]], text)
                return self.apply(FUNCTIONS[format], text, *values([form] if form else []))
            case ast.Lambda():
                return InnerLambda(node, scope)
            case ast.GeneratorExp(item, loops):
                return self._comprehension(item, loops, scope)
            case ast.ListComp(item, loops):
                return self._comprehension(item, loops, scope).variable
            case ast.SetComp(item, loops):
                return self.apply(FUNCTIONS[set], self._comprehension(item, loops, scope).variable)
            case ast.DictComp(key, item, loops):
                pair = ast.copy_location(ast.Tuple([key, item], ast.Load()), node)
                return self.apply(FUNCTIONS[dict], self._comprehension(pair, loops, scope).variable)
        raise _unknown(node)

    def _name(self, name: str, scope: Scope) -> Value:
        if name not in scope.names:
            return self.resolver.name(scope.function, name)
        held = scope.names[name]
        if isinstance(held, Iterated):
            # An iterator is read once. After that its name is unbound, so that any other use goes to Python.
            if self.loop_depth > held.loop_depth:
                raise UntranslatableError(f"the iterator {name} is read inside a loop")
            scope.names[name] = self.new_name()
            return held
        # The copy fails for a variable that is not bound, and keeps its value from a later `:=`.
        return held if isinstance(held, Known) else self.move(self.new_name(), held)

    def _attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Known) and not self._is_data(owner):
            found = self.resolver.attribute(owner.value, name)
            return self.call(Known(found.fget), [owner], {}) if isinstance(found, property) else found
        if name in ATTRIBUTES:
            return self.apply(ATTRIBUTES[name], owner)
        if isinstance(owner, Known) and callable(method := getattr(owner.value, name, None)):
            return Known(method)
        raise UntranslatableError(f"the attribute {name}")

    def _is_data(self, known: Known) -> bool:
        return not isinstance(known.value, type) and self.resolver.is_plain(known.value)

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        if any(keyword.arg is None for keyword in node.keywords):
            raise _unknown(node)
        receiver: Value | None = None
        if isinstance(node.func, ast.Attribute):
            owner = (
                self._searched(node.func.value, scope)
                if node.func.attr == "get"
                else self._value(node.func.value, scope)
            )
            receiver = owner if not isinstance(owner, Known) or self._is_data(owner) else None
            callee = owner if receiver else self._attribute(owner, node.func.attr)
        else:
            callee = self._value(node.func, scope)
        match node:
            case ast.Call(_, [ast.Call(ast.Name() as inner, [names, items], [])], []) if _is(
                callee, dict
            ) and _is(self._value(inner, scope), zip):
                given = (
                    self._searched(names, scope),
                    self.read_through(self._value(items, scope), to_the_end=False),
                )
                return self.apply(SYNTAX["dict of zip"], *given)
        arguments = [
            one for argument in node.args for one in self._arguments(argument, callee, len(node.args), scope)
        ]
        keywords = {str(keyword.arg): self._value(keyword.value, scope) for keyword in node.keywords}
        if receiver and isinstance(node.func, ast.Attribute):
            return self.method(receiver, node.func.attr, arguments, keywords)
        return self.call(callee, arguments, keywords)

    def _arguments(self, node: ast.expr, callee: Value, written: int, scope: Scope) -> list[Value]:
        if not isinstance(node, ast.Starred):
            return [self._value(node, scope)]
        value = self._value(node.value, scope)
        if isinstance(value, Known) and type(value.value) in (tuple, list):
            return list(map(Known, value.value))
        # There are taken to be as many as the function needs. A record with another number goes to Python.
        count = max(_needed_arguments(callee) - written + 1, 1)
        items = self.apply(SYNTAX["unpack"], self.read_through(value), Known(count), Known(-1))
        return [self.apply(GETITEM, items, Known(position)) for position in range(count)]

    def _searched(self, node: ast.expr, scope: Scope) -> Value:
        """A container that is only looked into. A display of literals need not be built for each record."""
        if isinstance(node, ast.List | ast.Set | ast.Dict):
            members = node.values if isinstance(node, ast.Dict) else node.elts
            if not any(
                isinstance(one, ast.List | ast.Set | ast.Dict | ast.Call)
                for member in members
                for one in ast.walk(member)
            ):
                with suppress(ValueError, TypeError):
                    return Known(ast.literal_eval(node))
        return self._value(node, scope)

    def _negated(self, value: Value) -> str:
        return self.apply(FUNCTIONS[operator.not_], self.apply(TRUTH, value))

    def _comparisons(self, node: ast.Compare, scope: Scope) -> str:
        result, left = self.new_name(), self._value(node.left, scope)
        with ExitStack() as nested:
            for number, (kind, other) in enumerate(zip(node.ops, node.comparators, strict=True)):
                if number:
                    nested.enter_context(self.when(result))
                searches = isinstance(kind, ast.In | ast.NotIn)
                right = self._searched(other, scope) if searches else self._value(other, scope)
                if searches:
                    answer = self.apply(FUNCTIONS[operator.contains], right, left)
                elif isinstance(kind, ast.Is | ast.IsNot):
                    if not any(_is(right, one) for one in (None, True, False)):
                        raise UntranslatableError("`is`, with something other than None, True or False")
                    answer = self.apply(SYNTAX["is"], left, right)
                else:
                    answer = self.apply(FUNCTIONS[_OPERATORS[type(kind)]], left, right)
                self.move(
                    result, self._negated(answer) if isinstance(kind, ast.NotIn | ast.IsNot) else answer
                )
                left = right
        return result

    def _comprehension(self, item: ast.expr, loops: Sequence[ast.comprehension], scope: Scope) -> Iterated:
        first = self._value(loops[0].iter, scope)
        own = {name: self.new_name() for loop in loops for name in _names(loop.target, ast.Store)}
        scope = scope.with_names(own)
        if not (loops[1:] or loops[0].ifs) and (items := self.items_of(first)):

            def made(one: Value) -> Value:
                if isinstance(target := loops[0].target, ast.Name) and isinstance(one, Known):
                    return self._value(item, scope.with_names({target.id: one}))
                self._store(target, one, scope)
                return self._value(item, scope)

            return self.written_out(map(made, items), first)
        with self.collecting() as collect, ExitStack() as nested:
            for loop in loops:
                lists = self.lists(first if loop is loops[0] else self._value(loop.iter, scope))
                self._store(loop.target, nested.enter_context(self.each_of(lists)), scope)
                for test in loop.ifs:
                    nested.enter_context(self.when(self._value(test, scope)))
            self.body.append(Emit(collect.target, self.operand(self._value(item, scope))))
        return self.iterated(collect, first)


@contextmanager
def _located(node: ast.stmt | ast.expr, scope: Scope) -> Iterator[None]:
    try:
        yield
    except UntranslatableError as error:
        if not error.placed:
            error.args = (f"{basename(scope.function.__code__.co_filename)}, line {node.lineno}: {error}",)
            error.placed = True
        raise


def _unknown(node: ast.AST) -> UntranslatableError:
    return UntranslatableError(f"`{ast.unparse(node).splitlines()[0][:_SHOWN_CHARACTERS]}`")


def _needed_arguments(callee: Value) -> int:
    try:
        parameters = signature_of(callee.value).parameters.values() if isinstance(callee, Known) else ()
    except (TypeError, ValueError):  # such as `max`
        return 2
    return sum(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters)


def _is(value: Value, wanted: object) -> bool:
    return isinstance(value, Known) and value.value is wanted


def _names(node: ast.AST, context: type) -> set[str]:
    return {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, context)}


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
    stored = _names(loop, ast.Store)
    carried = (stored - _names(loop.target, ast.Store)) & earlier
    return sorted(carried), any(isinstance(next_use.get(name), ast.Load) for name in stored - carried)


def _as_extreme(test: ast.expr, chosen: ast.expr, other: ast.expr) -> Callable[..., Any] | None:
    """`chosen if test else other` may be `max(other, chosen)` or `min(other, chosen)`, written out."""
    match test:
        case ast.Compare(left, [ast.Gt() | ast.Lt() as kind], [right]):
            sides, branches = list(map(ast.unparse, (left, right))), list(map(ast.unparse, (chosen, other)))
            is_simple = not any(
                isinstance(one, ast.Call | ast.NamedExpr | ast.Attribute) for one in ast.walk(test)
            )
            if is_simple and branches in (sides, sides[::-1]):
                return max if isinstance(kind, ast.Gt) == (branches == sides) else min
    return None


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
