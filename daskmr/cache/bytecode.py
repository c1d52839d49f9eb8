"""What a function's bytecode does with a variable."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType

_ATTRIBUTE = frozenset({"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"})
_GLOBAL = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
#: Attributes through which all the others can be reached.
_OPENINGS = frozenset({"__dict__", "__class__", "__getattribute__", "__dataclass_fields__"})

#: The attributes that are taken from a variable, or None if the object itself goes somewhere.
Uses = frozenset[str] | None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def globals_used(code: CodeType) -> dict[str, Uses]:
    return {name: uses for (is_global, name), uses in _loads(code).items() if is_global}


def uses_of_first_argument(code: CodeType) -> Uses:
    """What a method does with `self`."""
    if not code.co_argcount:
        return None
    uses = _loads(code).get((False, code.co_varnames[0]), frozenset())
    names = {name for inner in nested_code(code) for name in inner.co_names}
    return uses | names if uses is not None and "super" in names else uses


@lru_cache(maxsize=1024)
def _loads(code: CodeType) -> dict[tuple[bool, str], Uses]:
    """Each variable that is read, with whether it is a global."""
    found: dict[tuple[bool, str], Uses] = {}
    for inner in nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname not in ("EXTENDED_ARG", "NOP")]
        for step, after in pairwise(steps):
            is_global = step.opname in _GLOBAL
            if not (is_global or "LOAD_FAST" in step.opname or step.opname.endswith("DEREF")):
                continue
            # From Python 3.13, one instruction may handle two variables.
            *others, name = step.argval if isinstance(step.argval, tuple) else [step.argval]
            found.update(dict.fromkeys((False, other) for other in others))
            known = found.get((is_global, name), frozenset())
            is_attribute = after.opname in _ATTRIBUTE and after.argval not in _OPENINGS
            found[is_global, name] = known | {after.argval} if is_attribute and known is not None else None
    return found
