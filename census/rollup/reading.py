"""Census files to a Bag of areas.

    files -> scan (check cells, pack by county) -> shuffle -> distinct rows -> tallies -> foldby -> areas

Until the tallies, rows are Arrow and NumPy columns: there is no Python object for a block.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

from dask.bag import Bag

import daskmr as mr

from ..geography.levels import COUNTY, NATION, STATE
from .areas import lift, to_area
from .chunks import Packed
from .inputs import InputPlan, Source, plan_reading
from .scan import TaskParts, scan
from .tallying import Shortlist, tally_bucket
from .totals import AreaTally

_SMALLEST_TASK, _LARGEST_TASK = 1 << 22, 1 << 27
_TASKS = 12


def read(
    source: Source,
    measures: str | Iterable[str],
    level: str = "county",
    *,
    state: str | Iterable[str] = (),
    year: int | None = None,
    summable: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Bag:
    """A lazy Bag of one `Area` for each area of `level` in the files, folders, zips or pandas frame.

    Smaller areas are summed where the inputs have no row for the area itself, and nothing counts twice.
    A measure is a name such as `for_sale`, a variable's code or a column's name. `year` is for files that do
    not state theirs, and `summable` vouches for a column that is not known to be a count.
    """
    plan = plan_reading(
        source, measures, level, state=state, year=year, summable=summable, storage_options=storage_options
    )
    return areas(plan)


def areas(plan: InputPlan, shortlist: Shortlist | None = None) -> Bag:
    bag, steps = tallies(plan, shortlist), (COUNTY, STATE, NATION)
    if plan.query.level in steps:
        for level in steps[: steps.index(plan.query.level) + 1]:
            bag = (
                bag.map(partial(lift, plan.query, level)).foldby(attrgetter("key"), AreaTally.merge).pluck(1)
            )
        bag = bag.map_partitions(sorted, key=attrgetter("key"))
    return bag.map(partial(to_area, plan.query))


def tallies(plan: InputPlan, shortlist: Shortlist | None = None) -> Bag:
    """The distinct rows as `AreaTally` records. A county may have two: its published row and its parts."""
    return by_bucket(plan, partial(tally_bucket, plan.query, shortlist))


def by_bucket(plan: InputPlan, reducer: Callable[[str, Iterable[Packed]], Iterable[Any]]) -> Bag:
    """Shuffle the rows so that all that concern a county meet, and give what `reducer` makes of them."""
    chunks = mr.from_splits(partial(scan, plan.query), _splits(plan), files=plan.files, name="read-census")
    return mr.map_reduce(chunks, None, reducer, name="census-areas")


def _splits(plan: InputPlan) -> list[TaskParts]:
    """Pack small files together, but leave enough tasks to share among workers."""
    parts = [
        (reading, part) for table, reading in plan.readings for part in table.parts(list(reading.titles))
    ]
    room = min(max(sum(part.size for _, part in parts) // _TASKS, _SMALLEST_TASK), _LARGEST_TASK)
    splits = [TaskParts()]
    filled = 0
    for reading, part in parts:
        if splits[-1] and filled + part.size > room:
            splits.append(TaskParts())
            filled = 0
        splits[-1].append((reading, part))
        filled += part.size
    return splits
