"""Vectors of Python values that are all of one type, and hold no others."""

from __future__ import annotations

import datetime as dt
import struct
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import compress, repeat
from operator import attrgetter, floordiv, not_, sub
from typing import Any

import numpy as np

from daskmr.columns import strings
from daskmr.columns.buffers import Array
from daskmr.columns.texts import Bytes, PackedTexts
from daskmr.columns.vector import EXACT, Decimals, Numbers, Times, Vector
from daskmr.columns.zoned import fixed_offset, moments

_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_MOST_DIGITS = 18


def pack_scalars(values: Sequence[Any]) -> Vector | None:
    """None if they have no form but objects, or if some are NaN. Their type is one of `PACKERS`."""
    try:
        return PACKERS[type(values[0])](values)
    except (struct.error, UnicodeEncodeError):  # an int past 64 bits, or a lone surrogate
        return None


def _ints(values: Sequence[int]) -> Array:
    return np.frombuffer(struct.pack(f"={len(values)}q", *values), np.int64)  # twice as fast as NumPy


def _floats(values: Sequence[float]) -> Vector | None:
    numbers = np.frombuffer(struct.pack(f"={len(values)}d", *values), np.float64)
    return None if np.isnan(numbers).any() else Numbers(numbers)


def _decimals(values: Sequence[Decimal]) -> Vector | None:
    exponent = values[0].as_tuple().exponent
    if not (isinstance(exponent, int) and -_MOST_DIGITS <= exponent <= 0):
        return None
    if not all(map(values[0].same_quantum, values)):
        return None
    coefficients = list(map(int, map(EXACT.scaleb, values, repeat(Decimal(-exponent)))))
    if any(map(Decimal.is_signed, compress(values, map(not_, coefficients)))):
        return None
    return Decimals(_ints(coefficients), exponent)


def _dates(values: Sequence[dt.date]) -> Vector:
    return Times((_ints(list(map(dt.date.toordinal, values))) - _EPOCH.toordinal()).view("M8[D]"))


def _durations(values: Sequence[dt.timedelta]) -> Times | None:
    ticks = _ints(list(map(floordiv, values, repeat(_MICROSECOND))))
    return Times(ticks.view("m8[us]")) if ticks.min() > -(2**63) else None  # which is NumPy's NaT


def _moments(values: Sequence[dt.datetime]) -> Vector | None:
    zone, zones = values[0].tzinfo, list(map(attrgetter("tzinfo"), values))
    if any(map(attrgetter("fold"), values)) or (zone is not None and fixed_offset(zone) is None):
        return None
    if len(set(map(repr, dict(zip(map(id, zones), zones, strict=True)).values()))) > 1:
        return None
    since = _durations(list(map(sub, values, repeat(_EPOCH.replace(tzinfo=zone)))))
    return since and moments(since.ticks, zone)


PACKERS: dict[type, Callable[[Sequence[Any]], Vector | None]] = {
    bool: lambda values: Numbers(np.array(values, np.bool_)),
    int: lambda values: Numbers(_ints(values)),
    float: _floats,
    str: lambda values: PackedTexts(strings.of_texts(values)),
    bytes: lambda values: Bytes(strings.of_bytes(values)),
    Decimal: _decimals,
    dt.date: _dates,
    dt.datetime: _moments,
    dt.timedelta: _durations,
}
