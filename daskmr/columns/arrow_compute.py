"""`pyarrow.compute`, imported when it is first needed.

That module spends 30 ms on writing its docstrings. So the functions that every job calls are here.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

import pyarrow as pa
from pyarrow._compute import CastOptions, TakeOptions, call_function


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("pyarrow.compute"), name)


def call(name: str, *arguments: object) -> Any:
    """A function that takes no options."""
    return call_function(name, arguments)


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else call_function("cast", [array], CastOptions.safe(kind))


def take_unchecked(array: pa.Array, rows: pa.Array) -> pa.Array:
    return call_function("take", [array, rows], TakeOptions(boundscheck=False))
