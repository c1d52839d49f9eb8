"""Dates, durations and moments: their fields, arithmetic, and making them of numbers."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.vector import Numbers, Times
from daskmr.columns.vectors import Constant
from daskmr.columns.zoned import ZonedTimes
from daskmr.expressions.operations.dispatch import Partly, PureFunction, Result
from daskmr.expressions.operations.zones import DAY, SECOND, in_seconds, in_zone

AnyTimes: TypeAlias = Times | ZonedTimes

#: For each field of a date: its unit, the unit that it counts within, and the number that it starts from.
_OF_DATE = {"year": ("Y", None, 1970), "month": ("M", "Y", 1), "day": ("D", "M", 1)}
#: For each field of a time of day: its microseconds, and how many values it has.
_OF_CLOCK = {
    "hour": (3600 * SECOND, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
}
PARTS = (*_OF_DATE, *_OF_CLOCK)
#: The arguments of `timedelta`, in microseconds.
_UNITS = {
    "days": DAY, "seconds": SECOND, "microseconds": 1, "milliseconds": 1000, "minutes": 60 * SECOND,
    "hours": 3600 * SECOND, "weeks": 7 * DAY,
}  # fmt: skip
#: The least and the greatest ticks of each kind. Durations stop short of where a sum could overflow.
_LIMITS = {
    dt.date: np.array([dt.date.min, dt.date.max], "M8[D]").view(np.int64),
    dt.datetime: np.array([dt.datetime.min, dt.datetime.max], "M8[us]").view(np.int64),
    dt.timedelta: np.array([-(2**61), 2**61]),
}
_EPOCH = dt.date(1970, 1, 1)


def days_of(times: AnyTimes) -> Array:
    return times.ticks if times.kind is dt.date else times.ticks // DAY


def field_of(times: AnyTimes, name: str) -> Array:
    if name in _OF_CLOCK:
        size, count = _OF_CLOCK[name]
        whole = times.ticks // size if times.kind is dt.datetime else np.zeros(len(times), np.int64)
        return whole - whole // count * count  # several times as fast as `%`
    unit, within, first = _OF_DATE[name]

    def of(days: Array) -> Array:
        whole = days.view("M8[D]").astype(f"M8[{unit}]")
        return (whole - whole.astype(f"M8[{within}]") if within else whole).view(np.int64) + first

    days = days_of(times)
    earliest, latest = days.min(), days.max()
    return (
        of(days)
        if latest - earliest > len(days)
        else of(np.arange(earliest, latest + 1)).take(days - earliest)
    )


def part(name: str) -> Callable[..., Result]:
    def kernel(times: AnyTimes, /) -> Result:
        has_it = times.kind is dt.datetime or (times.kind is dt.date and name in _OF_DATE)
        return Numbers(field_of(times, name)) if has_it else None

    return kernel


def date(times: AnyTimes, /) -> Result:
    return Times(days_of(times).view("M8[D]")) if times.kind is dt.datetime else None


def weekdays(times: AnyTimes) -> Array:
    return (days_of(times) + _EPOCH.weekday()) % 7


def weekday(monday: int) -> Callable[..., Result]:
    def kernel(times: AnyTimes, /) -> Result:
        return None if times.kind is dt.timedelta else Numbers(weekdays(times) + monday)

    return kernel


def ordinal(times: AnyTimes, /) -> Result:
    return None if times.kind is dt.timedelta else Numbers(days_of(times) + _EPOCH.toordinal())


def iso_calendar(times: AnyTimes, /) -> Result:
    """It is worked out once for each day."""
    days = date(times)
    return PureFunction("isocalendar", dt.date.isocalendar)(days) if isinstance(days, Times) else None


def days(spans: Times, /) -> Result:
    return Numbers(spans.ticks // DAY) if spans.kind is dt.timedelta else None


def seconds(spans: Times, /) -> Result:
    return Numbers(spans.ticks % DAY // SECOND) if spans.kind is dt.timedelta else None


def total_seconds(spans: Times, /) -> Result:
    return in_seconds(spans.ticks) if spans.kind is dt.timedelta else None


def _comparable(left: AnyTimes, right: AnyTimes) -> tuple[Array, Array] | None:
    if isinstance(left, ZonedTimes) and isinstance(right, ZonedTimes):
        return (left.ticks, right.ticks) if left.zone is right.zone else (left.utc_ticks, right.utc_ticks)
    return (left.ticks, right.ticks) if type(left) is type(right) and left.kind is right.kind else None


def comparison(ufunc: np.ufunc) -> Callable[..., Result]:
    def kernel(left: AnyTimes, right: AnyTimes, /) -> Result:
        ticks = _comparable(left, right)
        return ticks and Numbers(ufunc(*ticks))

    return kernel


def add(left: AnyTimes, right: AnyTimes, /) -> Result:
    if right.kind is not dt.timedelta:
        left, right = right, left
    return _moved(np.add, left, right) if right.kind is dt.timedelta else None


def subtract(left: AnyTimes, right: AnyTimes, /) -> Result:
    if right.kind is dt.timedelta:
        return _moved(np.subtract, left, right)
    ticks = _comparable(left, right)
    return ticks and Times((np.subtract(*ticks) * (DAY if left.kind is dt.date else 1)).view("m8[us]"))


def _moved(ufunc: np.ufunc, times: AnyTimes, spans: AnyTimes) -> Result:
    """A date is moved by a duration's whole days."""
    ticks = ufunc(times.ticks, spans.ticks // DAY if times.kind is dt.date else spans.ticks)
    unsure = _outside(ticks, times.kind) | _outside(spans.ticks, dt.timedelta)
    if isinstance(times, ZonedTimes):
        return in_zone(ticks, times.zone, unsure)
    return Partly(times.like(ticks.view(times.values.dtype)), unsure)


def _outside(ticks: Array, kind: type) -> Array:
    least, greatest = _LIMITS[kind]
    return (ticks < least) | (ticks > greatest)


def ratio(left: Times, right: Times, /) -> Result:
    if not left.kind is right.kind is dt.timedelta:
        return None
    unsure = (right.ticks == 0) | (np.maximum(np.abs(left.ticks), np.abs(right.ticks)) > 2**53)
    return Partly(Numbers(left.ticks / np.where(unsure, 1, right.ticks)), unsure)


def whole_ratio(left: Times, right: Times, /) -> Result:
    if not left.kind is right.kind is dt.timedelta:
        return None
    return Partly(Numbers(left.ticks // np.where(right.ticks == 0, 1, right.ticks)), right.ticks == 0)


def unary(ufunc: np.ufunc) -> Callable[..., Result]:
    def kernel(spans: Times, /) -> Result:
        return Times(ufunc(spans.values)) if spans.kind is dt.timedelta else None

    return kernel


@cache
def _month_starts() -> Array:
    """The first day of each month from the year 1 on, and the day after the last."""
    return np.arange("0001-01", "10000-02", dtype="M8[M]").astype("M8[D]").view(np.int64)


def from_fields(year: Array, month: Array, day: Array, *clock: Array) -> tuple[Array, Array]:
    """Microseconds since 1970, and a mask of the rows that are no time."""
    months = 12 * year + month - 13
    days = _month_starts().take(months, mode="clip") + day - 1
    invalid = (year < 1) | (year > dt.MAXYEAR) | (month < 1) | (month > 12) | (day < 1) | (day > 31)
    invalid |= days >= _month_starts().take(months + 1, mode="clip")
    ticks = days * DAY
    for values, (size, count) in zip(clock, _OF_CLOCK.values(), strict=False):
        ticks += values * size
        invalid |= values.view(np.uint64) >= count
    return ticks, invalid


def _made(kind: type, fields: list[Any], zone: Any) -> Result:
    if not all(isinstance(one, Numbers) and one.kind is int for one in fields):
        return None
    ticks, invalid = from_fields(*(one.values for one in fields))
    if kind is dt.date:
        return Partly(Times((ticks // DAY).view("M8[D]")), invalid)
    return in_zone(ticks, zone, invalid)


def new_date(year: Numbers, month: Numbers, day: Numbers) -> Result:
    return _made(dt.date, [year, month, day], None)


def new_moment(
    year: Numbers, month: Numbers, day: Numbers, hour: Numbers | None = None, minute: Numbers | None = None,
    second: Numbers | None = None, microsecond: Numbers | None = None, tzinfo: Constant | None = None,
) -> Result:  # fmt: skip
    zeros = Numbers(np.zeros(len(year), np.int64))
    clock = [zeros if one is None else one for one in (hour, minute, second, microsecond)]
    return _made(dt.datetime, [year, month, day, *clock], tzinfo and tzinfo.value)


def replace(times: AnyTimes, /, *, tzinfo: Constant | None = None, **changed: Numbers) -> Result:
    names = PARTS if times.kind is dt.datetime else _OF_DATE
    if times.kind is dt.timedelta or changed.keys() - names or (tzinfo and times.kind is dt.date):
        return None
    fields = [changed.get(name) or Numbers(field_of(times, name)) for name in names]
    return _made(times.kind, fields, tzinfo.value if tzinfo else getattr(times, "zone", None))


def new_duration(*given: Numbers, **named: Numbers) -> Result:
    """Python adds up the fractions of microseconds, and then rounds."""
    amounts = dict(zip(_UNITS, given, strict=False)) | named
    if len(amounts) < len(given) + len(named) or amounts.keys() - _UNITS.keys():
        return None
    ticks: Any = 0
    rest: Any = np.zeros(len(next(iter(amounts.values()))))
    for name, amount in amounts.items():
        if np.abs(amount.values, dtype=np.float64).max() * _UNITS[name] >= 2**58:
            return None
        if amount.kind is float:
            fraction, whole = np.modf(amount.values)
            left, more = np.modf(fraction * _UNITS[name])
            ticks, rest = ticks + whole.astype(np.int64) * _UNITS[name] + more.astype(np.int64), rest + left
        else:
            ticks = ticks + amount.values.astype(np.int64) * _UNITS[name]
    nearest = np.rint(rest)
    return Partly(Times((ticks + nearest.astype(np.int64)).view("m8[us]")), np.abs(rest - nearest) > 0.499)
