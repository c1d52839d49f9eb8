"""`math` and `**`, by the very functions of C's that Python calls. It deals with all that is not finite."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import libm
from daskmr.columns.vector import Numbers
from daskmr.expressions.operations.dispatch import Partly, Result

#: For finite arguments and results, each of these is just its namesake in C.
FROM_C = (
    "exp",
    "expm1",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
)


@cache
def _address(name: str) -> int:
    library = ctypes.CDLL(math.__file__) if hasattr(math, "__file__") else ctypes.pythonapi
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


def _called(name: str, *numbers: Numbers) -> Array:
    """NaN where Python must be asked."""
    floats = [np.ascontiguousarray(one.values, np.float64) for one in numbers]
    results = np.full(len(floats[0]), np.nan)
    if _address(name):
        libm.apply(_address(name), len(floats), floats[0], floats[-1], len(results), results)
    for one in floats:
        results[np.isinf(one)] = np.nan
    return results


def _finite(values: Array) -> Partly:
    return Partly(Numbers(values), ~np.isfinite(values))


def from_c(name: str) -> Callable[..., Result]:
    def kernel(number: Numbers, /) -> Result:
        return _finite(_called(name, number))

    return kernel


def log(number: Numbers, base: Numbers | None = None, /) -> Result:
    if base is None:
        return _finite(_called("log", number))
    with np.errstate(all="ignore"):
        return _finite(np.where(base.values > 0, _called("log", number) / _called("log", base), np.nan))


def atan2(y: Numbers, x: Numbers, /) -> Result:
    return _finite(np.where(y.values == 0, np.nan, _called("atan2", y, x)))


def float_power(base: Numbers, exponent: Numbers, /) -> Result:
    return _finite(_called("pow", base, exponent))


def power(base: Numbers, exponent: Numbers, /) -> Result:
    if float in (base.kind, exponent.kind) or exponent.values.max() < 0:
        return float_power(base, exponent)
    if exponent.values.min() < 0 or base.magnitude.bit_length() * exponent.magnitude > 63:
        return None
    return Numbers(np.power(base.values, exponent.values, dtype=np.int64))


def square_root(number: Numbers, /) -> Result:
    return Partly(Numbers(np.sqrt(np.abs(number.values, dtype=np.float64))), np.signbit(number.values))


def exact(function: Callable[[Array], Array]) -> Callable[..., Result]:
    """For a function of floats that NumPy cannot do otherwise than Python."""

    def kernel(number: Numbers, /) -> Result:
        with np.errstate(all="ignore"):
            return Numbers(function(number.values.astype(np.float64, copy=False)))

    return kernel


EXACT: dict[Callable[[float], object], Callable[[Array], Array]] = {
    math.radians: lambda degrees: degrees * (math.pi / 180),
    math.degrees: lambda radians: radians * (180 / math.pi),
    math.fabs: np.abs,
    math.isnan: np.isnan,
    math.isinf: np.isinf,
    math.isfinite: np.isfinite,
}
