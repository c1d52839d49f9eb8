"""One line of a ranking: its value, its margin, and whether it can be told from the next."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from ..rollup.areas import Area, Number, plain
from ..rollup.totals import Total
from ..variables.cells import MEANINGS, Flag
from ..variables.measures import is_part_of
from .coverage import count_area

_FLAGS = {meaning: flag for flag, meaning in MEANINGS.items()}
_OPPOSITE = {Flag.AT_LEAST: Flag.AT_MOST, Flag.AT_MOST: Flag.AT_LEAST}


class Entry(NamedTuple):
    code: str
    name: str
    state: str
    value: Number
    margin: Number | None = None
    bound: str | None = None
    """"at least" or "at most" where the value is only a bound."""
    like_next: bool | None = None
    """True where, at 90% confidence, the value cannot be told from the next lower one in the list."""

    @property
    def text(self) -> str:
        """The value as the Bureau writes it: a bound ends in + or -."""
        number = (
            str(self.value) if isinstance(self.value, int) else f"{self.value:.8f}".rstrip("0").rstrip(".")
        )
        return number + {"at least": "+", "at most": "-"}.get(self.bound or "", "")


def ascending(entry: Entry) -> tuple[Number, str]:
    return entry.value, entry.code


def largest_first(entry: Entry) -> tuple[Number, str]:
    return -entry.value, entry.code


def _sum(area: Area, measures: Sequence[str]) -> Total:
    def total(measure: str) -> Total:
        value, margin = area.values[measure], area.margins[measure]
        flag = _FLAGS.get(area.missing.get(measure) or area.bounds.get(measure) or "", Flag.EXACT)
        return Total.of(value or 0, math.nan if margin is None else margin, flag)

    return reduce(Total.merge, map(total, measures))


def entry_for(measures: Sequence[str], per: Sequence[str], area: Area) -> Entry | None:
    """The sum of `measures`, divided by that of `per` if there is any; None where that has no value."""
    top = _sum(area, measures)
    value, margin, flags = top.value, top.margin, {Flag.ABSENT if top.missing else top.flag}
    if per:
        base = _sum(area, per)
        flags.add(Flag.ABSENT if base.missing or not base.value else _OPPOSITE.get(base.flag, base.flag))
        if base.value:
            value = top.value / base.value
            margin = ratio_margin(value, margin, base.value, base.margin, share=is_share(measures, per))
    flags.discard(Flag.EXACT)
    has_value = len(flags) <= 1 and flags <= {Flag.AT_LEAST, Flag.AT_MOST}
    count_area(area, has_value=has_value, is_bound=bool(flags))
    if not has_value:
        return None
    bound = MEANINGS[flags.pop()] if flags else None
    return Entry(area.code, area.name, area.state, plain(value) or 0, plain(margin), bound)


def is_share(measures: Sequence[str], per: Sequence[str]) -> bool:
    """Whether all that `measures` count is also counted by `per`."""
    return all(part in per or any(is_part_of(part, whole) for whole in per) for part in measures)


def ratio_margin(ratio: float, top_margin: float, base: float, base_margin: float, *, share: bool) -> float:
    """The ACS handbook's margin of a ratio, or of a proportion where the top is a part of the base."""
    from_base = (ratio * base_margin) ** 2
    subtract = share and top_margin**2 >= from_base
    return math.sqrt(top_margin**2 + (-from_base if subtract else from_base)) / abs(base)


def mark_neighbours(entries: Iterable[Entry], *, within_state: bool = False) -> list[Entry]:
    """Set `like_next` in a list that runs from the largest down."""
    held = list(entries)
    marked = []
    for entry, lower in zip_longest(held, held[1:]):
        comparable = lower and (lower.state == entry.state or not within_state)
        if comparable and entry.margin is not None and lower.margin is not None:
            entry = entry._replace(
                like_next=entry.value - lower.value <= math.hypot(entry.margin, lower.margin)
            )
        marked.append(entry)
    return marked
