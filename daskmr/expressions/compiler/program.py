"""The small language that functions are translated to.

Every statement does one thing to named variables. Calls of the user's other functions are written out in
place, and `and`, `or` and conditional expressions become `If`.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from daskmr.expressions.operations.dispatch import PureFunction


@dataclass(frozen=True, eq=False)
class Known:
    """An object that is the same for every record."""

    value: Any

    def __repr__(self) -> str:
        kind = type(self.value)
        is_value = kind in (type(None), bool, int, float, str, bytes, Decimal, dt.date, dt.timedelta)
        is_short = kind is tuple and all(type(item) in (int, str) for item in self.value)
        return repr(self.value) if is_value or is_short else f"<{id(self.value)}>"


#: A variable's name, or a constant.
Operand: TypeAlias = str | Known
Body: TypeAlias = "list[Statement]"

#: How a total takes in a term. A "late" one lets the later of two equal values win.
Update = Literal["add", "min", "max", "late min", "late max"]

#: The sink of a program's results.
OUTPUT = "output"


@dataclass
class Assign:
    """`target = operation(*operands)`, or with no operation `target = operands[0]`."""

    target: str
    operation: PureFunction | None
    operands: Sequence[Operand]
    keywords: tuple[str, ...] = ()


@dataclass
class If:
    test: Operand
    body: Body
    otherwise: Body


@dataclass
class For:
    """All the rounds run at once, unless one can see what an earlier one did: then they run `in_turn`."""

    target: str
    lists: Operand
    body: Body
    in_turn: bool
    #: Variables that each round only adds a term to, or puts one up against. They need no rounds in turn.
    totals: dict[str, Update] = field(default_factory=dict)


@dataclass
class Labelled:
    """Rows that reach a `Leave` of its label go on after it. That is `return`, `continue` and `break`."""

    label: str
    body: Body
    #: The variables that are unbound at its start: those of a function, which a loop may call again.
    locals: Sequence[str] = ()


@dataclass
class Leave:
    label: str


@dataclass
class Collect:
    """`target` becomes the list of what the body emits to the sink of that name."""

    target: str
    body: Body


@dataclass
class Emit:
    sink: str
    value: Operand


@dataclass
class Increment:
    """`mr.increment`, of a group, a name and an amount."""

    operands: Sequence[Operand]


@dataclass
class Raise:
    """The record is left to Python."""


@dataclass
class Unreached:
    """An `except` clause. Only Python runs it, but what it reads and gives is part of the function."""

    body: Body


Statement: TypeAlias = Assign | If | For | Labelled | Leave | Collect | Emit | Increment | Raise | Unreached


@dataclass
class Program:
    parameters: Sequence[str]
    body: Body
    #: Each global, closure variable and attribute that it took for a constant: how to read it, and what it
    #: was.
    bindings: Sequence[tuple[Callable[[], object], object]]

    def is_current(self) -> bool:
        """Whether the names still hold the same objects.

        A function that was not translated may rebind them.
        """
        return all(read() is value for read, value in self.bindings)


def writes(program: Program) -> bool:
    """Whether it prints or logs for some records. Only Python does that."""
    return any(
        isinstance(one, Assign) and one.operation and one.operation.name == "write"
        for one in walk(program.body)
    )


def has_effects(program: Program) -> bool:
    return writes(program) or any(isinstance(one, Increment) for one in walk(program.body))


def text_of(program: Program) -> str:
    """The same for programs that do the same. A constant that could change is known by its identity."""
    return repr(program.body)


def operands_of(statement: Statement) -> Sequence[Operand]:
    """What a statement reads, apart from those inside it."""
    match statement:
        case Assign() | Increment():
            return statement.operands
        case If(one) | Emit(_, one) | For(_, one):
            return [one]
    return []


def walk(body: Body) -> Iterator[Statement]:
    """Every statement, in the order of the text."""
    for statement in body:
        yield statement
        yield from walk(getattr(statement, "body", []))
        yield from walk(getattr(statement, "otherwise", []))


class UntranslatableError(Exception):
    """The message names a construct, and once it is `placed`, its file and line."""

    placed = False
