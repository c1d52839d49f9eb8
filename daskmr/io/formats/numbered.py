"""Rows that know where each of them was read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

from daskmr.base.errors import Place
from daskmr.columns.batches import Places, Rows

#: For each file in a batch: the lines of the batch that come before it, and where it starts.
Origins = Sequence[tuple[int, Place]]


def place_of_line(origins: Origins, line: int) -> Place:
    before, place = origins[bisect_right(origins, line, key=itemgetter(0)) - 1]
    return replace(place, number=place.number + line - before)


@dataclass(frozen=True)
class PlacesInFiles(Places):
    """The places of a batch that may hold several small files. Its lines are numbered through them all."""

    origins: Origins

    def __getitem__(self, index: int) -> Place:
        return place_of_line(self.origins, int(self.lines[index]))

    def of(self, lines: Sequence[int]) -> Places:
        return replace(self, lines=lines)


@dataclass
class NumberedRows(Rows):
    """Rows that need not be one to a line, nor of one file."""

    origins: Origins = field(kw_only=True)
    #: For each row, the lines before it, or in Parquet the rows.
    lines: Sequence[int] = field(kw_only=True)

    def place(self, index: int) -> Place:
        return self.places[index]

    @property
    def places(self) -> Places:
        return PlacesInFiles(self.origins[0][1], self.lines, self.origins)
