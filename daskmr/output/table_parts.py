"""Writing Parquet, CSV and JSON Lines part files, and reading them back."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from daskmr.data.batches import AnyBatch, placed, places_of, records_of
from daskmr.data.frames import frame_of, frame_of_table
from daskmr.data.tables import (
    Fields,
    check_listed,
    common_schema,
    concat,
    conform,
    of_step,
)
from daskmr.formats.csv.writer import CsvWriter
from daskmr.formats.json.writer import TuplePlaces, format_json_lines, tuple_places, with_tuples
from daskmr.formats.parquet.footers import survey
from daskmr.formats.parquet.hive import check_columns, folder_values
from daskmr.formats.parquet.reader import read_pieces
from daskmr.formats.parquet.writer import write_tables
from daskmr.output.parts import PartFiles
from daskmr.storage.compression import compressed
from daskmr.storage.files import InputFile

if TYPE_CHECKING:
    import pandas as pd


def write_converted(
    write: Callable[[Iterable[pa.Table], PartFiles, pa.Schema], object],
    convert: Callable[[Iterator[AnyBatch]], Iterable[pa.Table]],
    schema: pa.Schema,
    batches: Iterator[AnyBatch],
    files: PartFiles,
) -> object:
    return write(convert(batches), files, schema)


@dataclass(frozen=True)
class ParquetParts:
    partition_by: tuple[str, ...]
    metadata: dict[bytes, bytes]
    compression: str | None

    def check(self, schema: pa.Schema) -> None:
        with of_step("write_parquet"):
            check_columns(self.partition_by if schema else (), schema)  # an empty Bag has no fields

    def write(self, tables: Iterable[pa.Table], files: PartFiles, schema: pa.Schema) -> pa.Schema | None:
        self.check(schema)
        schema = schema.with_metadata({**(schema.metadata or {}), **self.metadata})
        conformed = (self._conformed(table, schema) for table in tables)
        write_tables(conformed, files.open, schema, self.partition_by, self.compression)
        return None if files.number else schema

    def _conformed(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        with of_step("write_parquet"):
            return conform(table, schema)

    def read_back(self, files: list[InputFile], schemas: list[pa.Schema]) -> pd.DataFrame:
        schema = schemas[0]
        as_text = pa.schema(
            [field.with_type(pa.string()) if field.name in self.partition_by else field for field in schema]
        )
        pieces = [
            survey(file, folder_values(file.location.path, file.location.path), None)[1] for file in files
        ]
        table = pa.concat_tables(
            [as_text.empty_table(), *(rows.table for rows in read_pieces(as_text, pieces))]
        )
        for name in self.partition_by if table else ():
            kind = schema.field(name).type
            kind = getattr(kind, "value_type", kind)
            column = pa.nulls(len(table)) if pa.types.is_null(kind) else table[name].cast(kind)
            table = table.set_column(schema.get_field_index(name), name, column)
        return frame_of_table(table)


@dataclass(frozen=True)
class CsvParts:
    writer: CsvWriter
    suffix: str

    def listed_cells(self, names: Sequence[str], fields: Fields) -> pa.Table:
        check_listed(fields, names, "columns")
        return self.writer.cells(fields)

    def write(self, tables: Iterable[pa.Table], files: PartFiles, schema: pa.Schema) -> pa.Schema:
        names, seen = schema.names, schema
        with files.open(f".csv{self.suffix}") as file, compressed(file, self.suffix) as stream:
            stream.write(self.writer.header(names))
            for table in tables:
                stream.write(self.writer.lines(table, names))
                seen = common_schema([seen, table.schema])
        return seen

    def read_back(self, files: list[InputFile], schemas: list[pa.Schema]) -> pd.DataFrame:
        schema, tables = common_schema(schemas), []
        for file in files if schema else ():
            with file.open() as stream:
                tables.append(self.writer.read_back(stream, schema))
        return frame_of_table(concat(tables))


def write_json_part(suffix: str, batches: Iterator[AnyBatch], files: PartFiles) -> TuplePlaces:
    places: TuplePlaces = set()
    with files.open(f".jsonl{suffix}") as file, compressed(file, suffix) as stream:
        for batch in batches:
            records = records_of(batch)
            places |= tuple_places(records)
            stream.write(format_json_lines(placed(records, places_of(batch))))
    return places


def read_json_parts(files: list[InputFile], notes: list[TuplePlaces]) -> pd.DataFrame:
    records, places = [], set().union(*notes)
    for file in files:
        with file.open() as stream:
            records += [with_tuples(json.loads(line), places) for line in stream]
    return frame_of(records)
