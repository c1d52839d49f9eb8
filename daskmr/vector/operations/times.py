"""Dates, and times with no zone, from a table's columns."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from typing import Any

import numpy as np

from daskmr.data.columns import Array
from daskmr.vector.operations.dispatch import Result
from daskmr.vector.vectors import Numbers, Vector

#: For each attribute: its unit, the unit that it counts within, and the number that it starts from.
PARTS = {
    "year": ("Y", None, 1970),
    "month": ("M", "Y", 1),
    "day": ("D", "M", 1),
    "hour": ("h", "D", 0),
    "minute": ("m", "h", 0),
    "second": ("s", "m", 0),
}


class Times(Vector):
    """NumPy's `datetime64`, in Python's range. In days they are dates."""

    def __init__(self, values: Array) -> None:
        self.values, self.kind = values, dt.date if values.dtype == "M8[D]" else dt.datetime

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> Vector:
        return Times(self.values.take(rows))

    def tolist(self) -> list[Any]:
        return self.values.tolist()


def part(name: str) -> Callable[..., Result]:
    unit, within, first = PARTS[name]

    def kernel(times: Times, /) -> Result:
        if times.kind is dt.date and unit in "hms":
            return None
        whole = times.values.astype(f"M8[{unit}]")
        return Numbers((whole - whole.astype(f"M8[{within}]") if within else whole).view(np.int64) + first)

    return kernel


def date(times: Times, /) -> Result:
    return Times(times.values.astype("M8[D]")) if times.kind is dt.datetime else None


def weekday(times: Times, /) -> Result:
    return Numbers((times.values.astype("M8[D]").view(np.int64) + dt.date(1970, 1, 1).weekday()) % 7)
