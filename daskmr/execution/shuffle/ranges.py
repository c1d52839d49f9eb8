"""Cutting the order of a shuffle into a range for each reducer.

Rows are in the order of their keys, then of the step's inputs, which are called sides, then of the input
itself. A cut is given in those terms alone, so it holds however the maps spilled, and if they run again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from daskmr.execution.shuffle.runs import number_width


class Boundary(NamedTuple):
    """Where one reducer's range ends and the next begins: before a key, or among its rows."""

    key: bytes
    #: For each side, how many of the key's rows come before the next range's start.
    starts: tuple[int, int] = (0, 0)
    #: And before the previous range's end. In a join, both ranges may need some of the same rows.
    ends: tuple[int, int] = (0, 0)

    @property
    def splits_key(self) -> bool:
        return any(self.starts)


def numbered_boundaries(reducers: int) -> list[Boundary]:
    """Those of a shuffle whose keys begin with their reducer's number."""
    return [Boundary(number.to_bytes(number_width(reducers))) for number in range(1, reducers)]


def sampled_cuts(
    samples: Iterable[tuple[bytes, int]], reducers: int, can_spread: Callable[[bytes], bool]
) -> list[tuple[bytes, float]]:
    """Cuts that give ranges of about equal weight. Each is a key, and how far through its rows to cut."""
    ordered = sorted(samples)
    cuts: list[tuple[bytes, float]] = []
    # Sharing out what is left, and not the total, keeps one huge key from using up all the reducers.
    left: float = sum(weight for _, weight in ordered)
    filled = 0.0
    for key, alike in groupby(ordered, itemgetter(0)):
        weights = [weight for _, weight in alike]
        if filled and filled * (reducers - len(cuts)) >= left and len(cuts) + 1 < reducers:
            cuts.append((key, 0.0))
            left, filled = left - filled, 0.0
        weight, share = sum(weights), left / (reducers - len(cuts))
        filled += weight
        if len(weights) > 1 and weight > share / 2 and can_spread(key):
            while filled > share and len(cuts) + 1 < reducers:
                left, filled = left - share, filled - share
                cuts.append((key, 1 - filled / weight))
    return cuts


def boundaries_in(key: bytes, fractions: Sequence[float], rows: tuple[int, int]) -> list[Boundary]:
    """Boundaries at about these fractions of a key's output, given how many rows each side has of it.

    The output is every row of side 0 for the first row of side 1, then for its second, and so on. So a
    range is some rows of side 1 with all of side 0, or else one row of side 1 with some of side 0.
    A step with one input has only side 0.
    """
    inner, outer = rows
    inside = [fraction for fraction in fractions if fraction > 0]
    places = {(0, 0)} if len(inside) < len(fractions) else set()
    places.update(_places(inside, inner, outer))
    return [
        Boundary(key, (column, row), (column, min(row + 1, outer)) if column else (inner * bool(row), row))
        for row, column in sorted(places)
    ]


def _places(fractions: Sequence[float], inner: int, outer: int) -> Iterator[tuple[int, int]]:
    """For each cut, the row of side 1 and the row of side 0 at which it falls."""
    pieces = len(fractions) + 1
    if not fractions:
        return
    if not outer or (outer == 1 and inner):
        yield from ((0, min(int(fraction * inner), max(inner - 1, 0))) for fraction in fractions)
    elif outer >= pieces or not inner:
        yield from ((min(int(fraction * outer), outer - 1), 0) for fraction in fractions)
    else:
        each = pieces // outer
        yield from ((piece // each, piece % each * inner // each) for piece in range(1, each * outer))
