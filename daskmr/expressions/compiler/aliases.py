"""Facts of the form "this part of one variable may be the very same object as that part of another".

A fact also holds of whatever the same keys lead to from both sides. One between a variable and itself says
that two different routes in it may lead to one object. Each fact is kept both ways round.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from typing import TypeAlias


class Step(Enum):
    """The steps of a route that are not one key."""

    ANY = "any key or index"
    #: In a link from one value to another: each key, which stays what it is.
    SAME = "the same key"
    #: It ends a route.
    DEEP = "any number of keys, or none"
    #: An iterator leads to the container that it goes through,
    ITERATED = "iterated"
    #: and a generator to all that it has yet to read.
    WATCHED = "watched"

    __hash__ = object.__hash__  # that of Enum is written in Python


ANY, SAME, DEEP, ITERATED, WATCHED = Step
Route: TypeAlias = tuple[Hashable, ...]
Facts: TypeAlias = frozenset[tuple[str, Route, str, Route]]

#: Stands for the constants, which all records have in common.
SHARED = "shared"
#: The routes that may lead to a value itself.
ITSELF: tuple[Route, ...] = ((), (DEEP,))
_LAZY = ((ITERATED,), (WATCHED,))
_LONGEST = 5


def argument(parameter: str) -> str:
    """Stands for the caller's object, whatever becomes of the variable."""
    return f"argument {parameter}"


def linked(facts: Facts, target: str, to: Route, source: str, at: Route, *, moves: bool = False) -> Facts:
    """With `target[to]` being `source[at]`. If it `moves`, that is not found in the source again."""
    new = set()
    for rest, other, route in aliases_of(facts, source, at):
        new.add((target, _joined(to, rest), other, route))
        if other == source:  # what the source holds twice, so may the target
            new.update(
                (target, _joined(to, rest), target, _joined(to, again)) for again, _ in _seen_from(route, at)
            )
    if not moves and at not in _LAZY:
        new.add((target, _blurred(to), source, _blurred(at)))
    return facts | both_ways(new)


def aliases_of(facts: Facts, variable: str, at: Route = ()) -> Iterator[tuple[Route, str, Route]]:
    """Each `(rest, other, route)` such that `variable[at][rest]` may be `other[route]`."""
    for name, own, other, route in facts:
        if name == variable:
            for rest, further in _seen_from(own, at):
                yield rest, other, _joined(route, further)


def holders_of(facts: Facts, variable: str, at: Route = ()) -> list[tuple[str, Route]]:
    """Where else `variable[at]` may be."""
    return [(other, route) for rest, other, route in aliases_of(facts, variable, at) if rest in ITSELF]


def _seen_from(route: Route, at: Route) -> Iterator[tuple[Route, Route]]:
    """If they lie on one line: the rest of `route` beyond `at`, and the rest of `at` beyond `route`."""
    if at and (route[:1] in _LAZY or at in _LAZY) and route[:1] != at:
        return
    kept = (route[0] if route and route[0] is not DEEP else ANY,) if at == (SAME,) else ()
    for step, wanted in zip(route, at, strict=False):
        if DEEP in (step, wanted):
            yield (*kept, DEEP), (DEEP,)
            return
        if not may_be(step, wanted):
            return
    yield (*kept, *route[len(at) :]), _blurred(at[len(route) :])


def may_be(step: Hashable, other: Hashable) -> bool:
    """An index and a name may stand for one field of a named tuple."""
    return step == other or type(step) is not type(other) or isinstance(step, Step)


def may_lead_to(route: Route, other: Route) -> bool:
    """Whether `other` may be `route`, or go on from it."""
    return any(rest in ITSELF for rest, _ in _seen_from(route, other))


def _joined(route: Route, rest: Route) -> Route:
    if route[-1:] == (DEEP,):
        return route
    whole = (*route[:-1], *rest) if route[-1:] == (SAME,) else (*route, *rest)
    return whole if len(whole) <= _LONGEST else (*whole[: _LONGEST - 1], DEEP)


def _blurred(route: Route) -> Route:
    return tuple(ANY if step is SAME else step for step in route)


def both_ways(facts: Iterable[tuple[str, Route, str, Route]]) -> Facts:
    return frozenset(one for fact in facts for one in (fact, (*fact[2:], *fact[:2])))


def without(facts: Facts, names: Iterable[str]) -> Facts:
    gone = set(names)
    found = [fact for fact in facts if fact[0] in gone]
    return facts - both_ways(found) if found else facts
