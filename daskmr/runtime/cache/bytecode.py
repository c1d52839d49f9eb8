"""What a function's bytecode does with a variable."""

from __future__ import annotations

import dis
import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, takewhile
from types import CodeType
from typing import NamedTuple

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


class Names(NamedTuple):
    """The names in some code, with the functions inside it."""

    #: Each variable that is read, followed by the attributes that are taken from it: `a.b.c`.
    chains: set[tuple[str, ...]]
    globals: set[str]
    #: For a variable that import statements set, the dotted names that it may stand for.
    imported: dict[str, set[str]]
    #: Every attribute, and those that are called. With `getattr`, any text may be one.
    attributes: set[str]
    methods: set[str]


@lru_cache(maxsize=1024)
def names_in(code: CodeType, package: str | None) -> Names:
    found = Names(set(), set(globals_used(code)), {}, set(), set())
    for inner in nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname not in ("EXTENDED_ARG", "NOP")]
        module, has_members = "", False
        for at, step in enumerate(steps):
            if step.opname in _GLOBAL or "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
                *others, name = step.argval if isinstance(step.argval, tuple) else [step.argval]
                taken = takewhile(lambda one: one.opname in _ATTRIBUTE, steps[at + 1 : at + 9])
                found.chains.add((name, *(one.argval for one in taken)))
                found.chains.update((other,) for other in others if "STORE" not in step.opname)
            elif step.opname in _ATTRIBUTE:
                found.attributes.add(step.argval)
                if step.opname == "LOAD_METHOD" or "NULL|self" in step.argrepr:  # the second from Python 3.12
                    found.methods.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                has_members = bool(steps[at - 1].argval)
                with suppress(ImportError):  # a relative import with no package fails when it runs
                    module = importlib.util.resolve_name("." * steps[at - 2].argval + step.argval, package)
                if steps[at - 1].argval == ("*",):
                    for name in found.globals:
                        found.imported.setdefault(name, {f"builtins.{name}"}).add(f"{module}.{name}")
            if step.opname.startswith("IMPORT_") and steps[at + 1].opname.startswith("STORE_"):
                stored = steps[at + 1].argval
                whole = f"{module}.{step.argval}" if has_members else module
                found.imported.setdefault(stored[0] if isinstance(stored, tuple) else stored, set()).add(
                    whole if step.opname == "IMPORT_FROM" else module.partition(".")[0]
                )
        if not {"getattr", "attrgetter", "methodcaller"}.isdisjoint(inner.co_names):
            texts = {one for one in inner.co_consts if isinstance(one, str) and one.isidentifier()}
            found.attributes.update(texts)
            found.methods.update(texts)
    return found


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
