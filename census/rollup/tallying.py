"""From the distinct rows of a bucket to tallies, with the small areas added up in NumPy."""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import groupby
from operator import attrgetter

import numpy as np

from ..arrays import Array, run_starts
from ..geography.keys import depths_of, key_within
from ..geography.levels import COUNTY, NESTED, SUBDIVISION_AS_PART, Level
from ..variables.cells import Flag, has_number
from . import counting
from .chunks import Packed
from .counting import count_rows
from .distinct import Distinct, distinct
from .inputs import Query
from .totals import AreaTally, Total

Shortlist = Callable[[Distinct], Array]
"""Chooses the published rows that are to become tallies, and counts the others."""


def tally_bucket(
    query: Query, shortlist: Shortlist | None, bucket: str, chunks: Iterable[Packed]
) -> Iterator[AreaTally]:
    """The reducer. Counties and larger areas are left to a fold; smaller ones are complete here."""
    areas, level = distinct(query, chunks), query.level
    assert level is not None
    if level.depth is None:
        _count_missing(areas)
        tallies = _published(areas, np.arange(len(areas.keys)), level)
    else:
        depths = depths_of(areas.keys)
        for measure in range(len(query.measures)):
            if not query.is_summable(measure):
                _drop(areas, measure, depths != level.depth)
        _count_missing(areas)
        folded = level in NESTED[:3]
        unit = COUNTY if folded else level
        is_part = depths > NESTED.index(unit)
        published = shortlist(areas) if shortlist else ~is_part
        both = _published(areas, np.flatnonzero(published), unit), _summed(areas, is_part, depths, unit)
        tallies = merge(*both, key=attrgetter("key"))
        if not folded:
            tallies = (_merged(*same) for _, same in groupby(tallies, attrgetter("key")))
    yield from tallies


def _merged(tally: AreaTally, other: AreaTally | None = None) -> AreaTally:
    return tally if other is None else tally.merge(other)


def _drop(areas: Distinct, measure: int, rows: Array) -> None:
    count_rows(counting.OTHER_LEVEL, np.count_nonzero(areas.leads[measure] & rows))
    areas.flags[measure, rows], areas.leads[measure, rows] = Flag.ABSENT, False


def _count_missing(areas: Distinct) -> None:
    missing = areas.leads & ~has_number(areas.flags)
    for flag, rows in enumerate(np.bincount(areas.flags[missing])):
        if rows:
            count_rows(counting.no_value(flag), rows)


def _published(areas: Distinct, rows: Array, level: Level) -> Iterator[AreaTally]:
    keys = areas.keys[rows]
    margins = (
        np.full(areas.values[:, rows].shape, np.nan) if areas.margins is None else areas.margins[:, rows]
    )
    cells = areas.values[:, rows], margins, areas.flags[:, rows], areas.leads[:, rows].view(np.uint8)
    totals = [map(Total.of, *(line.tolist() for line in lines)) for lines in zip(*cells, strict=True)]
    nothing = (Total(),) * len(totals)
    for key, name, *own in zip(keys.tolist(), areas.names_of(keys, level), *totals, strict=True):
        yield AreaTally(key, tuple(own), nothing, *name)


def _summed(areas: Distinct, is_part: Array, depths: Array, unit: Level) -> Iterator[AreaTally]:
    if not is_part.any():
        return
    rows = slice(None) if is_part.all() else np.flatnonzero(is_part)
    keys, depths = areas.keys[rows], depths[rows]
    wholes = key_within(keys, unit)
    starts = run_starts(wholes)
    totals = [_totals(areas, measure, rows, keys, depths, starts) for measure in range(len(areas.values))]
    nothing = (Total(),) * len(totals)
    for key, name, *parts in zip(
        wholes[starts].tolist(), areas.names_of(wholes[starts], unit), *totals, strict=True
    ):
        yield AreaTally(key, nothing, tuple(parts), *name)


def _totals(
    areas: Distinct, measure: int, rows: Array | slice, keys: Array, depths: Array, starts: Array
) -> Iterator[Total]:
    """`Total.merge` over each run of rows, for all runs at once."""
    flags, leads = areas.flags[measure, rows], areas.leads[measure, rows]
    known = has_number(flags)
    counted = _counted(keys, depths, known)
    count_rows(counting.COVERED, np.count_nonzero(leads & known & ~counted))
    missing, known = counted & ~known, counted & known
    values = np.where(known, areas.values[measure, rows], 0)

    def count(cells: Array) -> Array:
        return np.add.reduceat(cells.view(np.uint8), starts, dtype=np.int32)

    def any_of(cells: Array) -> Array:
        return np.logical_or.reduceat(cells & known, starts)

    squares, zero_margins = np.where(any_of(known), np.nan, 0), np.zeros(len(starts))
    if areas.margins is not None:
        margins = np.where(known, areas.margins[measure, rows], 0)
        is_zero = (values == 0) & ~np.isnan(margins)
        squares = np.add.reduceat(np.where(is_zero, 0, margins**2), starts)
        zero_margins = np.maximum.reduceat(np.where(is_zero, margins, 0), starts)
    columns = (
        np.add.reduceat(values, starts),
        count(known),
        count(missing),
        np.minimum.reduceat(np.where(missing, flags, np.uint8(Flag.ABSENT)), starts),
        any_of(flags == Flag.AT_LEAST),
        any_of(flags == Flag.AT_MOST),
        any_of(values != np.floor(values)),
        squares,
        zero_margins,
        count(leads & known),
    )
    return map(Total, *(column.tolist() for column in columns))


def _counted(keys: Array, depths: Array, known: Array) -> Array:
    """The rows that cover the ground once: a published number stands for all that lies inside its area."""
    counted = np.ones(len(keys), bool)
    is_subdivision = depths == SUBDIVISION_AS_PART.depth
    if is_subdivision.any():
        # A county is added up from its subdivisions only if none of its tracts or blocks has a number.
        counties = key_within(keys, COUNTY)
        by_tract = np.isin(counties, counties[known & ~is_subdivision])
        counted = np.where(is_subdivision, ~by_tract, by_tract | ~np.isin(counties, counties[is_subdivision]))
    for depth in range(depths.min(), min(depths.max(), len(NESTED) - 1)):
        outer, inner = depths == depth, (depths > depth) & ~is_subdivision
        within = key_within(keys, NESTED[depth])
        counted &= ~(inner & np.isin(within, keys[outer & known]))
        # A row without a number gives way to those inside it that have one.
        counted &= ~(outer & ~known & np.isin(keys, within[inner & known]))
    return counted
