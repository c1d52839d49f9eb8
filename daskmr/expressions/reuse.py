"""What a function that stays in Python is seen to change in place, and whether it also gives that.

No answer can be proved of such code. This follows its names, through the functions that it calls, and takes
no notice of branches. A false alarm costs only a copy, or a step in Python.
"""

from __future__ import annotations

import ast
import dis
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from daskmr.base.shipping.local_modules import is_installed
from daskmr.columns.snapshots import IMMUTABLE
from daskmr.expressions.compiler.aliases import ANY, DEEP, Route
from daskmr.expressions.compiler.names import cell_contents
from daskmr.expressions.compiler.program import UntranslatableError
from daskmr.expressions.compiler.source import Sources, definition_of

_CHANGING = frozenset(
    {"append", "appendleft", "extend", "insert", "pop", "popleft", "popitem", "remove", "clear", "sort"}
    | {"reverse", "update", "setdefault", "add", "discard", "subtract", "fill"}
)
_STORING = ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_SUBSCR")
_COPYING = ("copy", "values", "dict", "list", "tuple", "sorted", "reversed", "iter")
_RECORD = "record"
#: The search ends soon, whatever the code.
_MOST_CALLS, _MOST_OBJECTS, _DEEPEST = 100, 64, 6

#: Objects, each with how deep it lies in a value: 0 if it is the value. A route begins with the record, with
#: the id of an object that outlives the call, or with the syntax that made one and the loops around that.
_Value = frozenset[tuple[Route, int]]
_NOTHING: _Value = frozenset()


class Reuse(NamedTuple):
    #: The parts of its record that it changes.
    changed: frozenset[Route] = frozenset()
    #: Whether it may change what it has returned or yielded.
    changes_results: bool = False
    #: Whether its result may be an object that outlives the call, such as a global, or repeat one.
    gives_shared: bool = False
    #: The ids of such objects that it changes, or changes a part of.
    changed_ids: frozenset[int] = frozenset()


def reuse_in(function: Callable[..., Any], sources: Sources) -> Reuse:
    search = _Search(sources)
    try:
        result = search.called(function, [frozenset({((_RECORD,), 0)})], {})
    except RecursionError:
        search.is_blind = True
    if search.is_blind:
        return Reuse(frozenset({(DEEP,)}), changes_results=True)
    given = search.yielded_again | {route for route, _ in result if route[0] in search.objects}
    is_shared = (route in search.repeated if depth else route[0] in search.objects for route, depth in result)
    return Reuse(
        frozenset(
            tuple(step if type(step) is str else ANY for step in route[1:])
            for route in search.changed
            if route[0] == _RECORD
        ),
        any(_leads_to(route, changed) for route in given for changed in search.changed),
        any(is_shared),
        frozenset(
            search.rebound | {id(search.along(one)[-1]) for one in search.changed if one[0] in search.objects}
        ),
    )


def _leads_to(route: Route, other: Route) -> bool:
    steps = zip(route[1:], other[1:], strict=False)
    is_alike = all(one == step or not (type(one) is type(step) is str) for one, step in steps)
    return route[0] == other[0] and len(route) <= len(other) and is_alike


def _part(value: _Value, step: object = ANY) -> _Value:
    parts = ((route, depth - 1) if depth else ((*route, step)[:_DEEPEST], 0) for route, depth in value)
    return frozenset(parts)


def _holder(values: Iterable[_Value]) -> _Value:
    return frozenset((route, min(depth + 1, _DEEPEST)) for value in values for route, depth in value)


def _nearness(one: tuple[Route, int]) -> tuple[int, int]:
    return one[1], len(one[0])


class _Search:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._calls = sources, 0
        #: The functions that are being followed, outermost first.
        self._callers: list[FunctionType] = []
        self.objects: dict[object, object] = {}
        self.changed: set[Route] = set()
        #: What a generator may yield in more than one round of a loop.
        self.yielded_again: set[Route] = set()
        #: What may be several items of one list or generator.
        self.repeated: set[Route] = set()
        #: The ids of what the globals and closure variables that are assigned to hold now.
        self.rebound: set[int] = set()
        #: Whether something is changed by a function that has no source.
        self.is_blind = False

    def lasting(self, value: object) -> _Value:
        if type(value) in IMMUTABLE:
            return _NOTHING
        self.objects[id(value)] = value
        return frozenset({((id(value),), 0)})

    def along(self, route: Route) -> list[Any]:
        """The lasting objects on a route, as far as it goes by attributes."""
        found = [self.objects[route[0]]]
        for step in route[1:]:
            if (part := inspect.getattr_static(found[-1], str(step), None)) is None:
                break
            found.append(part)
        return found

    def functions_in(self, value: _Value) -> Iterable[Any]:
        for route, depth in value:
            if not depth and route[0] in self.objects and len(path := self.along(route)) == len(route):
                *owners, found = path
                if owners and type(found) is FunctionType and hasattr(type(owners[-1]), str(route[-1])):
                    yield MethodType(found, owners[-1])
                elif callable(found):
                    yield found

    def called(self, function: Any, given: Sequence[_Value], named: dict[str, _Value]) -> _Value:
        if isinstance(function, partial):
            bound = {name: self.lasting(value) for name, value in function.keywords.items()}
            return self.called(function.func, [*map(self.lasting, function.args), *given], bound | named)
        if isinstance(function, MethodType):
            return self.called(function.__func__, [self.lasting(function.__self__), *given], named)
        if isinstance(function, type):
            return _NOTHING if function.__module__ == "builtins" else _holder([*given, *named.values()])
        if isinstance(call := inspect.getattr_static(type(function), "__call__", None), FunctionType):
            return self.called(MethodType(call, function), given, named)
        if not isinstance(function, FunctionType) or not self._follows(function):
            return _NOTHING
        self._calls += 1
        try:
            definition = definition_of(function, self._sources)
        except UntranslatableError:
            self.is_blind |= any(
                one.opname in _STORING or (one.opname.startswith("LOAD_") and str(one.argval) in _CHANGING)
                for one in dis.get_instructions(function)
            )
            return _NOTHING
        self._callers.append(function)
        result = _Call(self, function).result(definition, given, named)
        self._callers.pop()
        return result

    def _follows(self, function: FunctionType) -> bool:
        """Not into a library. But the user's own code may be installed too."""
        if self._calls == _MOST_CALLS or function in self._callers:
            return False
        package = _package_of(function)
        callers = [one for one in map(_package_of, self._callers) if one != "daskmr"]
        if package in sys.stdlib_module_names or (package == "daskmr" and callers):
            return False
        return callers[:1] in ([], [package]) or not is_installed(function.__code__.co_filename)


def _package_of(function: FunctionType) -> str:
    return str(function.__module__).partition(".")[0]


class _Call:
    def __init__(self, search: _Search, function: FunctionType) -> None:
        self._search, self._function = search, function
        self._locals: defaultdict[str, _Value] = defaultdict(frozenset)
        self._loops: list[ast.AST] = []
        self._result = _NOTHING

    def result(
        self, definition: ast.FunctionDef | ast.Lambda, given: Sequence[_Value], named: dict[str, _Value]
    ) -> _Value:
        function, parameters, lasting = self._function, definition.args, self._search.lasting
        names = [one.arg for one in (*parameters.posonlyargs, *parameters.args)]
        defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for name, default in (defaults | (function.__kwdefaults__ or {})).items():
            self._locals[name] = lasting(default)
        self._locals.update(zip(names, given, strict=False))
        self._locals.update(named)
        if parameters.vararg:
            self._locals[parameters.vararg.arg] = _holder(given[len(names) :])
        if isinstance(definition, ast.Lambda):
            return self._of(definition.body)
        self._each(definition.body)
        return self._result

    def _each(self, nodes: Iterable[ast.AST]) -> list[_Value]:
        return list(map(self._of, nodes))

    def _of(self, node: ast.AST) -> _Value:
        found = self._evaluated(node)
        return (
            frozenset(sorted(found, key=_nearness)[:_MOST_OBJECTS]) if len(found) > _MOST_OBJECTS else found
        )

    def _evaluated(self, node: ast.AST) -> _Value:
        match node:
            case ast.Name(name):
                return self._locals[name] | self._search.lasting(self._outer(name))
            case ast.Attribute(whole, step) | ast.Subscript(whole, ast.Constant(str(step))):
                return _part(self._of(whole), step)
            case ast.Subscript(whole, ast.Slice()):
                return _holder([_part(self._of(whole))])
            case ast.Subscript(whole) | ast.Starred(whole):
                return _part(self._of(whole))
            case ast.IfExp() | ast.BoolOp():
                return _NOTHING.union(*self._each(ast.iter_child_nodes(node)))
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return self._new(node) | _holder(self._each(items))
            case ast.Dict(keys, values):
                pairs = zip(keys, self._each(values), strict=True)
                return self._new(node) | _holder(value if key else _part(value) for key, value in pairs)
            case (
                ast.ListComp(item, loops)
                | ast.GeneratorExp(item, loops)
                | ast.DictComp(value=item, generators=loops)
            ):
                for loop in loops:
                    self._assign([loop.target], _part(self._of(loop.iter), loop))
                self._loops.append(loops[-1])
                found = self._as_items(self._of(item))
                self._loops.pop()
                return self._new(node) | found
            case ast.BinOp(ast.List([item]), ast.Mult()):
                self._search.repeated.update(route for route, _ in self._of(item))
                return self._new(node) | _holder([self._of(item)])
            case ast.Call():
                return self._new(node) | self._call(node)
            case ast.NamedExpr(target, value) | ast.AnnAssign(target, _, ast.expr() as value):
                return self._assign([target], self._of(value))
            case ast.Assign(targets, value):
                self._assign(targets, self._of(value))
            case ast.AugAssign(target, _, value):
                self._of(value)
                self._assign([target], _NOTHING)
                if isinstance(value, ast.List | ast.Set | ast.Dict | ast.ListComp):
                    self._change(target, _NOTHING)
            case ast.Global(names) | ast.Nonlocal(names):
                for name in names:  # whatever it is given outlives the call
                    self._locals[name] |= _part(self._search.lasting(self._function), name)
                    self._search.rebound.add(id(self._outer(name)))
            case ast.Delete(targets):
                self._assign(targets, _NOTHING)
            case ast.For() | ast.While():
                if isinstance(node, ast.For):
                    self._assign([node.target], _part(self._of(node.iter), node))
                self._loops.append(node)
                self._each([*node.body, *node.orelse])
                self._loops.pop()
            case ast.Return(ast.expr() as value) | ast.YieldFrom(value):
                self._result |= self._of(value)
            case ast.Yield(ast.expr() as value):
                self._result |= (found := self._as_items(self._of(value)))
                self._search.yielded_again.update(route for route, _ in found if not self._is_new(route))
            case _:
                self._each(ast.iter_child_nodes(node))
        return _NOTHING

    def _outer(self, name: str) -> object:
        function, code = self._function, self._function.__code__
        if name in code.co_freevars and function.__closure__:
            return cell_contents(function.__closure__[code.co_freevars.index(name)])
        is_local = name in code.co_varnames or name in code.co_cellvars
        return None if is_local else function.__globals__.get(name)

    def _as_items(self, item: _Value) -> _Value:
        self._search.repeated.update(route for route, depth in item if not (depth or self._is_new(route)))
        return _holder([item])

    def _new(self, node: ast.AST) -> _Value:
        return frozenset({((node, *self._loops), 0)})

    def _is_new(self, route: Route) -> bool:
        """Whether it is another object in each round of the innermost loop."""
        return bool(self._loops) and self._loops[-1] in route

    def _assign(self, targets: Iterable[ast.expr], value: _Value) -> _Value:
        for target in targets:
            match target:
                case ast.Name(name):
                    self._locals[name] |= value
                case ast.Tuple(items) | ast.List(items):
                    self._assign(items, _part(value))
                case ast.Attribute(whole) | ast.Subscript(whole):
                    self._change(whole, value)
        return value

    def _change(self, whole: ast.expr, stored: _Value) -> None:
        for route, depth in self._of(whole):
            is_module = not route[1:] and isinstance(self._search.objects.get(route[0]), ModuleType)
            if not (depth or is_module):  # as in `np.append`
                self._search.changed.add(route)
        if isinstance(whole, ast.Name):
            self._locals[whole.id] |= _holder([stored])

    def _call(self, call: ast.Call) -> _Value:
        given, named = self._each(call.args), {one.arg or "": self._of(one.value) for one in call.keywords}
        if call.args and isinstance(call.args[-1], ast.Starred):
            given += given[-1:] * 8
        name, subjects = getattr(call.func, "id", ""), given
        if isinstance(call.func, ast.Attribute):
            name, subjects = call.func.attr, [self._of(call.func.value)]
            callee = _part(subjects[0], name)
        else:
            callee = self._of(call.func)
        if functions := list(self._search.functions_in(callee)):
            results = _NOTHING.union(*(self._search.called(one, given, named) for one in functions))
            if any(isinstance(one, FunctionType | MethodType) for one in functions):
                return results
        else:
            results = _NOTHING
        if name in _CHANGING and isinstance(call.func, ast.Attribute):
            self._change(call.func.value, _NOTHING.union(*given))
        elif name == "setattr" and call.args:
            self._change(call.args[0], given[-1])
        parts = _NOTHING.union(*map(_part, subjects))
        if name in ("get", "setdefault", "getattr"):
            return parts
        if name in ("items", "enumerate", "zip"):
            return _holder([_holder([parts])])
        return _holder([parts, *named.values()]) if name in _COPYING else results
