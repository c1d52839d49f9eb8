"""Code that its author has declared free of effects. Only the driver asks, when it plans a job."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

Code = TypeVar("Code")
_pure: WeakSet[Any] = WeakSet()


def pure(code: Code) -> Code:
    """Declare that a function, a class or a whole package has no effects but its results and its counters.

    daskmr sees this for itself in a function that it runs on columns. Pure code may be given its records in
    any order that the job's result cannot show, and may be stopped and run again in another process.

    >>> @pure
    ... def shout(word):
    ...     return word.upper()
    """
    _pure.add(code)
    return code


def is_declared_pure(code: Any) -> bool:
    while isinstance(code, partial):
        code = code.func
    package = sys.modules.get(str(getattr(code, "__module__", "")).partition(".")[0])
    return any(one is code or one is package for one in _pure)
