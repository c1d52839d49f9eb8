"""Areas that are lists of other areas: the user's own regions, metro areas, and counties that changed."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

import daskmr as mr
from daskmr import columnar

from ..geography.counties import CHANGES, CountyChange, is_before
from ..geography.keys import AreaRows, Array, area_of, keys_of
from ..geography.levels import BY_NAME, COUNTY, OWN_REGION, Level
from ..geography.names import tidy
from ..layouts.codes import Geography
from ..layouts.headers import ROWS_ABOVE_HEADER, compact, find_geography, is_geography
from ..layouts.recognise import rows_of
from . import counting
from .areas import AreaColumns
from .counting import count_rows
from .totals import AreaTotals

# The columns of the Bureau's delineation files that give a region's code and name.
_DELINEATED = {
    BY_NAME["metro"]: ("cbsacode", "cbsatitle"),
    BY_NAME["combined_metro"]: ("csacode", "csatitle"),
}
_REGION_COLUMN = re.compile(r"region(name)?")


@dataclass(frozen=True)
class Regions:
    level: Level
    member_level: Level
    keys: Array
    names: Sequence[str]
    members: Array
    """The key of each member. One that is in several regions is here once for each."""
    region_of: Array
    """Each member's region, as a place in `keys`."""

    def members_among(self, areas: AreaColumns) -> AreaColumns:
        is_member = np.isin(areas.totals.keys, self.members)
        count_rows(counting.NO_REGION, areas.totals.rows[:, ~is_member].sum())
        return areas.take(np.flatnonzero(is_member))

    def add_up(self, areas: AreaColumns) -> AreaColumns:
        """Every region. One that lacks a member is a bound, and one that lacks them all has no value."""
        regions = self.in_counties_of(areas.codes().to_pylist(), areas.query.year)
        totals = _group_sums(regions.members_among(areas), self.keys, regions.members, regions.region_of)
        names = columnar.from_text(self.names)
        return AreaColumns(areas.query, self.level, totals, names, np.ones(len(totals), bool))

    def in_counties_of(self, counties: Iterable[str], year: int | None) -> "Regions":
        """The same regions in the counties of a table, which may be of another year than their list."""
        if self.member_level != COUNTY:
            return self
        present, members, region_of = set(counties), self.members, self.region_of
        for change in CHANGES:
            if not change.same_ground or (is_old := is_before(change, present, year)) is None:
                continue
            listed, held = map(county_keys, (change.after, change.before) if is_old else change[1:3])
            is_listed = np.isin(members, listed)
            if np.isin(members[~is_listed], held).any():
                continue
            regions = np.flatnonzero(np.bincount(region_of[is_listed]) == len(listed))
            kept = ~(is_listed & np.isin(region_of, regions))
            members = np.concatenate([members[kept], np.tile(held, len(regions))])
            region_of = np.concatenate([region_of[kept], np.repeat(regions, len(held))])
        return replace(self, members=members, region_of=region_of)


def county_keys(codes: Sequence[str]) -> Array:
    return keys_of(AreaRows(COUNTY, np.arange(len(codes)), np.array(codes, "S")))


def merges_between(first: int | None, second: int | None) -> list[CountyChange]:
    """The mergers and splits of counties that may lie between two years."""
    merges = [change for change in CHANGES if change.same_ground and len(change.before) != len(change.after)]
    if not first or not second:
        return [change for change in merges if change.year > 2010]
    return [change for change in merges if min(first, second) < change.year <= max(first, second)]


def on_common_ground(changes: Iterable[CountyChange], counties: AreaColumns) -> AreaColumns:
    """The counties, with those that merged or split added up to the one that they were or became."""
    present = set(counties.codes().to_pylist())
    for change in changes:
        codes = change.before if is_before(change, present, counties.query.year) else change.after
        key, members = county_keys(min(change.before, change.after, key=len)), county_keys(codes)
        is_member = np.isin(counties.totals.keys, members)
        if len(codes) > 1 and is_member.any():
            parts, others = (counties.take(np.flatnonzero(rows)) for rows in (is_member, ~is_member))
            totals = _group_sums(parts, key, members, np.zeros(len(members), int))
            whole = replace(
                parts, totals=totals, given_names=pa.nulls(1, pa.binary()), name_is_own=np.zeros(1, bool)
            )
            counties = AreaColumns.concat([others, whole])
            counties = counties.take(np.argsort(counties.totals.keys))
    return counties


def _group_sums(areas: AreaColumns, keys: Array, members: Array, group_of: Array) -> AreaTotals:
    order = np.argsort(group_of, kind="stable")
    every_member, firsts, places = np.unique(members[order], return_index=True, return_inverse=True)
    parts = areas.totals.among(every_member)[places]
    parts.rows[:, np.setdiff1d(np.arange(len(parts)), firsts)] = 0  # A row is counted once.
    return parts.add_up(
        areas.query.kinds, keys, columnar.run_starts(group_of[order]), np.ones(len(keys), bool)
    )


def read_regions(
    path: str | os.PathLike[str],
    wanted: Level,
    states: Sequence[str],
    storage_options: Mapping[str, Any] | None,
) -> Regions:
    """The regions of a file with a row for each member. With `states`, those that reach into one of them."""
    rows = [[tidy(cell.encode(errors="replace")) for cell in row] for row in rows_of(path, storage_options)]
    level, code, title, geography, first = _find_columns(os.fspath(path), rows, wanted)
    width = max(code, title, *geography.code_columns) + 1
    # Footnotes have nothing but their first cell, and an area with no region is in none.
    filled = [(line, row + [""] * width) for line, row in enumerate(rows[first:], first + 1)]
    filled = [(line, row) for line, row in filled if row[code] and row[title] and sum(map(bool, row)) > 1]
    cells = {
        column: columnar.from_text(row[column] for _, row in filled) for column in geography.code_columns
    }
    found = [group for group in geography.rows(cells) if len(group.positions)] if filled else []
    if unread := {*range(len(filled))}.difference(*(group.positions.tolist() for group in found)):
        raise mr.InputError(
            f"{path}, row {filled[min(unread)][0]}: the region's member has no readable code."
        )
    if len(levels := {group.level.plural for group in found}) != 1:
        held = " and ".join(sorted(levels)) or "no areas"
        raise mr.InputError(f"{path} lists {held}. The members of regions must be areas of one level.")
    member_level = found[0].level
    if wanted not in (COUNTY, level, member_level):
        raise mr.JobError(f"{path} gives {level.plural} of {member_level.plural}, and not {wanted.plural}.")
    spelling = {row[code].casefold(): row[code] for _, row in reversed(filled)}
    pairs = {
        (spelling[filled[position][1][code].casefold()], key)
        for group in found
        for position, key in zip(group.positions.tolist(), keys_of(group).tolist(), strict=True)
    }
    if states:
        chosen = {
            region for region, key in pairs if member_level.is_in_state and area_of(key)[1][:2] in states
        }
        if not (pairs := {(region, key) for region, key in pairs if region in chosen}):
            raise mr.InputError(f"no region of {path} reaches into the states that were asked for.")
    regions, members = zip(*sorted(pairs), strict=True)
    codes, region_of = np.unique([region.encode() for region in regions], return_inverse=True)
    names = {row[code].encode(): row[title] for _, row in filled}
    keys = np.char.add(level.number.encode(), codes)
    return Regions(
        level, member_level, keys, [names[c] for c in codes.tolist()], np.array(members), region_of
    )


def _find_columns(name: str, rows: list[list[str]], wanted: Level) -> tuple[Level, int, int, Geography, int]:
    """The regions' level, the columns of their code and name, those of a member's code, and the first row."""
    for number, header in enumerate(rows[:ROWS_ABOVE_HEADER]):
        names = [compact(cell) for cell in header]
        level = wanted if wanted in _DELINEATED else BY_NAME["metro"]
        if {*_DELINEATED[level]} <= {*names}:
            code, title = map(names.index, _DELINEATED[level])
            ignored = {column for column, own in enumerate(names) if not own.startswith("fips")}
        else:
            named = [column for column, own in enumerate(names) if _REGION_COLUMN.fullmatch(own)]
            others = [column for column, own in enumerate(names) if own and not is_geography(own)]
            if not named and len(others) != 1:
                continue
            level, code = OWN_REGION, (named or others)[-1]
            title, ignored = code, {code, *named}
        visible = ["" if column in ignored else cell for column, cell in enumerate(header)]
        sample = [row + [""] * len(header) for row in rows[number + 1 :][:100] if sum(map(bool, row)) > 1]
        hint = None if wanted in _DELINEATED else wanted
        if geography := find_geography(visible, sample, name, hint):
            return level, code, title, geography, number + 1
    raise mr.InputError(
        f"{name} is not a list of regions. It needs a column named region and one of codes, such as fips or "
        "GEOID, with a row for each member; or it may be the Bureau's list of the counties in metro areas."
    )
