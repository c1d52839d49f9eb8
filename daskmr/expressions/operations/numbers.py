"""Arithmetic. NumPy differs from Python only past 64 bits, at a zero divisor, or if a float rounds an int."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from daskmr.columns.buffers import Array, numbers_of
from daskmr.columns.kernels import digits
from daskmr.columns.texts import Texts, new_bytes
from daskmr.columns.vector import Numbers
from daskmr.expressions.operations.dispatch import Partly, Result

_EXACT_IN_FLOAT = 2**53
_INT_LIMIT = 2**63


def _as_ints(numbers: Numbers) -> Array:
    return numbers.values.astype(np.int64, copy=False)


def _are_floats_exact(*operands: Numbers) -> bool:
    return all(one.kind is not int or one.magnitude <= _EXACT_IN_FLOAT for one in operands)


def arithmetic(
    ufunc: np.ufunc, bound: Callable[[int, int], int] | None, *, divides: bool = False
) -> Callable[..., Result]:
    """`bound` gives the largest result for ints of some sizes. Without it, ints give floats."""

    def kernel(left: Numbers, right: Numbers, /) -> Result:
        with np.errstate(all="ignore"):
            if bound and left.kind is not float and right.kind is not float:
                if bound(left.magnitude, right.magnitude) >= _INT_LIMIT:
                    return None
                operands = _as_ints(left), _as_ints(right)
                return Partly(Numbers(ufunc(*operands)), right.values == 0 if divides else None)
            if not _are_floats_exact(left, right):
                return None
            values = ufunc(left.values, right.values, dtype=np.float64)
        finite = np.isfinite(values)
        return Partly(Numbers(values), None if finite.all() else ~finite)

    return kernel


def comparison(ufunc: np.ufunc) -> Callable[..., Result]:
    def kernel(left: Numbers, right: Numbers, /) -> Result:
        if left.kind is not right.kind and not _are_floats_exact(left, right):
            return None
        return Numbers(ufunc(left.values, right.values))

    return kernel


def unary(ufunc: np.ufunc) -> Callable[..., Result]:
    def kernel(number: Numbers, /) -> Result:
        if number.kind is float:
            return Numbers(ufunc(number.values))
        return Partly(Numbers(ufunc(_as_ints(number))), _as_ints(number) == -_INT_LIMIT)

    return kernel


def to_int(rounding: np.ufunc) -> Callable[..., Result]:
    def kernel(number: Numbers, /) -> Result:
        if number.kind is not float:
            return Numbers(_as_ints(number))
        huge = np.abs(number.values) >= 2.0**62
        return Partly(Numbers(rounding(np.where(huge, 0.0, number.values)).astype(np.int64)), huge)

    return kernel


def to_float(number: Numbers, /) -> Result:
    return Numbers(number.values.astype(np.float64, copy=False))


def round_to(number: Numbers, ndigits: int) -> Result:
    """Python rounds the exact value. Scaling is inexact, but that matters only close to a half."""
    if number.kind is not float or not 0 <= ndigits <= 15:
        return None
    with np.errstate(all="ignore"):
        scaled = number.values * float(10**ndigits)
        nearest = np.rint(scaled)
        sure = (np.abs(scaled) < 2.0**40) & (np.abs(scaled - nearest) < 0.499)
    return Partly(Numbers(nearest / float(10**ndigits)), ~sure)


def square_root(number: Numbers, /) -> Result:
    return Partly(Numbers(np.sqrt(np.abs(number.values, dtype=np.float64))), np.signbit(number.values))


def parse_int(text: Texts, /) -> Partly:
    values, unsure = np.empty(len(text), np.int64), np.empty(len(text), np.bool_)
    digits.parse_ints(*text.spans, values, unsure.view(np.uint8))
    return Partly(Numbers(values), unsure)


def parse_float(text: Texts, /) -> Partly:
    values, unsure = np.empty(len(text), np.float64), np.empty(len(text), np.uint8)
    digits.parse_floats(*text.spans, values, unsure)
    if len(long := (unsure == digits.LONG).nonzero()[0]):  # Arrow rounds correctly, as Python does
        values[long] = numbers_of(text.take(long).array.cast(pa.float64()), np.float64)
    return Partly(Numbers(values), unsure == 1)


def format_int(number: Numbers, /) -> Texts | None:
    if number.kind is not int:
        return None
    rows = len(number)
    data, starts = new_bytes(rows * digits.INT_WIDTH), np.empty(rows, np.int64)
    digits.format_ints(np.ascontiguousarray(number.values), rows, data, starts)
    return Texts(data, starts, np.arange(1, rows + 1) * digits.INT_WIDTH, True)
