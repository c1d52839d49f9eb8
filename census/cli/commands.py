"""`daskmr census`. Each command imports its job inside its body, while the cluster is starting."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from daskmr.cli import Invocation, job_options

if TYPE_CHECKING:
    import daskmr as mr

    from ..report.ranking import Format, RankingJob

Command = Callable[..., Any]

_census_job = partial(job_options, preload=[f"{__package__}.warm_up"])
_COUNT = click.IntRange(min=1)
_YEAR = click.IntRange(1990, 2100)
_year_option = click.option(
    "--year", type=_YEAR, metavar="YEAR", help="The year of files that do not state it."
)
_bare_level_option = click.option(
    "--level", help="What bare codes are, if not counties or their parts: zcta, ..."
)


def _ranking_options(command: Command) -> Command:
    for option in reversed(
        [
            click.option(
                "--top", type=_COUNT, metavar="N", help="Only the N largest; printed largest first."
            ),
            click.option(
                "--format",
                type=click.Choice(["text", "csv", "parquet"]),
                help="Of the parts in OUT. [default: text]",
            ),
            click.option(
                "--plot", metavar="PICTURE", help="Draw the leaders as bars, into a .png, .svg or .pdf."
            ),
            click.option(
                "--map", "map_", metavar="PICTURE", help="Draw a map of all counties. Needs --boundaries."
            ),
            click.option(
                "--boundaries", metavar="FILE", help="County shapes: GeoJSON, a shapefile or its zip."
            ),
            _year_option,
        ]
    ):
        command = option(command)
    return command


@click.group()
def census() -> None:
    """Rank, convert and describe US Census files."""


@census.command("for-sale")
@_census_job
@_ranking_options
def for_sale(run: Invocation, top: int | None, year: int | None, **display: Any) -> None:
    """Count vacant houses for sale in each county.

    Gives count, TAB, county in ascending order, so that `tail` shows the leaders.
    Counties with none are left out.
    """
    from ..jobs.for_sale import for_sale_job
    from ..rollup.inputs import plan_reading

    plan = plan_reading(run.inputs, "for_sale", "county", year=year)
    _show(run, partial(for_sale_job, plan), top, margins=False, **display)


@census.command()
@_census_job
@click.option("--measure", required=True, metavar="M", help="for_sale, vacant, population, ..., or a column.")
@click.option("--per", metavar="M2", help="Divide by this measure. Either may be a sum: 'A + B'.")
@click.option(
    "--level", default="county", show_default=True, help="nation, state, tract, block_group, place, ..."
)
@click.option("--state", multiple=True, metavar="XX", help="Only this state. Repeat it, or give AZ,NV.")
@click.option("--top-per-state", type=_COUNT, metavar="N", help="Only the N largest of each state.")
@click.option("--summable", is_flag=True, help="Vouch that a column of unknown kind adds up.")
@_ranking_options
def rank(
    run: Invocation,
    measure: str,
    per: str | None,
    level: str,
    state: tuple[str, ...],
    top: int | None,
    top_per_state: int | None,
    summable: bool,
    year: int | None,
    **display: Any,
) -> None:
    """Rank areas by any measure.

    Gives value, TAB, name in ascending order. Printed ACS estimates also show their margins.
    """
    from ..jobs.rank import ranking_job, terms_of
    from ..rollup.inputs import plan_reading

    measures, states = [*terms_of(measure), *terms_of(per)], _separated(state)
    plan = plan_reading(run.inputs, measures, level, state=states, year=year, summable=summable)
    _show(run, lambda n: ranking_job(plan, measure, per, n, top_per_state), top, margins=True, **display)


@census.command()
@_census_job
@click.option("--measure", multiple=True, metavar="M", help="Keep only this. Repeat it, or give A,B.")
@_bare_level_option
@_year_option
def convert(run: Invocation, measure: tuple[str, ...], level: str | None, year: int | None) -> None:
    """Write a Parquet extract, partitioned by state."""
    if run.output is None:
        raise click.UsageError("Missing option '-o': the folder for the extract.")
    from ..jobs.convert import convert

    measures = _separated(measure)
    extract = convert(
        run.inputs,
        run.output,
        measures=measures,
        level=level,
        year=year,
        overwrite=run.overwrite,
        **run.options,
    )
    _CensusRun(**vars(run)).report(extract.result)
    _tell(run, repr(extract).splitlines())


@census.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--columns", is_flag=True, help="List every column of figures, with its kind and label.")
@_bare_level_option
@_year_option
def describe(inputs: tuple[str, ...], columns: bool, level: str | None, year: int | None) -> None:
    """Show each input's layout, year, levels and measures."""
    from ..jobs.describe import describe

    for line in describe(inputs, level=level, year=year, scheduler="threads", quiet=True).lines(
        columns=columns
    ):
        click.echo(line)


@census.command()
@click.option("-o", "--output", required=True, metavar="FILE", help="CSV, or JSON if it ends in .json.")
@click.option("--year", type=_YEAR, metavar="YEAR", default=2010, show_default=True, help="The table's year.")
@click.option(
    "--survey",
    type=click.Choice(["census", "acs5", "acs1"]),
    help="[default: census in a census year, else acs5]",
)
@click.option("--overwrite", is_flag=True, help="Replace FILE, once the new table is whole.")
@click.option("--api-url", envvar="CENSUS_API_URL", metavar="URL", help="A mirror of the Bureau's API.")
def download(output: str, year: int, survey: str | None, overwrite: bool, api_url: str | None) -> None:
    """Fetch the national county table. Needs CENSUS_API_KEY."""
    from ..jobs.download import API_URL, download

    click.echo(
        download(output, year=year, survey=survey, overwrite=overwrite, api_url=api_url or API_URL), err=True
    )


def _separated(values: Iterable[str]) -> list[str]:
    return [item for value in values for item in value.split(",") if item.strip()]


def _tell(run: Invocation, lines: Iterable[str]) -> None:
    for line in () if run.quiet else lines:
        click.echo(line, err=True)


class _CensusRun(Invocation):
    def report(self, result: mr.Result) -> None:
        """The engine's counters count packed chunks, and those by state are told as the coverage."""
        from ..report.coverage import BY_STATE

        hidden = ("Map-Reduce Framework", BY_STATE)
        shown = {group: counts for group, counts in result.counters.items() if group not in hidden}
        super().report(replace(result, counters=shown))


def _show(
    run: Invocation,
    job_for_top: Callable[[int | None], RankingJob],
    top: int | None,
    *,
    margins: bool,
    format: Format | None,
    plot: str | None,
    map_: str | None,
    boundaries: str | None,
) -> None:
    from ..report import chart, choropleth, figure
    from ..report.ranking import Ranking

    job, run = job_for_top(top), _CensusRun(**vars(run))
    if format not in (None, "text") and run.output is None:
        raise click.UsageError("--format is that of the parts in a folder, so it needs -o.")
    if bool(map_) != bool(boundaries):
        raise click.UsageError("--map and --boundaries go together.")
    for picture in filter(None, (plot, map_)):
        figure.require("matplotlib")
        figure.check_destination(picture)
    shapes = choropleth.read_boundaries(boundaries, job.plan.query.level) if boundaries else None

    if run.output is None:
        result = run.emit(job.lines(margins=margins))
    else:
        run.report(result := job.write(run.output, format or "text", run.overwrite, run.options))
    ranking = Ranking(job, result, run.options)
    _tell(run, ranking.notes)
    if plot:
        (job if job.leaders else job_for_top(chart.USUAL_BARS)).run(None, "text", False, run.options).plot(
            plot
        )
    if shapes is not None:
        ranking.map(shapes, map_)
