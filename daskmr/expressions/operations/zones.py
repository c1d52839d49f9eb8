"""Timestamps and zones. Python says what a zone's offset is on each day, and does the days near a change."""

from __future__ import annotations

import calendar
import datetime as dt
import time
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.numbering import Numbering
from daskmr.columns.vector import Numbers, Times, Vector
from daskmr.columns.vectors import Constant, merge
from daskmr.columns.zoned import ZonedTimes, fixed_offset, is_known_zone, moments
from daskmr.expressions.operations.dispatch import Partly, Result

SECOND, DAY = 10**6, 86_400 * 10**6
#: Days from 1970 that are far from Python's first and last years in any zone.
_MOST_DAYS = 400_000


def by_offset(
    ticks: Array, zone: dt.tzinfo | None, make: Callable[..., Vector], far: Array | None = None
) -> Partly:
    """`make(ticks, offset, *more)` for the rows of each offset of a zone, or with None of the local one.

    It is unsure within days of a change, so it does not matter which clock the ticks are of.
    """
    days = np.clip(ticks // DAY, -_MOST_DAYS, _MOST_DAYS)
    codes, firsts = Numbering().number(Numbers(days))
    near = np.empty(len(firsts), np.int64)
    near[codes.take(firsts)] = days.take(firsts)
    asked, places = np.unique(near[:, None] + np.arange(-2, 4), return_inverse=True)
    rules: dict[tuple[Hashable, ...], int] = {}
    known = [rules.setdefault(_rule_at(second, zone), len(rules)) for second in (asked * 86_400).tolist()]
    around = np.array(known).take(places).reshape(len(near), -1)
    chosen, unsure = around[:, 0].take(codes), (around.min(axis=1) < around.max(axis=1)).take(codes)
    groups = [(np.flatnonzero(chosen == number), rule) for rule, number in rules.items()]
    made = merge(len(ticks), [(rows, make(ticks.take(rows), *rule)) for rows, rule in groups if len(rows)])
    return Partly(made, unsure | (days != ticks // DAY) | (False if far is None else far))


def _rule_at(second: int, zone: dt.tzinfo | None) -> tuple[Hashable, ...]:
    """The offset in microseconds, and the name or the rest of a time tuple."""
    if zone is None:
        local = time.localtime(second)
        return (calendar.timegm(local) - second) * SECOND, (local.tm_isdst, local.tm_zone, local.tm_gmtoff)
    moment = dt.datetime.fromtimestamp(second, zone)
    return (moment.utcoffset() or dt.timedelta()) // dt.timedelta(microseconds=1), moment.tzname()


def in_zone(ticks: Array, zone: Any, unsure: Array, *, from_utc: bool = False) -> Partly | None:
    """Moments with a zone or with None, from the ticks of its own clocks or of UTC's."""
    if zone is None and from_utc:
        return by_offset(ticks, None, lambda some, offset, _: moments(some + offset), unsure)
    if zone is None:
        return Partly(moments(ticks), unsure)
    if (fixed := fixed_offset(zone)) is not None:
        far = from_utc & (np.abs(ticks) > _MOST_DAYS * DAY)
        return Partly(moments(ticks + fixed * from_utc, zone), unsure | far)

    def make(some: Array, offset: int, name: str) -> Vector:
        return ZonedTimes((some + offset * from_utc).view("M8[us]"), zone, offset, name)

    return by_offset(ticks, zone, make, unsure) if is_known_zone(zone) else None


def ticks_of(seconds: Numbers, *, whole: bool = False) -> tuple[Array, Array]:
    """Microseconds, and a mask of the rows that are far off."""
    far = np.abs(seconds.values, dtype=np.float64) > _MOST_DAYS * 86_400
    values = np.where(far, 0, seconds.values)
    if seconds.kind is not float or whole:
        return (np.floor(values) if seconds.kind is float else values).astype(np.int64) * SECOND, far
    fraction, integer = np.modf(values)
    return integer.astype(np.int64) * SECOND + np.rint(fraction * SECOND).astype(np.int64), far


def in_seconds(ticks: Array) -> Partly:
    return Partly(Numbers(ticks / SECOND), np.abs(ticks) > 2**53)


def from_timestamp(seconds: Numbers, /, tz: Constant | None = None) -> Result:
    ticks, far = ticks_of(seconds)
    return in_zone(ticks, tz and tz.value, far, from_utc=True)


def from_utc_timestamp(seconds: Numbers, /) -> Result:
    ticks, far = ticks_of(seconds)
    return Partly(moments(ticks), far)


def date_from_timestamp(seconds: Numbers, /) -> Result:
    ticks, far = ticks_of(seconds, whole=True)
    return by_offset(ticks, None, lambda some, offset, _: Times(((some + offset) // DAY).view("M8[D]")), far)


def as_timezone(times: ZonedTimes, /, tz: Constant) -> Result:
    if tz.value is None:
        return None
    return in_zone(times.utc_ticks, tz.value, np.zeros(len(times), np.bool_), from_utc=True)


def timestamp(times: Times | ZonedTimes, /) -> Result:
    if isinstance(times, ZonedTimes):
        return in_seconds(times.utc_ticks)

    def seconds(ticks: Array, offset: int, _: object) -> Vector:
        whole, rest = np.divmod(ticks - offset, SECOND)
        return Numbers(whole + rest / SECOND)

    return by_offset(times.ticks, None, seconds) if times.kind is dt.datetime else None
