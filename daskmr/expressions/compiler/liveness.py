"""Which variables may still be read at each point of a program."""

from __future__ import annotations

from daskmr.expressions.compiler.links import goes_through
from daskmr.expressions.compiler.program import (
    Assign,
    Body,
    Collect,
    For,
    If,
    Labelled,
    Leave,
    Raise,
    Statement,
    Unreached,
    UntranslatableError,
    assigned_in,
    variables_of,
    walk,
)

Names = frozenset[str]


class Liveness:
    """Sets `live` and `dead` in every statement."""

    def __init__(self, body: Body) -> None:
        #: What is live after the block of each label.
        self._after: dict[str, Names] = {}
        #: What is live at the end of a round, by the target of the loop.
        self.between_rounds: dict[str, Names] = {}
        self._before(body, frozenset())

    def _before(self, body: Body, live: Names) -> Names:
        for statement in reversed(body):
            if statement.handlers:
                caught = frozenset().union(*(self._after[one.label] for one in statement.handlers))
                statement.live = live | caught
                live = self._past(statement, statement.live) | caught
            else:
                statement.live = live
                live = self._past(statement, live)
        return live

    def _past(self, statement: Statement, live: Names) -> Names:
        own = read = variables_of(statement)
        match statement:
            case Assign(target):
                statement.dead = tuple({*own, target} - live)
                return (live - {target}).union(read)
            case If(_, body, otherwise):
                live = self._before(body, live) | self._before(otherwise, live)
            case For(target, _, body):
                head = live.union(read)
                self.between_rounds[target] = head = head | (self._before(body, head) - {target})
                self._before(body, head)
                return head
            case Labelled(label, body, unbound):
                self._after[label] = live
                return self._before(body, live).difference(unbound)
            case Leave(label):
                return self._after[label]
            case Collect(target, body):
                return self._before(body, live - {target})
            case Raise():
                return frozenset()
            case Unreached(body):
                return live | self._before(body, live)
        statement.dead = tuple(set(own) - live)
        return live.union(read)


def check_generators(body: Body) -> None:
    """All their items are made at once, so no variable that one reads may change while it is live."""
    watched: dict[str, set[str]] = {}
    for statement in walk(body):
        match statement:
            case Collect(target, inner, True) | Labelled(body=inner, lazy_result=target) if target:
                read = {name for one in walk(inner) for name in variables_of(one)} - assigned_in(inner)
                watched[target] = read.union(*(watched.get(name, ()) for name in read))
            case Assign(target, operation) if watched:
                if any(target in watched[name] for name in watched.keys() & statement.live):
                    raise UntranslatableError(
                        "a variable is changed before a generator that reads it has ended"
                    )
                if operation and goes_through(operation):
                    read = set().union(*(watched.get(name, ()) for name in variables_of(statement)))
                    watched.setdefault(target, set()).update(read)
