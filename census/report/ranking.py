"""Run a ranking, and what comes back: its entries, its counters and what it covered."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from typing import TYPE_CHECKING, Any, Literal

from dask.bag import Bag

import daskmr as mr

from ..geography.levels import BLOCK, COUNTY, NESTED
from ..rollup.inputs import InputPlan
from ..rollup.reading import areas
from ..variables.measures import title_of
from . import coverage
from .coverage import Coverage
from .entries import Entry, ascending, entry_for, is_share, largest_first, mark_neighbours
from .shortlist import shortlist

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Format = Literal["text", "csv", "parquet"]
Path = str | os.PathLike[str]
_ROWS_SHOWN = 20


def every_entry(plan: InputPlan, measures: Sequence[str], per: Sequence[str], top: int | None = None) -> Bag:
    """Each area's entry. With `top`, it may lack blocks that are not among their state's `top` largest."""
    chosen = None
    if top and plan.query.level == BLOCK:
        place = plan.query.measures.index
        chosen = partial(shortlist, top, [*map(place, measures)], [*map(place, per)])
    return areas(plan, chosen).map(partial(entry_for, measures, per)).filter(bool)


@dataclass(frozen=True)
class RankingJob:
    plan: InputPlan
    ranked: Bag
    """Entries in ascending order; or, if only the `leaders`, one partition of them from the largest down."""
    leaders: bool
    measures: Sequence[str] = ("for_sale",)
    per: Sequence[str] = ()
    by_state: bool = False

    @property
    def title(self) -> str:
        title = " + ".join(map(title_of, self.measures))
        base = " + ".join(name if name == title_of(name) else title_of(name).lower() for name in self.per)
        joint = "as a share of" if is_share(self.measures, self.per) else "divided by"
        return f"{title} {joint} {base}" if base else title

    def entries(self) -> Bag:
        if not self.plan.query.has_margins:
            return self.ranked
        # One partition holds them: the ACS has nothing smaller than the 242,000 block groups.
        mark = partial(mark_neighbours, within_state=self.by_state) if self.leaders else _mark_ascending
        return self.ranked.repartition(npartitions=1).map_partitions(mark)

    def lines(self, *, margins: bool) -> Bag:
        """The ranking as it is printed."""
        return self.entries().map(_line_with_margin if margins and self.plan.query.has_margins else _line)

    def write(self, output: Path, format: Format, overwrite: bool, options: mr.RunOptions) -> mr.Result:
        entries = self.entries().map_partitions(sorted, key=ascending) if self.leaders else self.entries()
        if format == "text":
            return mr.write_text(entries.map(_line), output, overwrite=overwrite, **options)
        if format == "csv":
            return mr.write_csv(entries.map(Entry._asdict), output, overwrite=overwrite, **options)
        if format == "parquet":
            rows = entries.map(Entry._asdict)
            return mr.write_parquet(rows, output, schema=_entry_schema(), overwrite=overwrite, **options)
        raise mr.JobError(f"the format {format!r} is none of text, csv and parquet.")

    def run(self, output: Path | None, format: Format, overwrite: bool, options: mr.RunOptions) -> "Ranking":
        if output is None:
            return Ranking(self, mr.compute(self.entries(), **options), options)
        return Ranking(self, self.write(output, format, overwrite, options), options)


def _mark_ascending(entries: Iterable[Entry]) -> list[Entry]:
    return mark_neighbours(reversed(list(entries)))[::-1]


def _line(entry: Entry) -> str:
    return f"{entry.text}\t{entry.name}"


def _line_with_margin(entry: Entry) -> str:
    margin = "" if entry.margin is None else f"\t±{margin_text(entry.margin)}"
    return _line(entry) + margin + "\t≈ next lower" * bool(entry.like_next)


def margin_text(margin: float) -> str:
    return f"{margin:.0f}" if margin >= 100 else f"{margin:.3g}"


def _entry_schema() -> Any:
    import pyarrow as pa

    types = [pa.string()] * 3 + [pa.float64()] * 2 + [pa.string(), pa.bool_()]
    return pa.schema(list(zip(Entry._fields, types, strict=True)))


class Ranking:
    """The result of `rank` or `for_sale`. A notebook shows it as a table, with what it covered."""

    def __init__(self, job: RankingJob, result: mr.Result, options: mr.RunOptions) -> None:
        self.title = job.title
        self.product = job.plan.product
        self.counters: Mapping[str, Mapping[str, int]] = result.counters
        self.paths = result.paths
        self.coverage = Coverage.of(job.plan.query, result.counters)
        self._job, self._computed, self._options = job, result.value, options

    @cached_property
    def entries(self) -> list[Entry]:
        """From the largest down. For a ranking that was written to `output`, this runs the job again."""
        job, entries = self._job, self._computed
        if entries is None:
            entries = mr.compute(job.entries(), **self._options).value
        return list(entries) if job.leaders else mark_neighbours(sorted(entries, key=largest_first))

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know, beginning with the coverage."""
        level, counts = self.coverage.level, self.counters.get(coverage.AREAS, {})
        product = f" ({self.product})" if self.product.program else ""
        notes = [f"Covered {self.coverage}{product}.", *self._job.plan.notes]
        if without := counts.get(coverage.WITHOUT_VALUE):
            notes.append(
                f"Left out for having no value, which is not zero: {without:,} of the {level.plural} read."
            )
        if bounds := counts.get(coverage.BOUNDS):
            notes.append(
                f"Only a bound, marked + or -: {bounds:,} of the values. Either the Bureau gives no more "
                "than that, or the sum lacks some of its parts."
            )
        if counts.get(coverage.SUMMED) and level in NESTED[COUNTY.depth :]:
            notes.append(
                f"Sums over smaller areas are whole only if the inputs hold all of each {level.name}."
            )
        return notes

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each entry, indexed by place. Margins, bounds and marks are columns if there are any."""
        import pandas as pd

        frame = pd.DataFrame(self.entries, columns=list(Entry._fields))
        frame.index = pd.RangeIndex(1, len(frame) + 1, name="rank")
        frame["like_next"] = frame["like_next"].astype("boolean")
        return frame.drop(columns=[name for name in Entry._fields[4:] if frame[name].isna().all()])

    def plot(self, path: Path | None = None) -> "Figure":
        """Draw the leaders as bars, with their margins; and save the chart to `path` if it is given."""
        from .chart import draw_chart

        return draw_chart(self, path)

    def map(self, boundaries: Path, path: Path | None = None) -> "Figure":
        """Shade the counties of a boundary file (GeoJSON, shapefile, zip), and hatch those with no data."""
        from .choropleth import draw_map, read_boundaries

        shapes = (
            boundaries
            if hasattr(boundaries, "geometry")
            else read_boundaries(boundaries, self.coverage.level)
        )
        # A county that is not among the leaders, or has none for sale, is not one without data.
        every_county = every_entry(self._job.plan, self._job.measures, self._job.per)
        return draw_map(self, mr.compute(every_county, **self._options).value, shapes, path)

    def __repr__(self) -> str:
        shown = [_line_with_margin(entry) for entry in self.entries[:_ROWS_SHOWN]] if not self.paths else []
        more = (
            [f"... and {len(self.entries) - len(shown):,} more"]
            if shown and self.entries[len(shown) :]
            else []
        )
        return "\n".join([self.title, *shown, *more, *self.notes])

    def _repr_html_(self) -> str:
        table = self.to_pandas().to_html(max_rows=_ROWS_SHOWN, na_rep="") if not self.paths else ""
        return f"<strong>{escape(self.title)}</strong>{table}<p>{'<br>'.join(map(escape, self.notes))}</p>"
