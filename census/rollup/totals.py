"""The fold that adds areas up: sums, their margins, and what was missing from them."""

import math
from typing import NamedTuple

from ..variables.cells import Flag


class Total(NamedTuple):
    """One measure over any number of areas. `merge` takes them in any order, and `Total()` is its zero."""

    value: float = 0.0
    known: int = 0
    """The areas that had a number."""
    missing: int = 0
    reason: int = Flag.ABSENT
    """Why the missing ones had none."""
    at_least: bool = False
    at_most: bool = False
    fractional: bool = False
    squares: float = 0.0
    """The squared margins of the estimates that are not zero; NaN once one has no margin."""
    zero_margin: float = 0.0
    """The largest margin among the estimates that are zero."""
    rows: int = 0
    """The input rows behind it, for the counters."""

    @classmethod
    def of(cls, value: float, margin: float = math.nan, flag: int = Flag.EXACT, rows: int = 0) -> "Total":
        """The total of one area."""
        if flag > Flag.AT_MOST:
            return cls(0.0, 0, 1, flag)
        is_zero = value == 0 and not math.isnan(margin)
        squares, zero_margin = (0.0, margin) if is_zero else (margin * margin, 0.0)
        bounds = flag == Flag.AT_LEAST, flag == Flag.AT_MOST
        return cls(value, 1, 0, Flag.ABSENT, *bounds, value % 1 != 0, squares, zero_margin, rows)

    def merge(self, other: "Total") -> "Total":
        return Total(
            self.value + other.value,
            self.known + other.known,
            self.missing + other.missing,
            min(self.reason, other.reason),
            self.at_least or other.at_least,
            self.at_most or other.at_most,
            self.fractional or other.fractional,
            self.squares + other.squares,
            max(self.zero_margin, other.zero_margin),
            self.rows + other.rows,
        )

    @property
    def margin(self) -> float:
        """The root of the sum of squares, in which of all the zero estimates only the largest margin counts.

        >>> Total.of(10, 3).merge(Total.of(0, 4)).merge(Total.of(0, 2)).margin
        5.0
        """
        return math.sqrt(self.squares + self.zero_margin**2)

    @property
    def flag(self) -> Flag:
        """A sum that lacks some of its parts is only a lower bound."""
        at_least = self.at_least or self.missing > 0
        if not self.known:
            return Flag(self.reason)
        if at_least and self.at_most:
            return Flag.OPEN_ENDED
        return Flag.AT_LEAST if at_least else Flag.AT_MOST if self.at_most else Flag.EXACT


class AreaTally(NamedTuple):
    """What is known of one area: for each measure, its published row and the sum of its parts."""

    key: int | bytes
    published: tuple[Total, ...]
    parts: tuple[Total, ...]
    name: bytes = b""
    name_is_own: bool = False

    def merge(self, other: "AreaTally") -> "AreaTally":
        named = max(self, other, key=lambda tally: (tally.name_is_own, tally.name))
        return AreaTally(
            self.key,
            tuple(map(Total.merge, self.published, other.published)),
            tuple(map(Total.merge, self.parts, other.parts)),
            named.name,
            named.name_is_own,
        )
