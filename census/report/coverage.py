"""What a run covered, counted by the tasks and told in a sentence."""

from collections.abc import Mapping
from dataclasses import dataclass

import daskmr as mr

from ..geography.levels import COUNTY, STATE, Level
from ..geography.states import LAST_STATE, LIKELY_YEARS, counties_in, states
from ..rollup.areas import Area
from ..rollup.inputs import Query

AREAS = "Census Areas"
BY_STATE = "Census Areas by State"
WITH_VALUE, WITHOUT_VALUE = "Areas with a value", "Areas without a value"
BOUNDS, SUMMED = "Values that are only bounds", "Values summed from smaller areas"
_NO_STATE = "none"
_FEW_STATES = 12


def count_areas(state: str, *, with_value: int, without_value: int) -> None:
    if with_value:
        mr.increment(AREAS, WITH_VALUE, with_value)
        mr.increment(BY_STATE, state or _NO_STATE, with_value)
    if without_value:
        mr.increment(AREAS, WITHOUT_VALUE, without_value)


def count_area(area: Area, *, has_value: bool, is_bound: bool) -> None:
    count_areas(area.state, with_value=int(has_value), without_value=int(not has_value))
    if has_value and is_bound:
        mr.increment(AREAS, BOUNDS)
    if has_value and area.summed:
        mr.increment(AREAS, SUMMED)


@dataclass(frozen=True)
class Coverage:
    """The areas that had a value, out of those that there are. `str()` gives it as a sentence."""

    level: Level
    by_state: Mapping[str, int]
    """Areas with a value, by postal abbreviation."""
    expected: Mapping[str, int]
    """The states that a whole result has; for counties and states, with their number of areas."""

    @classmethod
    def of(cls, query: Query, counters: Mapping[str, Mapping[str, int]]) -> "Coverage":
        assert query.level is not None
        by_state = dict(counters.get(BY_STATE, {}))
        codes = query.states or [code for code in states() if code <= LAST_STATE]
        if query.level.parts[:1] != ("state",):
            codes = []
        lists = [
            {
                states()[code].abbreviation: counties_in(year)[code] if query.level == COUNTY else 1
                for code in codes
            }
            for year in ([query.year] if query.year else LIKELY_YEARS)
        ]
        # Without a year, the list of counties is the one that fits the most states.
        return cls(query.level, by_state, max(lists, key=lambda fit: len(fit.items() & by_state.items())))

    @property
    def areas(self) -> int:
        return sum(self.by_state.values())

    @property
    def absent(self) -> list[str]:
        """The states with no area at all."""
        return sorted(state for state in self.expected if state not in self.by_state)

    @property
    def partial(self) -> list[str]:
        """The states with only some of their counties."""
        return sorted(state for state, n in self.expected.items() if 0 < self.by_state.get(state, 0) < n)

    def __str__(self) -> str:
        plural = self.level.plural
        if not self.expected:
            return f"{self.areas:,} {self.level.name.replace('_', ' ') if self.areas == 1 else plural}"
        present = sorted(state for state in self.expected if state in self.by_state)
        within = sum(self.by_state[state] for state in present)
        of = f" of {sum(self.expected.values()):,}" if self.level in (COUNTY, STATE) else ""
        clauses = [
            f"{within:,}{of} {plural}" + " (with DC)" * (self.level == STATE and "DC" in self.expected)
        ]
        if present and len(present) <= _FEW_STATES < len(self.absent):
            clauses.append(f"only from {', '.join(present)}")
        elif self.absent and present:
            clauses.append(f"none from {', '.join(self.absent)}")
        if self.partial:
            clauses.append(f"some missing in {', '.join(self.partial)}")
        names = {state.abbreviation: state.name for state in states().values()}
        for state in sorted({*self.by_state} - {*self.expected}):
            name = names.get(state, f"the unknown state {state}")
            clauses.append(
                f"also {name}" if self.level == STATE else f"also {self.by_state[state]:,} in {name}"
            )
        return "; ".join(clauses)
