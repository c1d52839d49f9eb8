"""Dates, durations, and moments with no zone."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.vector import Numbers, Times
from daskmr.expressions.operations.dispatch import Partly, Result

#: For each attribute: its unit, the unit that it counts within, and the number that it starts from.
PARTS = {
    "year": ("Y", None, 1970),
    "month": ("M", "Y", 1),
    "day": ("D", "M", 1),
    "hour": ("h", "D", 0),
    "minute": ("m", "h", 0),
    "second": ("s", "m", 0),
}
_DAY = 86_400 * 10**6
#: The least and the greatest ticks of each kind. Durations stop short of where a sum could overflow.
_LIMITS = {
    dt.date: np.array([dt.date.min, dt.date.max], "M8[D]").view(np.int64),
    dt.datetime: np.array([dt.datetime.min, dt.datetime.max], "M8[us]").view(np.int64),
    dt.timedelta: np.array([-(2**61), 2**61]),
}


def part(name: str) -> Callable[..., Result]:
    unit, within, first = PARTS[name]

    def of(values: Array) -> Array:
        whole = values.astype(f"M8[{unit}]")
        return (whole - whole.astype(f"M8[{within}]") if within else whole).view(np.int64) + first

    def kernel(times: Times, /) -> Result:
        if times.kind is dt.timedelta or (times.kind is dt.date and unit in "hms"):
            return None
        if unit in "hms":
            return Numbers(of(times.values))
        days = times.values.astype("M8[D]", copy=False)
        earliest, latest = (end(days.view(np.int64)).astype("M8[D]") for end in (np.min, np.max))
        if (latest - earliest).view(np.int64) > len(days):
            return Numbers(of(days))
        return Numbers(of(np.arange(earliest, latest + 1)).take((days - earliest).view(np.int64)))

    return kernel


def date(times: Times, /) -> Result:
    return Times(times.values.astype("M8[D]")) if times.kind is dt.datetime else None


def weekday(times: Times, /) -> Result:
    if times.kind is dt.timedelta:
        return None
    return Numbers((times.values.astype("M8[D]").view(np.int64) + dt.date(1970, 1, 1).weekday()) % 7)


def days(spans: Times, /) -> Result:
    return Numbers(spans.ticks // _DAY) if spans.kind is dt.timedelta else None


def seconds(spans: Times, /) -> Result:
    return Numbers(spans.ticks % _DAY // 10**6) if spans.kind is dt.timedelta else None


def total_seconds(spans: Times, /) -> Result:
    if spans.kind is not dt.timedelta:
        return None
    return Partly(Numbers(spans.ticks / 10**6), np.abs(spans.ticks) > 2**53)


def comparison(ufunc: np.ufunc) -> Callable[..., Result]:
    def kernel(left: Times, right: Times, /) -> Result:
        return Numbers(ufunc(left.ticks, right.ticks)) if left.kind is right.kind else None

    return kernel


def add(left: Times, right: Times, /) -> Result:
    if right.kind is not dt.timedelta:
        left, right = right, left
    return _moved(np.add, left, right) if right.kind is dt.timedelta else None


def subtract(left: Times, right: Times, /) -> Result:
    if right.kind is dt.timedelta:
        return _moved(np.subtract, left, right)
    return Times((left.values - right.values).astype("m8[us]")) if left.kind is right.kind else None


def _moved(ufunc: np.ufunc, times: Times, spans: Times) -> Result:
    """A date is moved by a duration's whole days."""
    ticks = ufunc(times.ticks, spans.ticks // _DAY if times.kind is dt.date else spans.ticks)
    unsure = _outside(ticks, times.kind) | _outside(spans.ticks, dt.timedelta)
    return Partly(Times(ticks.view(times.values.dtype)), unsure)


def _outside(ticks: Array, kind: type) -> Array:
    least, greatest = _LIMITS[kind]
    return (ticks < least) | (ticks > greatest)
