"""Convert any inputs to one Parquet extract: a row for each area, partitioned by state."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import daskmr as mr

from ..arrays import Array, decode, from_numpy, from_text, run_starts
from ..geography.keys import area_of, codes_as_arrow, depths_of, key_within
from ..geography.levels import COUNTY, by_number, level_named
from ..geography.names import area_name, state_of, tidy
from ..layouts.columns import Binding, Columns
from ..layouts.parquet import FORMAT_VERSION, METADATA_KEY, SORT_KEY
from ..layouts.recognise import open_tables
from ..layouts.table import BATCH_ROWS, Table
from ..rollup import counting
from ..rollup.chunks import Packed
from ..rollup.counting import count_rows
from ..rollup.distinct import Distinct, distinct
from ..rollup.inputs import InputPlan, Query, Source, lists_names, measure_name, plan_tables, with_year
from ..rollup.reading import by_bucket
from ..variables.cells import MEANINGS, Flag, has_number
from ..variables.measures import Kind, named_measures
from ..variables.products import Product, needs_table, variable

if TYPE_CHECKING:
    import pandas as pd

NO_STATE = "US"
"""The partition of the nation, metro areas and others that lie in no one state."""
BY_LEVEL = "Census Areas by Level"
_AREA_COLUMNS = ("geo_id", "level", "code", "name", "county_name", "state")


@dataclass(frozen=True)
class Extract:
    """The result of `convert`."""

    path: str
    product: Product
    measures: tuple[str, ...]
    result: mr.Result
    notes: list[str]

    @property
    def counters(self) -> Mapping[str, Mapping[str, int]]:
        return self.result.counters

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd
        import pyarrow.dataset

        # Left to itself, pandas reads the folder state=01 as the number 1.
        by_state = pyarrow.dataset.partitioning(pa.schema([("state", pa.string())]), flavor="hive")
        return pd.read_parquet(self.path, partitioning=by_state, dtype_backend="numpy_nullable")

    def __repr__(self) -> str:
        areas = ", ".join(f"{level}: {count:,}" for level, count in self.counters.get(BY_LEVEL, {}).items())
        wrote = f"Wrote {self.path}: {self.product}; {len(self.measures):,} measures; {areas or 'no areas'}."
        return "\n".join([wrote, *self.notes])

    def _repr_html_(self) -> str:
        return f"<p>{'<br>'.join(map(escape, repr(self).splitlines()))}</p>"


def convert(
    source: Source,
    output: str | os.PathLike[str],
    *,
    measures: Iterable[str] = (),
    level: str | None = None,
    year: int | None = None,
    overwrite: bool = False,
    **options: Unpack[mr.RunOptions],
) -> Extract:
    """Write the inputs as Parquet that gives the same answers, and is quicker to read.

    Tables of one product are joined, repeated areas kept once, and geographic components dropped. Without
    `measures`, it holds the named measures and every column of figures (of summary files, only the former).
    `level` says what bare codes are, where they could be ZIP codes or metro areas.
    """
    tables, _ = open_tables(source, level_named(level) if level else None, options.get("storage_options"))
    with_year(tables, year)
    chosen = [measure_name(name) for name in ([measures] if isinstance(measures, str) else measures)]
    found = [_columns_to_keep(table, chosen) for table in tables]
    aliases: dict[str, set[str]] = {}
    for columns in found:
        for name, (_, other_names) in columns.items():
            aliases.setdefault(name, set()).update(other_names)
    bound = [{name: binding for name, (binding, _) in columns.items()} for columns in found]
    if lacking := [name for name in chosen if not any(name in {own, *more} for own, more in aliases.items())]:
        plan_tables(tables, bound, lacking, None)
    if not aliases:
        raise mr.InputError(f"{tables[0].name} has no columns of figures to convert.")
    plan = plan_tables(tables, bound, list(aliases), None)
    metadata = {METADATA_KEY: json.dumps(_description(plan, bound, aliases))}
    with_margin = {name for b in bound for name, binding in b.items() if binding.terms[0].margin is not None}
    schema = _schema(plan.query, with_margin)
    batches = by_bucket(plan, partial(_bucket_as_batches, plan.query, schema))
    result = mr.write_parquet(
        batches,
        output,
        schema=schema,
        partition_by="state",
        metadata=metadata,
        overwrite=overwrite,
        **options,
    )
    return Extract(os.fspath(output), plan.product, plan.query.measures, result, plan.notes)


def _columns_to_keep(table: Table, chosen: list[str]) -> dict[str, tuple[Binding, set[str]]]:
    """By stored name, each column's binding and the other names under which it can be asked for."""
    columns = Columns(table)
    if chosen:
        bindings = {name: binding for name in chosen if (binding := columns.bind(name))}
    elif table.layout.startswith("summary file") or lists_names(table):
        bindings = columns.named()
    else:
        bindings = columns.named()
        bindings |= {name: bound for name, bound in columns.numeric().items() if name not in bindings}
    kept: dict[str, tuple[Binding, set[str]]] = {}
    stored_as: dict[int, str] = {}
    for name, binding in bindings.items():
        aliases = set(table.stored["columns"].get(name, {}).get("aliases", [])) if table.stored else set()
        if len(binding.terms) == 1:
            column = binding.terms[0].value
            own, code = table.header[column], variable(table.header[column], table.table_id)
            aliases |= {own, code or own, table.labels[column] or own}
            if name not in named_measures():
                if column in stored_as:
                    continue
                name = f"{table.table_id}_{own}" if needs_table(own) and table.table_id else own
                name += "_" * (name.lower() in (*_AREA_COLUMNS, SORT_KEY))
            stored_as[column] = name
        kept[name] = binding, aliases - {name}
    return kept


def _description(
    plan: InputPlan, bound: list[dict[str, Binding]], aliases: dict[str, set[str]]
) -> dict[str, Any]:
    meanings = {name: binding.meaning for bindings in bound for name, binding in bindings.items()}
    columns = {
        name: {"kind": kind.value, "meaning": meanings[name], "aliases": sorted(aliases[name])}
        for name, kind in zip(plan.query.measures, plan.query.kinds, strict=True)
    }
    product = plan.product
    return {
        "format": FORMAT_VERSION,
        "program": product.program,
        "dataset": product.dataset,
        "year": product.year,
        "columns": columns,
    }


def _schema(query: Query, with_margin: set[str]) -> pa.Schema:
    fields = [(name, pa.string()) for name in _AREA_COLUMNS]
    for name, kind in zip(query.measures, query.kinds, strict=True):
        fields.append((name, pa.int64() if kind == Kind.COUNT else pa.float64()))
        fields += [(f"{name}_moe", pa.float64())] * (name in with_margin)
        fields.append((f"{name}_note", pa.string()))
    return pa.schema([*fields, (SORT_KEY, pa.int64())])


def _bucket_as_batches(
    query: Query, schema: pa.Schema, bucket: str, chunks: Iterable[Packed]
) -> Iterator[pa.RecordBatch]:
    areas = distinct(query, chunks)
    count_rows(counting.USED, np.count_nonzero(areas.leads))
    notes = pa.array([MEANINGS.get(flag) for flag in Flag], pa.string())
    for start in range(0, len(areas.keys), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        columns = _area_columns(areas, areas.keys[rows])
        for measure, name in enumerate(query.measures):
            flags = areas.flags[measure, rows]
            values = pa.array(areas.values[measure, rows], mask=~has_number(flags))
            columns[name] = values.cast(schema.field(name).type)
            columns[f"{name}_note"] = notes.take(from_numpy(flags))
            if areas.margins is not None:
                columns[f"{name}_moe"] = pa.array(areas.margins[measure, rows], from_pandas=True)
        yield pa.record_batch([columns[name] for name in schema.names], schema)


def _area_columns(areas: Distinct, keys: Array) -> dict[str, pa.Array]:
    numbers, codes = codes_as_arrow(keys)
    levels = numbers.dictionary_encode()
    for counted in pc.value_counts(numbers).to_pylist():
        mr.increment(BY_LEVEL, by_number(counted["values"]).plural, counted["counts"])
    # A bucket lies in one state, or in none.
    state = state_of(*area_of(keys[0].item()))
    return {
        "geo_id": pc.binary_join_element_wise(numbers, codes, "0000US"),
        "level": pa.array([by_number(number).name for number in levels.dictionary.to_pylist()]).take(
            levels.indices
        ),
        "code": codes,
        SORT_KEY: from_numpy(keys) if keys.dtype.kind == "i" else pa.nulls(len(keys), pa.int64()),
        "name": _names(areas, keys),
        "county_name": _county_names(areas, keys),
        "state": pa.repeat(state or NO_STATE, len(keys)),
    }


def _names(areas: Distinct, keys: Array) -> pa.Array:
    if not len(areas.name_keys):
        return pa.nulls(len(keys), pa.string())
    places = np.minimum(np.searchsorted(areas.name_keys, keys), len(areas.name_keys) - 1)
    names = areas.names.take(pa.array(places, mask=areas.name_keys[places] != keys))
    try:
        return names.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([name and decode(name) for name in names.to_pylist()], pa.string())


def _county_names(areas: Distinct, keys: Array) -> pa.Array:
    if keys.dtype.kind != "i":
        return pa.nulls(len(keys), pa.string())
    counties = key_within(keys, COUNTY)
    firsts = counties[run_starts(counties)]
    given = zip(firsts.tolist(), areas.names_of(firsts, COUNTY), strict=True)
    full = (area_name(*area_of(key), tidy(name), own=own) for key, (name, own) in given)
    names = from_text(re.sub(r", [^,]+$", "", name) for name in full).view(pa.string())
    return names.take(pa.array(np.searchsorted(firsts, counties), mask=depths_of(keys) < COUNTY.depth))
