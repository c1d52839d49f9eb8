"""Decide before any work what to read from each input, and refuse inputs that do not belong together."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import daskmr as mr

from ..arrays import Array
from ..geography.keys import AreaRows
from ..geography.levels import COUNTY, NATION, STATE, Level, level_named, rolls_up
from ..geography.states import LAST_STATE, state_named, states
from ..layouts.codes import Geography
from ..layouts.columns import Binding, Columns, no_such_measure
from ..layouts.headers import compact
from ..layouts.recognise import open_tables
from ..layouts.table import Table, TableBatch
from ..variables.measures import Kind, named_measures
from ..variables.products import DECENNIAL, Product

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame"


@dataclass(frozen=True)
class Query:
    """What every task needs to know of the job."""

    measures: tuple[str, ...]
    kinds: tuple[Kind, ...]
    level: Level | None
    """None keeps the rows of every level."""
    states: tuple[str, ...] = ()
    year: int | None = None
    has_margins: bool = False

    def is_summable(self, measure: int) -> bool:
        return self.kinds[measure] not in (Kind.STATISTIC, Kind.UNKNOWN)

    def in_states(self, rows: AreaRows) -> Array | None:
        """Which rows lie in the states asked for; None for all of them."""
        in_a_state = rows.level.parts[:1] == ("state",)
        if self.states and in_a_state:
            return np.isin(rows.states(), [int(code) for code in self.states])
        if self.states:
            return np.zeros(len(rows.codes), bool)
        return rows.states() <= int(LAST_STATE) if self.level == NATION and in_a_state else None


@dataclass(frozen=True)
class TableReading:
    """How the batches of one table are to be read."""

    name: str
    geography: Geography
    """With only the name columns that the job needs."""
    bindings: Mapping[int, Binding]
    """By place among the job's measures. Empty for a table that only gives names."""
    titles: Mapping[int, str]
    """The columns to read, with their names for messages."""
    year: bytes = b""
    """What every cell of the column of years must say."""


@dataclass
class InputPlan:
    query: Query
    product: Product
    readings: list[tuple[Table, TableReading]]
    files: list[mr.InputFile]
    notes: list[str] = field(default_factory=list)


def plan_reading(
    source: Source,
    measures: str | Iterable[str],
    level: str,
    *,
    state: str | Iterable[str] = (),
    year: int | None = None,
    summable: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> InputPlan:
    names = [measure_name(name) for name in ([measures] if isinstance(measures, str) else measures)]
    if not names:
        raise mr.JobError("name at least one measure, such as for_sale.")
    wanted = level_named(level)
    codes = tuple(sorted({state_named(str(s)).code for s in ([state] if isinstance(state, str) else state)}))
    if codes and wanted.parts[:1] != ("state",):
        raise mr.JobError(f"--state cannot choose among {wanted.plural}, whose codes name no state.")
    tables, _ = open_tables(source, wanted, storage_options)
    with_year(tables, year)
    bound = [{name: binding for name in names if (binding := Columns(table).bind(name))} for table in tables]
    plan = plan_tables(tables, bound, list(dict.fromkeys(names)), wanted, summable=summable)
    plan.query = replace(plan.query, states=codes)
    for measure in range(len(plan.query.measures)):
        _require_rows(plan, measure)
    return plan


def measure_name(name: str) -> str:
    """`for-sale` and `For Sale` are `for_sale`; any other name stays as it was typed."""
    plain = name.strip().lower().replace("-", "_").replace(" ", "_")
    return plain if plain in named_measures() else name.strip()


def with_year(tables: list[Table], year: int | None) -> None:
    for table in tables:
        if year and table.product.year not in (None, year) and not table.year_is_guessed:
            raise mr.InputError(f"{table.name} is from {table.product.year}, not {year}.")
        table.product = Product(year=year) | table.product


def one_product(tables: list[Table]) -> Product:
    # Files that agree on all that they state agree on the whole, so the distinct products are compared.
    first_of = {_as_read(table.product): table for table in reversed(tables)}
    for product, table in first_of.items():
        for other, other_table in first_of.items():
            if not product.agrees_with(other):
                raise mr.InputError(
                    f"{other_table.name} holds {other}, but {table.name} holds {product}. Figures of "
                    "different years or products cannot be added or ranked together; run each on its own."
                )
    return reduce(Product.__or__, (table.product for table in tables))


def _as_read(product: Product) -> Product:
    """Census codes of an unstated year are read as 2010's, so they cannot go with another year's."""
    return product | Product(year=2010) if product.program == DECENNIAL else product


def plan_tables(
    tables: list[Table],
    bound: list[dict[str, Binding]],
    measures: list[str],
    level: Level | None,
    *,
    summable: bool = False,
) -> InputPlan:
    """Plan the reading of `measures`, given the columns that each table has for them."""
    for name in measures:
        if not any(name in bindings for bindings in bound):
            raise no_such_measure(name, next((t for t in tables if not lists_names(t)), tables[0]))
    product = one_product(
        [t for t, bindings in zip(tables, bound, strict=True) if bindings or not lists_names(t)]
    )
    kinds = [_kind(name, tables, bound, summable) for name in measures]
    has_margins = any(
        term.margin is not None for b in bound for binding in b.values() for term in binding.terms
    )
    query = Query(tuple(measures), tuple(kinds), level, (), product.year, has_margins)
    plan = InputPlan(query, product, [], [file for table in tables for file in table.files])
    used = {_subject(table) for table, bindings in zip(tables, bound, strict=True) if bindings}
    passed_over = []
    for table, bindings in zip(tables, bound, strict=True):
        if bindings or lists_names(table):
            numbered = {i: bindings[name] for i, name in enumerate(measures) if name in bindings}
            plan.readings.append((table, _reading(table, numbered, level)))
        elif _subject(table) and _subject(table) not in used:
            passed_over.append(os.path.basename(table.name))
        else:  # Its areas would be missing from the result.
            raise no_such_measure(measures[0], table)
    if passed_over:
        more = f" and {len(passed_over) - 3} more" * (len(passed_over) > 3)
        plan.notes.append(f"Not read, as they are other tables: {', '.join(passed_over[:3])}{more}.")
    if product.program == DECENNIAL and product.year is None:
        plan.notes.append("The inputs do not state their year; their codes were read as 2010's (see --year).")
    return plan


def lists_names(table: Table) -> bool:
    """A Gazetteer file, or the geography file that comes with ACS `.dat` files."""
    names = {compact(name) for name in table.header}
    return {"fileid", "geoid", "name", "component"} <= names or {"geoid", "alandsqmi", "intptlat"} <= names


def _subject(table: Table) -> str | None:
    """Which of the Bureau's tables this is, if that is known."""
    if table.layout.startswith("summary file"):
        return None
    codes = sorted({code.partition(".")[0] for code in Columns(table).variables})
    return table.table_id or " ".join(codes) or None


def _kind(name: str, tables: list[Table], bound: list[dict[str, Binding]], summable: bool) -> Kind:
    found = [
        (table, bindings[name]) for table, bindings in zip(tables, bound, strict=True) if name in bindings
    ]
    for table, binding in found:
        if binding.meaning != found[0][1].meaning:
            raise mr.InputError(
                f"{name} is not known to mean the same in {found[0][0].name} and {table.name}: FactFinder's "
                "codes start again in each table. Give files of one table, or use a named measure."
            )
    kinds = {binding.kind for _, binding in found}
    # What one file's labels say holds for the files that have none.
    order = (Kind.STATISTIC, Kind.AMOUNT, Kind.COUNT, Kind.PRESUMED_COUNT, Kind.UNKNOWN)
    kind = next(kind for kind in order if kind in kinds)
    return Kind.AMOUNT if summable and kind in (Kind.UNKNOWN, Kind.PRESUMED_COUNT) else kind


def _reading(table: Table, bindings: dict[int, Binding], level: Level | None) -> TableReading:
    geography = table.geography
    if level in (NATION, STATE):
        geography = replace(geography, name=None, county_name=None)
    elif level == COUNTY and geography.county_name is not None:
        geography = replace(geography, name=None)
    elif level is not None:
        geography = replace(geography, county_name=None)
    columns = [*geography.code_columns, geography.name, geography.county_name, geography.year]
    columns += [column for binding in bindings.values() for term in binding.terms for column in term]
    titles = {column: table.header[column] for column in columns if column is not None}
    year = table.sample[0][geography.year].encode() if geography.year is not None and table.sample else b""
    return TableReading(table.name, geography, bindings, titles, year)


def _code_batches(table: Table) -> Iterator[TableBatch]:
    for part in table.parts(table.geography.code_columns):
        yield from part.read()


def _require_rows(plan: InputPlan, measure: int) -> None:
    """Refuse a job that could use no row. The first rows of the files nearly always show that it can."""
    query, level = plan.query, plan.query.level
    assert level is not None
    tables = [table for table, reading in plan.readings if measure in reading.bindings]
    samples = ((table, table.sample_batch()) for table in tables)
    found: dict[Level, None] = {}
    elsewhere = components = False
    everything = ((table, batch) for table in tables for batch in _code_batches(table))
    for table, batch in chain(samples, everything):
        for rows in table.geography.rows(batch.columns):
            components |= not rows.whole
            if rows.whole and len(rows.codes):
                found[rows.level] = None
                if rows.level == level or (rolls_up(rows.level, level) and query.is_summable(measure)):
                    chosen = query.in_states(rows)
                    if chosen is None or chosen.any():
                        return
                    elsewhere = True
    name = query.measures[measure]
    inputs = tables[0].name if len(tables) == 1 else f"the {len(tables)} inputs with {name}"
    if elsewhere:
        chosen_states = ", ".join(states()[code].name for code in query.states) or "the 50 states or DC"
        raise mr.InputError(f"no row of {inputs} lies in {chosen_states}.")
    if not found:
        what = (
            "only geographic components (such as the urban part of an area)"
            if components
            else "no rows of areas"
        )
        raise mr.InputError(f"found {what} in {inputs}.")
    held = " and ".join(own.plural for own in found)
    advice = (
        "Rank them as they are, with `daskmr census rank "
        + " or ".join(f"--level {o.name}" for o in found)
        + "`."
    )
    if not any(rolls_up(own, level) for own in found):
        raise mr.InputError(
            f"the rows of {inputs} are {held}, which do not add up to {level.plural}. {advice}"
        )
    if query.kinds[measure] == Kind.STATISTIC:
        raise mr.InputError(
            f"{name} is a median, average, rate, percent or margin, so it cannot be summed from {held} to "
            f"{level.plural}. {advice}"
        )
    raise mr.InputError(
        f"nothing in {inputs} says whether {name} is a count or a median or rate, so it is not summed from "
        f"{held} to {level.plural}. If it is a count, pass --summable. Otherwise: {advice}"
    )
