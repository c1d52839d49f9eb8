"""Cut each visitor's clicks into sessions, wherever more than half an hour passes between two.

The shuffle sorts a visitor's clicks by time, so the reducer streams them however many there are.

daskmr run examples/sessions.py examples/data/clicks.csv
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import daskmr as mr


@dataclass
class Sessions(mr.Job):
    gap: timedelta = timedelta(minutes=30)

    def read(self, inputs: Any, **options: Any) -> Any:
        return mr.read_csv(inputs, types={"time": datetime}, **options)

    def mapper(self, click: dict[str, Any]) -> Iterator[tuple[str, datetime]]:
        yield click["visitor"], click["time"]

    def sort_values(self, time: datetime) -> datetime:
        return time

    def reducer(self, visitor: str, times: Iterator[datetime]) -> Iterator[tuple[str, Any]]:
        start = end = next(times)
        clicks = 1
        for time in times:
            if time - end > self.gap:
                yield visitor, (start, end, clicks)
                start, clicks = time, 0
            end, clicks = time, clicks + 1
        yield visitor, (start, end, clicks)
