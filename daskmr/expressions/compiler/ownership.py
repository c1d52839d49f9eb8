"""Turning each change in place into new values, where nobody could tell.

The object that is changed is followed in two ways. A variable that *must* hold it, by a known route, is given
the new value too. Any other that *may* hold it is marked as stale there, and a function that goes on to use
a stale part is refused. So is one that changes a constant, or an object that a container may hold twice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, cast

from daskmr.expressions.compiler.aliases import (
    ANY,
    DEEP,
    ITERATED,
    ITSELF,
    SAME,
    SHARED,
    WATCHED,
    Facts,
    Route,
    aliases_of,
    argument,
    both_ways,
    holders_of,
    linked,
    may_be,
    may_lead_to,
    without,
)
from daskmr.expressions.compiler.links import (
    SHALLOW,
    Link,
    cannot_change,
    links_of,
    scalars_in,
    step_of,
    stored_by,
)
from daskmr.expressions.compiler.program import (
    Assign,
    Body,
    Change,
    Collect,
    Emit,
    For,
    If,
    Labelled,
    Leave,
    Operand,
    Raise,
    Statement,
    Unreached,
    UntranslatableError,
    assigned_in,
    rewrite,
    variables_of,
    walk,
)
from daskmr.expressions.operations.changes import GUARDED, LOOK_UPS
from daskmr.expressions.operations.dispatch import PureFunction

#: Stands for the items of a generator, which may go on using them after it has yielded them.
_BORROWED = "borrowed"
_MOST_FACTS = 1_000
#: The look-ups that lead from a container to something in it.
_Way = tuple[tuple[PureFunction, Operand], ...]


class _TooManyError(UntranslatableError):
    pass


class _State(NamedTuple):
    may: Facts
    #: `(part, whole, way)`. Two variables for one object are there both ways round.
    must: frozenset[tuple[str, str, _Way]]

    def without(self, names: Iterable[str]) -> _State:
        gone = set(names)
        return _State(
            without(self.may, gone), frozenset(one for one in self.must if gone.isdisjoint(one[:2]))
        )

    def assigning(self, names: Iterable[str]) -> _State:
        may, must = self.without(gone := set(names))
        return _State(may, frozenset(one for one in must if not any(key in gone for _, key in one[2])))


def _either(*states: _State | None) -> _State | None:
    reached = [one for one in states if one]
    if not reached:
        return None
    mays, musts = zip(*reached, strict=True)
    return _State(frozenset.union(*mays), frozenset.intersection(*musts))


class Ownership:
    """Follows a body whose liveness is known. Only the `owned` parameters may be changed.

    Raises UntranslatableError.
    """

    def __init__(
        self, body: Body, parameters: Sequence[str], owned: Sequence[str], *, is_fold: bool = False
    ) -> None:
        #: The parts of the arguments that are changed.
        self.changed: set[tuple[str, Route]] = set()
        self._body, self._arguments = body, {argument(name): name for name in parameters}
        #: Nobody looks at a fold's old state again.
        self._watched = [argument(name) for name in parameters[is_fold:]]
        self._left: defaultdict[str, _State | None] = defaultdict(lambda: None)
        self._between_rounds: dict[str, _State] = {}
        #: The changes by the names that stand for what they leave stale, and the holders of each.
        self._changes: dict[str, Assign] = {}
        self._holders: dict[int, list[tuple[str, _Way]]] = {}
        #: Each `+=` or the like that would be seen elsewhere, if its value should be a container.
        self._seen: set[int] = set()
        #: Inside a generator, its own variables. A change may happen too late for any other.
        self._writable: set[str] | None = None
        self._scalars = scalars_in(body, parameters)
        #: Those that can be forgotten once they are dead. A list that is being collected is not live yet.
        collected = {one.target for one in walk(body) if isinstance(one, Collect)}
        self._variables = {*parameters, *assigned_in(body)} - collected
        given = [(name, (), argument(name), ()) for name in parameters]
        self._given = both_ways(
            given + [(name, (), SHARED, (DEEP,)) for name in parameters if name not in owned]
        )

    @cached_property
    def aliases(self) -> Facts:
        """Those that hold at the end."""
        ended = self._block(self._body, _State(self._given, frozenset()))
        return ended.may if ended else frozenset()

    def pass_changes_on(self, new_name: Callable[[], str]) -> bool:
        """Returns whether there were any."""
        assignments = [one for one in walk(self._body) if isinstance(one, Assign)]
        has_changes = any(isinstance(one, Change) for one in assignments)
        doubtful = [
            one for one in assignments if one.operation in GUARDED and one.target not in self._scalars
        ]
        try:
            if has_changes or doubtful:
                self.aliases  # noqa: B018
        except _TooManyError:
            if has_changes:
                raise
            return False
        for one in doubtful:
            if id(one) not in self._seen:
                one.operation = GUARDED[cast(PureFunction, one.operation)]

        def passed_on(statement: Statement) -> Body:
            if not isinstance(statement, Assign):
                return [statement]
            holders = self._holders.get(id(statement), ())
            return [statement, *(one for holder in holders for one in put(*holder, statement.target))]

        def put(whole: str, way: _Way, part: str) -> Body:
            if not way:
                return [Assign(whole, None, [part])]
            (look_up, key), inner = way[0], new_name() if way[1:] else part
            deeper = [Assign(inner, look_up, [whole, key]), *put(inner, way[1:], part)] if way[1:] else []
            return [*deeper, Assign(whole, LOOK_UPS[look_up], [whole, key, inner])]

        rewrite(self._body, passed_on)
        return bool(self._holders)

    def _block(self, body: Body, start: _State | None) -> _State | None:
        now = start
        for statement in body:
            if now is None:
                break
            before, now = now, self._statement(statement, now)
            for handler in statement.handlers:
                self._left[handler.label] = _either(self._left[handler.label], before, now)
            if now and isinstance(statement, Labelled | If | For):
                now = now.without(
                    {fact[0] for fact in now.may}.union(one[0] for one in now.must)
                    & self._variables - statement.live
                )
            elif now and statement.dead:
                now = now.without(statement.dead)
            if now and len(now.may) > _MOST_FACTS:
                raise _TooManyError("its containers may have too much in common")
        return now

    def _statement(self, statement: Statement, now: _State) -> _State | None:
        match statement:
            case Change():
                return self._change(statement, now)
            case Assign():
                return self._assign(statement, now)
            case If(_, body, otherwise):
                now = now.without(statement.dead)
                return _either(self._block(body, now), self._block(otherwise, now))
            case For():
                return self._loop(statement, now)
            case Labelled(body=body, lazy_result=result) if result:
                return self._lazily(result, body, now)
            case Labelled(label, body, unbound):
                return _either(self._block(body, now.assigning(unbound)), self._left.pop(label, None))
            case Leave(label):
                self._left[label] = _either(self._left[label], now)
                return None
            case Collect(target, body, is_lazy):
                now = now.assigning([target])
                return self._lazily(target, body, now) if is_lazy else self._block(body, now)
            case Raise():
                return None
            case Unreached(body):
                return _either(now, self._block(body, now))
        self._use(variables_of(statement), now)
        if isinstance(statement, Emit) and statement.value not in self._scalars:
            return now._replace(may=_holding(now.may, statement.sink, (), statement.value, [((ANY,), ())]))
        return now

    def _assign(self, statement: Assign, now: _State) -> _State:
        target, operation, (first, *others) = statement.target, statement.operation, statement.operands
        if operation is None or operation.holds:
            pass
        elif operation.name in SHALLOW or (operation.name == "contains" and type(step_of(others[0])) is str):
            self._use([first], now, is_shallow=True)
            self._use(others, now)
        else:
            self._use(statement.operands, now)
        may, must = now = now.assigning([target])
        if target in self._scalars:
            return now
        for operand, links in links_of(statement):
            if operand in self._scalars:
                continue
            may = _holding(may, target, (), operand, links)
        if operation in GUARDED and isinstance(first, str):
            if any(other in (SHARED, _BORROWED, *self._watched) for other, _ in holders_of(now.may, first)):
                self._seen.add(id(statement))
            may |= self._staled(statement, now.may, (), {first})
            self._use(others, _State(may, must))
        if isinstance(first, str) and (operation is None or (operation in LOOK_UPS and not others[1:])):
            step: _Way = ((operation, others[0]),) if operation else ()
            wholes = [(first, ()), *((whole, way) for part, whole, way in must if part == first)]
            parts = [(first, ()), *((part, way) for part, whole, way in must if whole == first)]
            must = must.union(
                ((target, whole, (*way, *step)) for whole, way in wholes),
                ((part, target, way) for part, way in parts if not step),
            )
        return _State(may, must)

    def _change(self, change: Change, now: _State) -> _State:
        assert change.operation is not None
        owner, name, (may, must) = change.target, change.operation.name, now
        self._use([owner], now, is_shallow=name in _BY_KEY or name in ("append", "extend", "become"))
        holders = {
            whole: way
            for part, whole, way in sorted(must, key=lambda one: (one[1], len(one[2])))
            if part == owner and whole in change.live and whole not in change.operands
            if self._writable is None or whole in self._writable
        }
        self._holders[id(change)] = list(holders.items())
        routes = {owner: (), **{whole: _route_of(way) for whole, way in holders.items()}}
        for within in [(), (ANY,)] if name in _OF_ITEMS else [()]:
            for other, route in holders_of(may, owner, within):
                if other in (SHARED, _BORROWED):
                    raise UntranslatableError(f"{change.origin}: a change to an object that is not its own")
                if other in self._arguments:
                    self.changed.add((self._arguments[other], route))
            for whole, route in routes.items():
                if any(
                    one == whole == other and may_lead_to(own, route + within) for one, own, other, _ in may
                ):
                    raise UntranslatableError(
                        f"{change.origin}: a change to an object that may be held twice"
                    )
            may |= self._staled(change, may, within, routes.keys())
        self._use(change.operands[1:], _State(may, must))
        key = step_of(change.operands[1]) if name in _BY_KEY and change.operands[1:] else ANY
        is_gone = name in ("setitem", "setattr", "delitem", "pop") and type(key) is str
        for whole, route in routes.items():
            if ANY not in route and (is_gone or name == "become"):
                may = _without_under(may, whole, (*route, key) if is_gone else route, is_gone)
            if type(key) is not str and name != "setitem":
                may = _with_indexes_blurred(may, whole, len(route))
        stored = (_holding(may, whole, route, *stored_by(change)) for whole, route in routes.items())
        lasting = (one for one in must if one[1] not in routes or not _passes(one[2], (*routes[one[1]], key)))
        return _State(may.union(*stored), frozenset(lasting))

    def _staled(self, change: Assign, may: Facts, within: Route, updated: Iterable[str]) -> Facts:
        owner, name = str(change.operands[0]), f"stale {id(change)}"
        self._changes[name] = change
        found = holders_of(may, owner, within)
        return both_ways(
            (other, route, name, ()) for other, route in found if other not in {*updated, *self._changes}
        )

    def _use(self, operands: Iterable[Operand], now: _State, *, is_shallow: bool = False) -> None:
        names = set(operands)
        for name, route, other, _ in now.may if self._changes else ():
            if name in names and other in self._changes and not (is_shallow and _is_of_an_item(route)):
                if isinstance(change := self._changes[other], Change):
                    raise UntranslatableError(
                        f"{change.origin}: a change to an object that may be used under another name"
                    )
                self._seen.add(id(change))

    def _loop(self, loop: For, start: _State) -> _State:
        now = _either(start, self._between_rounds.get(loop.target)) or start  # or nested loops would multiply
        while True:
            self._use([loop.lists], now, is_shallow=True)
            may, must = now.assigning([loop.target])
            if isinstance(loop.lists, str):
                may = linked(may, loop.target, (), loop.lists, (ANY,), moves=True)
                if any(aliases_of(may, loop.lists, (WATCHED,))):
                    may |= both_ways([(loop.target, (), _BORROWED, ())])
            after = _either(now, self._block(loop.body, _State(may, must))) or now
            if after == now:
                return now.without(variables_of(loop))
            now = self._between_rounds[loop.target] = after

    def _lazily(self, target: str, body: Body, start: _State) -> _State | None:
        (may, must), outer = start, self._writable
        self._writable, watcher = assigned_in(body), f"watcher {target}"
        for name in {name for one in walk(body) for name in variables_of(one)} - self._writable:
            may = linked(may, watcher, (WATCHED,), name, ())
        ended, self._writable = self._block(body, _State(may, must)), outer
        if ended is None:
            return None
        watched = [
            (target, *fact[1:]) for fact in ended.may if fact[0] == watcher and fact[2] not in self._changes
        ]
        may = ended.may | both_ways([*watched, (target, (WATCHED,), _BORROWED, ())])
        return _State(without(may, [watcher]), ended.must)


#: The changes whose first operand after the container is a key, and those that change its items too.
_BY_KEY = ("setitem", "setattr", "setdefault", "delitem", "pop", "default at")
_OF_ITEMS = ("append at", "set at")


def _holding(may: Facts, target: str, route: Route, operand: Operand, links: Sequence[Link]) -> Facts:
    if isinstance(operand, str):
        return may.union(*(linked(may, target, (*route, *to), operand, at) for to, at in links))
    if cannot_change(operand.value):
        return may
    shared = (tuple(ANY if step is SAME else step for step in (*route, *to)) for to, _ in links)
    return may | both_ways((target, to, SHARED, (DEEP,)) for to in shared if WATCHED not in to)


def _is_of_an_item(route: Route) -> bool:
    inner = route[1:] if route[:1] == (ITERATED,) else route
    return inner not in ITSELF and route[0] is not WATCHED


def _route_of(way: _Way) -> Route:
    return tuple(step_of(key) for _, key in way)


def _passes(way: _Way, route: Route) -> bool:
    return len(way) >= len(route) and all(map(may_be, _route_of(way), route))


def _without_under(may: Facts, name: str, route: Route, is_included: bool) -> Facts:
    """Without the facts of what lay beyond a route, and perhaps at its end."""
    return may - both_ways(
        fact
        for fact in may
        if fact[0] == name and fact[1][: len(route)] == route
        if is_included or fact[1][len(route) :] not in ITSELF
    )


def _with_indexes_blurred(may: Facts, name: str, depth: int) -> Facts:
    """The items of a list may have moved."""

    def blurred(own: str, route: Route) -> Route:
        is_index = own == name and len(route) > depth and type(route[depth]) is int
        return (*route[:depth], ANY, *route[depth + 1 :]) if is_index else route

    return frozenset((one, blurred(one, own), other, blurred(other, route)) for one, own, other, route in may)
