"""The houses-for-sale job: every county with vacant houses for sale, in order of their number."""

import os
from functools import partial
from operator import attrgetter
from typing import Unpack

import daskmr as mr

from ..report.entries import Entry, ascending, entry_for
from ..report.ranking import Format, Ranking, RankingJob
from ..rollup.areas import Area, to_area
from ..rollup.inputs import InputPlan, Source, plan_reading
from ..rollup.reading import tallies
from ..rollup.totals import AreaTally


def review(county: Area) -> Entry | None:
    """The county's line of the ranking, unless it has nothing for sale."""
    entry = entry_for(["for_sale"], [], county)
    added = entry is not None and entry.value > 0
    mr.increment("Job Counters", "CountiesReviewed")
    mr.increment("Job Counters", "CountiesAdded", int(added))
    return entry if added else None


def for_sale_job(plan: InputPlan, top: int | None = None) -> RankingJob:
    """Add up each county, keep those with houses for sale, and sort them or take the largest."""
    counties = (
        tallies(plan).foldby(attrgetter("key"), AreaTally.merge).pluck(1).map(partial(to_area, plan.query))
    )
    entries = counties.map(review).filter(bool)
    if top:
        ranked = entries.topk(top, key=lambda entry: (entry.value, -int(entry.code)))
    else:
        ranked = entries.repartition(npartitions=1).map_partitions(sorted, key=ascending)
    return RankingJob(plan, ranked, leaders=bool(top))


def for_sale(
    source: Source,
    *,
    top: int | None = None,
    year: int | None = None,
    output: str | os.PathLike[str] | None = None,
    format: Format = "text",
    overwrite: bool = False,
    **options: Unpack[mr.RunOptions],
) -> Ranking:
    """Rank the counties of the files or frame by vacant houses for sale, leaving out those with none."""
    if top is not None and top < 1:
        raise mr.JobError("top must be 1 or more.")
    plan = plan_reading(
        source, "for_sale", "county", year=year, storage_options=options.get("storage_options")
    )
    return for_sale_job(plan, top).run(output, format, overwrite, options)
