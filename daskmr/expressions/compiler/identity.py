"""Finding functions that tell equal values apart with `is`, as in `name is MISSING`."""

from __future__ import annotations

import dis
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from daskmr.columns.classes import is_known_by_identity, traits_of
from daskmr.columns.plain import is_plain
from daskmr.expressions.compiler.names import cell_contents
from daskmr.expressions.operations.instances import has_one_identity

_MOST_FUNCTIONS = 50


def tests_identity(function: Callable[..., Any]) -> bool:
    """Whether it, or a function that it names, uses `is` beside a name whose value columns would copy."""
    pending = [function]
    seen: set[FunctionType] = set()
    while pending and len(seen) < _MOST_FUNCTIONS:
        one = getattr(one := pending.pop(), "func", one)
        owner, one = getattr(one, "__self__", None), getattr(one, "__func__", one)
        if isinstance(one, FunctionType) and one not in seen:
            seen.add(one)
            cells = dict(
                zip(one.__code__.co_freevars, map(cell_contents, one.__closure__ or ()), strict=True)
            )
            for code in _with_inner(one.__code__):
                names = ChainMap(
                    cells, one.__globals__, getattr(owner, "__dict__", {}), dict(vars(type(owner)))
                )
                if _compares_with_plain(code, names):
                    return True
                named = (names.get(name) for name in (*code.co_names, *code.co_freevars))
                pending += (other for other in named if isinstance(other, FunctionType))
    return False


def _may_be_copied(value: Any) -> bool:
    if isinstance(value, bool | None) or has_one_identity(value):
        return False
    return is_plain([value]) or (not is_known_by_identity(type(value)) and bool(traits_of(type(value))))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _compares_with_plain(code: CodeType, names: Mapping[str, Any]) -> bool:
    instructions = list(dis.get_instructions(code))
    for at, instruction in enumerate(instructions):
        operands = instructions[max(at - 2, 0) : at] if instruction.opname == "IS_OP" else []
        if any(one.opname == "LOAD_CONST" for one in operands[-1:]):  # None, True or False
            continue
        values = (
            names.get(one.argval)
            for one in operands
            if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
        )
        if any(map(_may_be_copied, values)):
            return True
    return False
