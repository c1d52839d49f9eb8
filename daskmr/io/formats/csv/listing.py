"""From CSV files to their splits and the columns that are read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from daskmr.columns.tables import as_type
from daskmr.io.formats.csv.files import CsvFiles
from daskmr.io.formats.csv.quotes import Effect
from daskmr.io.formats.csv.reader import CsvReader, no_such_column
from daskmr.io.formats.csv.values import Conversion, check_type
from daskmr.io.formats.written import Outputs
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing, Lookback
from daskmr.io.storage.splits import Split, plan_splits


def list_csv(
    layouts: CsvFiles,
    conversion: Conversion,
    columns: list[str] | None,
    types: Mapping[str, type | pa.DataType],
    split_size: int | str | None,
    files: Sequence[InputFile],
) -> Listing:
    """A split that starts in the middle of a file waits to hear whether it starts inside quotes."""
    layouts = replace(layouts, heading=replace(layouts.heading, outputs=Outputs.of(files)))
    reader = _reader(layouts, conversion, files, columns, types)
    splits = plan_splits(files, split_size, layouts.can_split)
    later = [number for number, split in enumerate(splits) if split and split[0].start]
    lookback = Lookback(later, partial(_effect, layouts), _inside_quotes)
    return Listing(reader, splits, files, reader.schema, lookback)


def _reader(
    layouts: CsvFiles,
    conversion: Conversion,
    files: Sequence[InputFile],
    columns: list[str] | None,
    types: Mapping[str, type | pa.DataType],
) -> CsvReader:
    """A reader for the columns of the first file that has any, so that a wrong name fails at once."""
    first = next(filter(None, map(layouts.layout, files)), None)
    first = first and first.respelled([*types, *(columns or ())])
    kinds = {name: as_type(kind) for name, kind in types.items()}
    for name, kind in kinds.items():
        check_type(name, kind)
        if first and name not in first.columns:
            raise no_such_column(first, name)
    names = columns or dict.fromkeys(first.columns if first else kinds)
    schema = pa.schema([(name, kinds.get(name, pa.string())) for name in names])
    reader = CsvReader(layouts, conversion, schema, first.place.path if first and not columns else None)
    if first:
        reader.positions(first)
    return reader


def _effect(layouts: CsvFiles, split: Split) -> Effect:
    return layouts.effect(split[0])


def _inside_quotes(numbers: Sequence[int], effects: Sequence[Effect]) -> dict[int, bool]:
    """Whether each of these splits starts inside quotes, given the effect of the split before it."""
    inside: dict[int, bool] = {}
    for number, effect in zip(numbers, effects, strict=True):
        inside[number] = effect[inside.get(number - 1, False)]
    return inside
