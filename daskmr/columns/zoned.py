"""Moments in a zone whose offset never changes, such as UTC or +02:00."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from itertools import repeat
from operator import add
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.vector import Flat, Times

_MICROSECOND = dt.timedelta(microseconds=1)


def fixed_offset(zone: object) -> int | None:
    """In microseconds. None for anything but a zone of Python's own with one offset."""
    offset = (
        zone.utcoffset(None)
        if isinstance(zone, dt.tzinfo) and type(zone) in (dt.timezone, ZoneInfo)
        else None
    )
    return None if offset is None else offset // _MICROSECOND


class ZonedTimes(Flat):
    """`values` are what the zone's clocks show. It is no `Times`, whose values compare as they are."""

    kind = dt.datetime

    def __init__(self, values: Array, zone: dt.tzinfo) -> None:
        self.values, self.zone = values, zone

    def like(self, values: Array) -> Self:
        return type(self)(values, self.zone)

    @property
    def ticks(self) -> Array:
        return self.values.view(np.int64)

    @property
    def utc_ticks(self) -> Array:
        return self.ticks - (fixed_offset(self.zone) or 0)

    def tolist(self) -> list[Any]:
        epoch = dt.datetime(1970, 1, 1, tzinfo=self.zone)
        return list(map(add, repeat(epoch), self.values.view("m8[us]").tolist()))

    def layout(self) -> Hashable:
        return ZonedTimes, repr(self.zone)  # zones with other names are equal


def moments(ticks: Array, zone: dt.tzinfo | None = None) -> Times | ZonedTimes:
    """From microseconds since 1970, by the zone's own clocks."""
    return Times(ticks.view("M8[us]")) if zone is None else ZonedTimes(ticks.view("M8[us]"), zone)
