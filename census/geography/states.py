"""States and counties by code: their names, and how many counties each state had in a year."""

from functools import cache
from typing import NamedTuple

import daskmr as mr

PUERTO_RICO = "72"
LAST_STATE = "56"
"""Higher codes are Puerto Rico and the Island Areas, which no national total includes."""


class State(NamedTuple):
    code: str
    abbreviation: str
    name: str


# The `us` package lists the counties of 2020. These are the other years' counties, and two that it misspells.
_MORE_COUNTIES = {
    "02201": "Prince of Wales-Outer Ketchikan Census Area",
    "02232": "Skagway-Hoonah-Angoon Census Area",
    "02261": "Valdez-Cordova Census Area",
    "02270": "Wade Hampton Census Area",
    "02280": "Wrangell-Petersburg Census Area",
    "09110": "Capitol Planning Region",
    "09120": "Greater Bridgeport Planning Region",
    "09130": "Lower Connecticut River Valley Planning Region",
    "09140": "Naugatuck Valley Planning Region",
    "09150": "Northeastern Connecticut Planning Region",
    "09160": "Northwest Hills Planning Region",
    "09170": "South Central Connecticut Planning Region",
    "09180": "Southeastern Connecticut Planning Region",
    "09190": "Western Connecticut Planning Region",
    "46113": "Shannon County",
    "51036": "Charles City County",
    "51095": "James City County",
    "51515": "Bedford city",
    "51560": "Clifton Forge city",
}

# From each year on, the states whose number of counties is not that of 2020.
_COUNTY_COUNTS: dict[int, dict[str, int]] = {
    2000: {"02": 27, "08": 63, "51": 135},
    2002: {"02": 27, "51": 134},
    2009: {"02": 29, "51": 134},
    2014: {"02": 29},
    2020: {},
    2022: {"09": 9},
}
LIKELY_YEARS = (2010, 2020, 2022, 2014)
"""One year for each recent list of counties, for inputs that do not state theirs."""


@cache
def states() -> dict[str, State]:
    import us

    found = {State(str(s.fips), s.abbr, s.name) for s in (*us.STATES_AND_TERRITORIES, us.states.DC)}
    return {state.code: state for state in sorted(found)}


@cache
def _counties_of_2020() -> dict[str, str]:
    import us

    return {c.fips: c.name for state in (*us.STATES_AND_TERRITORIES, us.states.DC) for c in state.counties}


@cache
def county_names() -> dict[str, str]:
    """The name of every county since 2000."""
    return _counties_of_2020() | _MORE_COUNTIES


@cache
def counties_in(year: int) -> dict[str, int]:
    """Each state's number of counties in that year."""
    counts = dict.fromkeys(states(), 0)
    for code in _counties_of_2020():
        counts[code[:2]] += 1
    return counts | _COUNTY_COUNTS[max((start for start in _COUNTY_COUNTS if start <= year), default=2000)]


@cache
def _spellings() -> dict[str, State]:
    return {text.lower(): s for s in states().values() for text in (*s, s.code.lstrip("0"))}


def find_state(text: str) -> State | None:
    """The state with this code, abbreviation or name."""
    return _spellings().get(text.strip().lower())


def abbreviation_of(code: str) -> str:
    return states()[code].abbreviation if code in states() else code


def state_named(text: str) -> State:
    if state := find_state(text):
        return state
    raise mr.JobError(f"there is no state {text!r}. Give an abbreviation (AZ), a name or a code (04).")
