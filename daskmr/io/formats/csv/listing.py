"""From CSV files to their splits and the columns that are read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from daskmr.base import context
from daskmr.base.errors import InputError, JobError
from daskmr.io.formats.csv.files import CsvFiles
from daskmr.io.formats.csv.inference import may_mark_thousands
from daskmr.io.formats.csv.layout import Layout
from daskmr.io.formats.csv.quotes import Effect
from daskmr.io.formats.csv.reader import CsvReader, no_such_column
from daskmr.io.formats.csv.values import Conversion, check_type
from daskmr.io.formats.file_columns import FileColumns, names_beside
from daskmr.io.formats.folders import values_in
from daskmr.io.formats.written import Outputs
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing, Lookback
from daskmr.io.storage.splits import Span, Split, plan_splits

#: Types are inferred from this many rows.
SAMPLE_ROWS = 20_000


def list_csv(
    layouts: CsvFiles,
    conversion: Conversion,
    asked: FileColumns,
    is_union: bool,
    split_size: int | str | None,
    files: Sequence[InputFile],
) -> Listing:
    """A split that starts in the middle of a file waits to hear whether it starts inside quotes."""
    layouts = replace(layouts, heading=replace(layouts.heading, outputs=Outputs.of(files)))
    reader = _reader(layouts, conversion, asked, is_union, files)
    if asked.infers:
        reader = _with_inferred_types(reader, asked.types, files)
    splits = plan_splits(files, split_size, layouts.can_split)
    return Listing(reader, splits, files, reader.schema, Lookback(partial(_effect, layouts), _inside_quotes))


def _reader(
    layouts: CsvFiles, conversion: Conversion, asked: FileColumns, is_union: bool, files: Sequence[InputFile]
) -> CsvReader:
    """A reader for the columns of the first file that has any, so that a wrong name fails at once."""
    dated = () if isinstance(conversion.date_format, str) else conversion.date_format
    named = [*asked.types, *(asked.wanted or ()), *dated]
    tops: list[tuple[InputFile, Layout]] = []
    held: dict[str, None] = {}
    for file in files:
        if top := layouts.layout(file):
            tops.append((file, top := top.respelled([*held, *named])))
            held |= dict.fromkeys(top.columns)
            if not is_union:
                break
    beside = set(names_beside(files, asked.path_column)) - held.keys()
    for name in dated if not asked.infers else ():
        if name not in asked.types:
            raise JobError(
                f"read_csv: {name!r} has a date_format, so give it a type, such as date, in types="
            )
    for name in named:
        check_type(name, asked.types.get(name, pa.string()))
        if tops and name not in held and name not in beside:
            raise no_such_column(tops[0][1], name)
    names = [name for name in asked.wanted or held or asked.types if name not in beside] or list(held)[:1]
    schema = pa.schema([(name, asked.types.get(name, pa.string())) for name in names])
    model = tops[0][0].name if tops and not asked.wanted else None
    reader = CsvReader(layouts, conversion, schema, model, is_union)
    for file, top in tops:
        positions = reader.positions(top)
        for name in values_in(file.folders):
            if name in names and name not in positions:
                raise InputError(
                    f"{file.name}: only its folder has the column {name!r}, which other files hold "
                    "themselves. Read each kind of file apart."
                )
    return reader


def _with_inferred_types(
    reader: CsvReader, given: Mapping[str, pa.DataType], files: Sequence[InputFile]
) -> CsvReader:
    as_text = replace(reader, schema=pa.schema([(name, pa.string()) for name in reader.schema.names]))
    tables, rows = [as_text.schema.empty_table()], 0
    # A task will say what is wrong with a row.
    with context.entered(context.TaskContext(max_bad_records=2**62)):
        for batch in as_text(list(map(Span, files))):
            tables.append(pa.table(batch.table))
            if (rows := rows + len(batch)) >= SAMPLE_ROWS:
                break
    sample = pa.concat_tables(tables)[:SAMPLE_ROWS]
    conversion = replace(
        reader.conversion, inferred=[name for name in sample.column_names if name not in given]
    )
    kinds = {name: conversion.type_of(name, sample[name]) for name in conversion.inferred} | dict(given)
    top = next(filter(None, map(reader.files.layout, files)), None)
    if top and top.dialect.delimiter == ";" and conversion.decimal == "." and not conversion.thousands:
        kinds |= {name: pa.string() for name in conversion.inferred if may_mark_thousands(sample[name])}
    return replace(
        reader, conversion=conversion, schema=pa.schema([(name, kinds[name]) for name in sample.column_names])
    )


def _effect(layouts: CsvFiles, split: Split) -> Effect:
    return layouts.effect(split[0])


def _inside_quotes(numbers: Sequence[int], effects: Sequence[Effect]) -> dict[int, bool]:
    """Whether each of these splits starts inside quotes, given the effect of the split before it."""
    inside: dict[int, bool] = {}
    for number, effect in zip(numbers, effects, strict=True):
        inside[number] = effect[inside.get(number - 1, False)]
    return inside
