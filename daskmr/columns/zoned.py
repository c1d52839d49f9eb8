"""Moments with a zone, such as UTC or +02:00."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from itertools import repeat
from operator import add
from typing import Any, Self, TypeGuard
from zoneinfo import ZoneInfo

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.vector import Flat, Times

_MICROSECOND = dt.timedelta(microseconds=1)


def is_known_zone(zone: object) -> TypeGuard[dt.tzinfo]:
    """Whether it is of Python's own, and runs no code of the user's."""
    return type(zone) in (dt.timezone, ZoneInfo)


def fixed_offset(zone: object) -> int | None:
    """In microseconds. None for anything but a known zone with one offset."""
    offset = zone.utcoffset(None) if is_known_zone(zone) else None
    return None if offset is None else offset // _MICROSECOND


class ZonedTimes(Flat):
    """`values` are what the zone's clocks show. It is no `Times`, whose values compare as they are.

    All have one offset, in microseconds, and one name for it. None is near a change of the clocks.
    """

    kind = dt.datetime

    def __init__(self, values: Array, zone: dt.tzinfo, offset: int, name: str | None = None) -> None:
        self.values, self.zone, self.offset, self.name = values, zone, offset, name

    def like(self, values: Array) -> Self:
        return type(self)(values, self.zone, self.offset, self.name)

    @property
    def ticks(self) -> Array:
        return self.values.view(np.int64)

    @property
    def utc_ticks(self) -> Array:
        return self.ticks - self.offset

    def tolist(self) -> list[Any]:
        epoch = dt.datetime(1970, 1, 1, tzinfo=self.zone)
        return list(map(add, repeat(epoch), self.values.view("m8[us]").tolist()))

    def layout(self) -> Hashable:
        return ZonedTimes, repr(self.zone), self.offset, self.name  # zones with other names are equal


def moments(ticks: Array, zone: dt.tzinfo | None = None) -> Times | ZonedTimes:
    """From microseconds since 1970, by the clocks of a zone whose offset is fixed."""
    values = ticks.view("M8[us]")
    return Times(values) if zone is None else ZonedTimes(values, zone, fixed_offset(zone) or 0)
