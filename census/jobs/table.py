"""A table of several measures and rates for each area."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Unpack

import daskmr as mr

from ..report.area_table import AreaTable, check_names, table_rows
from ..report.files import check_table_file
from ..rollup.formulas import Formula
from ..rollup.inputs import Path, Source, listed, plan_reading
from ..rollup.reading import area_columns

_RATE = re.compile(r"(?:(?P<name>[^=/]+)=)?(?P<measure>.+?)(?: / |/(?!.* / ))(?P<per>.+)")


def table(
    source: Source,
    measures: str | Iterable[str] = (),
    *,
    rates: str | Iterable[str] = (),
    per: str | None = None,
    percent: bool = False,
    level: str = "county",
    state: str | Iterable[str] = (),
    regions: Path | None = None,
    title: str | None = None,
    year: int | None = None,
    columns: Mapping[str, str] | None = None,
    summable: bool = False,
    output: Path | None = None,
    overwrite: bool = False,
    **options: Unpack[mr.RunOptions],
) -> AreaTable:
    """A row for each area of `level`, with each of `measures` and `rates` and their margins.

    A rate is `"for_sale / housing_units"`, or with a name for its column, `"share = for_sale / vacant"`.
    `per` adds the rate of each measure per that one. `output` is one `.csv`, `.parquet` or `.xlsx` file.
    """
    formulas = _formulas(listed(measures), listed(rates), per, percent)
    plan = plan_reading(
        source,
        [term for formula in formulas.values() for term in formula.terms],
        level,
        state=state,
        regions=regions,
        year=year,
        columns=columns,
        summable=summable,
        storage_options=options.get("storage_options"),
    )
    for formula in formulas.values():
        formula.check(plan.query)
    if output is not None:
        check_table_file(output, overwrite, plan.files)
    rows = area_columns(plan).map(partial(table_rows, formulas))
    result = AreaTable(plan, formulas, mr.compute(rows, **options), title)
    if output is not None:
        result.save(output)
    return result


def _formulas(measures: list[str], rates: list[str], per: str | None, percent: bool) -> dict[str, Formula]:
    """By the name of its column."""
    named: list[tuple[str | None, Formula]] = [(None, Formula.parse(measure)) for measure in measures]
    named += [(None, Formula.parse(measure, per, percent=percent)) for measure in measures if per]
    for rate in rates:
        if not (match := _RATE.fullmatch(rate)):
            raise mr.JobError(f"the rate {rate!r} is not A/B or NAME=A/B, such as for_sale/housing_units.")
        named.append((match["name"], Formula.parse(match["measure"], match["per"], percent=percent)))
    if percent and not any(formula.is_rate for _, formula in named):
        raise mr.JobError("--percent is for a rate, so it needs --per or --rate.")
    pairs = list(dict.fromkeys(((name or formula.name).strip(), formula) for name, formula in named))
    check_names([name for name, _ in pairs])
    return dict(pairs)
