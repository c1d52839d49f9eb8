"""Writing Parquet, CSV and JSON Lines part files, and reading them back."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from daskmr.data.batches import AnyBatch, records_of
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
from daskmr.formats.json.lines import format_json_lines
from daskmr.formats.parquet.hive import check_columns, folder_values
from daskmr.formats.parquet.reader import ParquetReader, survey
from daskmr.formats.parquet.writer import write_tables
from daskmr.output.parts import PartFiles
from daskmr.storage.compression import compressed
from daskmr.storage.files import InputFile


def write_converted(
    write: Callable[..., Any],
    convert: Callable[..., Any],
    schema: Any,
    batches: Iterator[AnyBatch],
    files: PartFiles,
) -> Any:
    return write(convert(batches), files, schema)


@dataclass(frozen=True)
class ParquetParts:
    partition_by: tuple[str, ...]
    metadata: dict[bytes, bytes]
    compression: str | None

    def check(self, schema: Any) -> None:
        with of_step("write_parquet"):
            check_columns(self.partition_by if schema else (), schema)  # an empty Bag has no fields

    def write(self, tables: Iterable[Any], files: PartFiles, schema: Any) -> Any:
        self.check(schema)
        schema = schema.with_metadata({**(schema.metadata or {}), **self.metadata})
        conformed = (self._conformed(table, schema) for table in tables)
        write_tables(conformed, files.open, schema, self.partition_by, self.compression)
        return None if files.number else schema

    def _conformed(self, table: Any, schema: Any) -> Any:
        with of_step("write_parquet"):
            return conform(table, schema)

    def read_back(self, files: list[InputFile], schemas: list[Any]) -> Any:
        schema = schemas[0]
        as_text = pa.schema(
            [field.with_type(pa.string()) if field.name in self.partition_by else field for field in schema]
        )
        pieces = [survey(file, folder_values(file.name, file.name), None)[1] for file in files]
        table = pa.concat_tables(
            [as_text.empty_table(), *(rows.table for rows in ParquetReader(as_text)(pieces))]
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

    def listed_cells(self, names: Sequence[str], fields: Fields) -> Any:
        check_listed(fields, names, "columns")
        return self.writer.cells(fields)

    def write(self, tables: Iterable[Any], files: PartFiles, schema: Any) -> Any:
        names, seen = schema.names, schema
        with files.open(f".csv{self.suffix}") as file, compressed(file, self.suffix) as stream:
            stream.write(self.writer.header(names))
            for table in tables:
                stream.write(self.writer.lines(table, names))
                seen = common_schema([seen, table.schema])
        return seen

    def read_back(self, files: list[InputFile], schemas: list[Any]) -> Any:
        schema, tables = common_schema(schemas), []
        for file in files if schema else ():
            with file.open() as stream:
                tables.append(self.writer.read_back(stream, schema))
        return frame_of_table(concat(tables))


def write_json_part(suffix: str, batches: Iterator[AnyBatch], files: PartFiles) -> bool:
    """Write a part, and say whether all its records were tuples, which JSON does not tell from lists."""
    tuples = True
    with files.open(f".jsonl{suffix}") as file, compressed(file, suffix) as stream:
        for batch in batches:
            records = records_of(batch)
            tuples = tuples and set(map(type, records)) == {tuple}
            stream.write(format_json_lines(records))
    return tuples


def read_json_parts(files: list[InputFile], tuples: list[bool]) -> Any:
    records: list[Any] = []
    for file in files:
        with file.open() as stream:
            records += map(json.loads, stream)
    return frame_of(list(map(tuple, records)) if all(tuples) else records)
