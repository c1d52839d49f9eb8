"""States by code, abbreviation and name."""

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


@cache
def states() -> dict[str, State]:
    import us

    found = {State(str(s.fips), s.abbr, s.name) for s in (*us.STATES_AND_TERRITORIES, us.states.DC)}
    return {state.code: state for state in sorted(found)}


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
