"""Calling a function of C's for each row. NumPy's own `log` and `sin` may round otherwise than Python's."""

from __future__ import annotations

from typing import Any

from daskmr.columns.kernels.native import Kernel, Pointer, intrinsic


@intrinsic("float64")
def call_c(builder: Any, address: Any, *floats: Any) -> Any:
    """Call the function of floats that is at an address."""
    from llvmlite import ir

    kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(floats))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), floats)


@Kernel
def apply(address: int, count: int, firsts: Pointer, seconds: Pointer, rows: int, results: Pointer) -> int:
    """The function takes `count` floats: one or two."""
    for row in range(rows):
        results[row] = (
            call_c(address, firsts[row]) if count == 1 else call_c(address, firsts[row], seconds[row])
        )
    return 0
