"""Following the lengths of tuples and lists through a function, so that loops over them can be unrolled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from daskmr.columns.vectors import Fields
from daskmr.expressions.compiler.program import Known, Operand
from daskmr.expressions.operations.dispatch import PureFunction

#: For a tuple or a list, the same of each item. It is empty for any other value, and for one not known.
Lengths: TypeAlias = "tuple[Lengths, ...]"


def lengths_of(value: object) -> Lengths:
    is_short = isinstance(value, tuple | list) and len(value) <= Fields.MOST
    return tuple(map(lengths_of, value)) if is_short else ()  # type: ignore[call-overload]


def lengths_after(
    operation: PureFunction, operands: Sequence[Operand], known: Mapping[str, Lengths]
) -> Lengths:
    given = [() if isinstance(one, Known) else known.get(one, ()) for one in operands]
    fixed = [one.value for one in operands if isinstance(one, Known) and type(one.value) in (int, type(None))]
    match operation.name, fixed:
        case "tuple display" | "list display", _:
            return tuple(given)
        case "getitem", [int(index)] if -len(given[0]) <= index < len(given[0]):
            return given[0][index]
        case "slice", [start, stop, None]:
            return given[0][start:stop]
        case ("tuple" | "list", []) | ("unpack", [_, -1]):
            return given[0]
    return ()
