"""The record that `read` gives, and the last step from a tally to it."""

import math
from dataclasses import dataclass
from typing import Any

import daskmr as mr

from ..geography.keys import area_of, key_within
from ..geography.levels import NATION, STATE, Level
from ..geography.names import area_name, state_of, tidy
from ..geography.states import LAST_STATE, LIKELY_YEARS, abbreviation_of, counties_in, states
from ..variables.cells import MEANINGS, Flag
from ..variables.measures import Kind
from . import counting
from .counting import count_rows
from .inputs import Query
from .totals import AreaTally, Total

Number = int | float


@dataclass(frozen=True, slots=True)
class Area:
    """One area's figures. `area["for_sale"]` is short for `area.values["for_sale"]`."""

    code: str
    level: str
    name: str
    state: str
    """The postal abbreviation; empty for an area that may span states."""
    values: dict[str, Number | None]
    margins: dict[str, Number | None]
    """ACS margins of error at 90% confidence."""
    missing: dict[str, str]
    """For each measure whose value is None, the reason."""
    bounds: dict[str, str]
    """"at least" or "at most", for each value that is only a bound."""
    summed: bool
    """Whether a value was added up from smaller areas, and not published for this one."""

    def __getitem__(self, key: str) -> Any:
        return self.values[key] if key in self.values else self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        """A flat row, as `pandas.DataFrame` and `daskmr.write_csv` take it."""
        row: dict[str, Any] = {"code": self.code, "level": self.level, "name": self.name, "state": self.state}
        for measure, value in self.values.items():
            note = self.missing.get(measure) or self.bounds.get(measure)
            row |= {measure: value, f"{measure}_moe": self.margins[measure], f"{measure}_note": note}
        return row


def plain(number: float) -> Number | None:
    """A whole number as an int, NaN as None, and any other without the noise that adding floats leaves."""
    if math.isnan(number):
        return None
    return int(number) if number % 1 == 0 else float(f"{number:.13g}")


def _settle(query: Query, tally: AreaTally, level: Level, code: str) -> list[tuple[Total, bool]]:
    """Each measure's published number, or else the sum of its parts; and whether it is that sum."""
    settled = []
    for published, parts in zip(tally.published, tally.parts, strict=True):
        if published.known or not parts.known:
            count_rows(counting.COVERED, parts.rows)
            settled.append((published.merge(Total() if published.known else parts), False))
        else:
            lacking = _expected_parts(query, level, code) - parts.known - parts.missing
            settled.append((parts._replace(missing=parts.missing + max(lacking, 0)), True))
    return settled


def _expected_parts(query: Query, level: Level, code: str) -> int:
    if level == NATION:
        return sum(state <= LAST_STATE for state in states())
    years = [query.year] if query.year else LIKELY_YEARS
    return min(counties_in(year).get(code, 0) for year in years) if level == STATE else 0


def lift(query: Query, to: Level, tally: AreaTally) -> AreaTally:
    """Make an area one part of the area at level `to` that holds it."""
    level, code = area_of(tally.key)
    if level.width <= to.width:
        return tally
    assert isinstance(tally.key, int)
    parts = tuple(
        total._replace(known=1, missing=0, at_least=total.at_least or total.missing > 0)
        if total.known
        else total._replace(missing=1)
        for total, _ in _settle(query, tally, level, code)
    )
    return AreaTally(key_within(tally.key, to), (Total(),) * len(parts), parts)


def to_area(query: Query, tally: AreaTally) -> Area:
    level, code = area_of(tally.key)
    name = area_name(level, code, tidy(tally.name), own=tally.name_is_own)
    values, margins = {}, {}
    missing: dict[str, str] = {}
    bounds: dict[str, str] = {}
    settled = _settle(query, tally, level, code)
    for measure, kind, (total, summed) in zip(query.measures, query.kinds, settled, strict=True):
        if summed and kind == Kind.PRESUMED_COUNT and total.fractional:
            raise mr.InputError(
                f"{measure} has decimals in {name}, so it looks like a rate or an average, and is not "
                "summed. Rank it at its own level, or pass --summable if it is an amount that adds up."
            )
        count_rows(counting.USED, total.rows)
        flag = total.flag
        has_number = flag <= Flag.AT_MOST
        values[measure] = plain(total.value) if has_number else None
        margins[measure] = plain(total.margin) if has_number else None
        if flag != Flag.EXACT:
            (bounds if has_number else missing)[measure] = MEANINGS[flag]
    summed = any(summed for _, summed in settled)
    return Area(
        code,
        level.name,
        name,
        abbreviation_of(state_of(level, code)),
        values,
        margins,
        missing,
        bounds,
        summed,
    )
