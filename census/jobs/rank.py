"""Rank areas by any measure, or by one measure per another."""

import heapq
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Unpack

from dask.bag import Bag

import daskmr as mr

from ..report.entries import Entry, ascending, largest_first
from ..report.ranking import Format, Ranking, RankingJob, every_entry
from ..rollup.inputs import InputPlan, Source, measure_name, plan_reading
from ..variables.measures import title_of


def rank(
    source: Source,
    measure: str,
    *,
    per: str | None = None,
    level: str = "county",
    state: str | Iterable[str] = (),
    top: int | None = None,
    top_per_state: int | None = None,
    year: int | None = None,
    summable: bool = False,
    output: str | os.PathLike[str] | None = None,
    format: Format = "text",
    overwrite: bool = False,
    **options: Unpack[mr.RunOptions],
) -> Ranking:
    """Rank the areas of `level` by `measure`, divided by `per` if given. Areas with no value are left out.

    Either may be a sum, written with spaces: `"for_sale + for_rent"`. `top` keeps the largest overall, and
    `top_per_state` the largest of each state. With `output`, the ranking is written there in ascending order.
    """
    plan = plan_reading(
        source,
        [*terms_of(measure), *terms_of(per)],
        level,
        state=state,
        year=year,
        summable=summable,
        storage_options=options.get("storage_options"),
    )
    return ranking_job(plan, measure, per, top, top_per_state).run(output, format, overwrite, options)


def terms_of(expression: str | None) -> list[str]:
    """The measures in `a + b`. The spaces may be left out between named measures; a column may be `65+`."""
    if expression is None:
        return []
    terms = [measure_name(term) for term in expression.split("+")]
    if all(title_of(term) != term for term in terms):
        return terms
    return [measure_name(term) for term in expression.split(" + ")]


def ranking_job(
    plan: InputPlan, measure: str, per: str | None, top: int | None, top_per_state: int | None
) -> RankingJob:
    assert plan.query.level is not None
    if any(limit is not None and limit < 1 for limit in (top, top_per_state)):
        raise mr.JobError("top and top_per_state must be 1 or more.")
    if top_per_state and plan.query.level.parts[:1] != ("state",):
        raise mr.JobError(
            f"--top-per-state cannot group {plan.query.level.plural}, whose codes name no state."
        )
    measures, base = terms_of(measure), terms_of(per)
    for terms in (measures, base):
        statistics = [term for term in terms if not plan.query.is_summable(plan.query.measures.index(term))]
        if len(terms) > 1 and statistics:
            raise mr.JobError(
                f"{statistics[0]} is not known to be a count, so it is not added to another measure."
            )
    entries = every_entry(plan, measures, base, top or top_per_state)
    if top or top_per_state:
        leaders = partial(_leaders, top, top_per_state)
        entries = entries.reduction(leaders, partial(_leaders_of_lists, top, top_per_state), out_type=Bag)
    else:
        entries = mr.sort(entries, key=ascending)
    return RankingJob(
        plan, entries, bool(top or top_per_state), measures, base, bool(top_per_state and not top)
    )


def _leaders(top: int | None, top_per_state: int | None, entries: Iterable[Entry]) -> list[Entry]:
    if top_per_state:
        by_state: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            held = by_state[entry.state]
            held.append(entry)
            if len(held) > 2 * top_per_state + 1000:
                held[:] = heapq.nsmallest(top_per_state, held, largest_first)
        best = (heapq.nsmallest(top_per_state, by_state[state], largest_first) for state in sorted(by_state))
        entries = chain.from_iterable(best)
    return heapq.nsmallest(top, entries, largest_first) if top else list(entries)


def _leaders_of_lists(
    top: int | None, top_per_state: int | None, lists: Iterable[Sequence[Entry]]
) -> list[Entry]:
    return _leaders(top, top_per_state, chain.from_iterable(lists))
