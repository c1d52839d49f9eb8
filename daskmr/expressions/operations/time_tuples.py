"""`time.struct_time`."""

from __future__ import annotations

import datetime as dt
import time
from collections.abc import Callable, Hashable

import numpy as np

from daskmr.columns import zoned
from daskmr.columns.buffers import Array
from daskmr.columns.shared import LateObjects
from daskmr.columns.vector import Numbers, Times, UnfitBatchError
from daskmr.columns.vectors import Fields
from daskmr.expressions.operations import times, zones
from daskmr.expressions.operations.dispatch import Partly, Result

FIELDS = ("tm_year", "tm_mon", "tm_mday", "tm_hour", "tm_min", "tm_sec", "tm_wday", "tm_yday")


class TimeTuples(LateObjects):
    """All have the same `rest`: isdst, zone and offset."""

    kind = time.struct_time

    def __init__(self, ticks: Array, rest: tuple[int, str | None, int | None]) -> None:
        self.ticks, self.rest = ticks, rest

    def __len__(self) -> int:
        return len(self.ticks)

    def made(self) -> list[time.struct_time]:
        rows = zip(*(self.field(at).tolist() for at in range(len(FIELDS))), strict=True) if len(self) else ()
        return [time.struct_time(row + self.rest) for row in rows]

    def take(self, rows: Array) -> TimeTuples:
        return TimeTuples(self.ticks.take(rows), self.rest)

    def layout(self) -> Hashable:
        return TimeTuples, self.rest

    def field(self, position: int) -> Array:
        moments = zoned.moments(self.ticks)
        if FIELDS[position] == "tm_wday":
            return times.weekdays(moments)
        if FIELDS[position] == "tm_yday":
            return (moments.values.astype("M8[D]") - moments.values.astype("M8[Y]")).view(np.int64) + 1
        return times.field_of(moments, times.PARTS[position])


def item(tuples: TimeTuples, position: int, /) -> Result:
    return Numbers(tuples.field(position)) if 0 <= position < len(FIELDS) else None


def sliced(tuples: TimeTuples, start: int | None, stop: int, step: None, /) -> Result:
    if not 0 <= (start or 0) < stop <= len(FIELDS):
        return None
    return Fields(tuple, [Numbers(tuples.field(at)) for at in range(start or 0, stop)])


def attribute(name: str) -> Callable[..., Result]:
    def kernel(tuples: TimeTuples, /) -> Result:
        return item(tuples, FIELDS.index(name))

    return kernel


def of_a_given_time(function: Callable[[float], time.struct_time]) -> Callable[..., time.struct_time]:
    """`gmtime` or `localtime`, which read the clock if they are given None."""

    def call(seconds: float | None, /) -> time.struct_time:
        if seconds is None:
            raise UnfitBatchError
        return function(seconds)

    return call


def gmtime(seconds: Numbers, /) -> Result:
    ticks, far = zones.ticks_of(seconds, whole=True)
    return Partly(TimeTuples(ticks, (0, time.gmtime(0).tm_zone, 0)), far)


def localtime(seconds: Numbers, /) -> Result:
    ticks, far = zones.ticks_of(seconds, whole=True)
    return zones.by_offset(ticks, None, lambda some, offset, rest: TimeTuples(some + offset, rest), far)


def of_moments(summer_time: int) -> Callable[..., Result]:
    """`timetuple` and `utctimetuple`, for times with no zone."""

    def kernel(moments: Times, /) -> Result:
        if moments.kind is dt.timedelta or (moments.kind is dt.date and not summer_time):
            return None
        return TimeTuples(
            moments.values.astype("M8[s]").view(np.int64) * zones.SECOND, (summer_time, None, None)
        )

    return kernel


def timegm(tuples: TimeTuples, /) -> Result:
    return Numbers(tuples.ticks // zones.SECOND)


def mktime(tuples: TimeTuples, /) -> Result:
    is_unknown = tuples.rest[0] == -1  # whether it is summer time
    return zones.timestamp(zoned.moments(tuples.ticks)) if is_unknown else None
