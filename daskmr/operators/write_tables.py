"""Bags as Parquet, CSV and JSON Lines part files.

All parts of a table have the same columns. Unless the caller gives them, they are known only once the last
record is made. So each partition waits in scratch space, and the functions upstream still run once.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import pyarrow as pa
from dask.bag import Bag
from dask.task_spec import TaskRef

from daskmr.data.batches import AnyBatch, records_of
from daskmr.data.frames import frame_of, frame_of_table
from daskmr.data.tables import (
    Fields,
    as_schema,
    check_listed,
    common_schema,
    concat,
    conform,
    converted,
    of_step,
    table_of,
)
from daskmr.errors import JobError
from daskmr.formats.csv.writer import CsvWriter, check_delimiter
from daskmr.formats.json.lines import format_json_lines
from daskmr.formats.parquet.hive import check_columns, folder_values
from daskmr.formats.parquet.reader import ParquetReader, survey
from daskmr.formats.parquet.writer import write_tables
from daskmr.formats.spool import Spool
from daskmr.run.options import RunOptions
from daskmr.run.parts import PartFiles, write_parts
from daskmr.run.result import Result
from daskmr.stages import Stage, bag_of, for_each_partition
from daskmr.storage.compression import compressed, suffix_of
from daskmr.storage.files import InputFile
from daskmr.storage.location import PathLike
from daskmr.storage.partitions import batches_of

_PARQUET_CODECS = ("zstd", "snappy", "gzip", "lz4", "brotli")


def write_parquet(
    bag: Bag,
    path: PathLike,
    *,
    schema: Any = None,
    partition_by: str | Sequence[str] | None = None,
    metadata: Mapping[Any, str | bytes] | None = None,
    compression: str | None = "zstd",
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run a Bag of dicts, pairs, Arrow batches or frames, and commit it as Parquet files of one schema.

    Without a `schema` it has every field of every record, in types that hold every value. A value that a
    type would change, or a field that the schema lacks, is an error. `partition_by` makes folders such as
    `state=01`, and `metadata` goes into the footer of each file.
    """
    if compression is not None and compression not in _PARQUET_CODECS:
        raise JobError(f"compression must be one of {', '.join(_PARQUET_CODECS)}, not {compression!r}")
    folders = tuple(dict.fromkeys([partition_by] if isinstance(partition_by, str) else partition_by or ()))
    parts = _ParquetParts(folders, dict(pa.KeyValueMetadata(dict(metadata or {}))), compression)
    run = partial(
        write_parts, read_back=parts.read_back, name="write_parquet", overwrite=overwrite, options=options
    )
    if schema is None:
        spools, common = _spooled(bag, "write_parquet", table_of)
        return run(spools, path, partial(_write_spool, parts.write), shared=[common])
    schema = as_schema(schema)
    parts.check(schema)
    convert = partial(converted, "write_parquet", partial(table_of, schema=schema), schema.names)
    return run(bag, path, partial(_write_directly, parts.write, convert, schema))


def write_csv(
    bag: Bag,
    path: PathLike,
    *,
    columns: Sequence[str] | None = None,
    delimiter: str = ",",
    escape_formulas: bool = True,
    compression: str | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run a Bag of dicts, pairs, Arrow batches or frames, and commit it as CSV files with the same header.

    `columns` orders the fields of dicts and names those of tuples; a field that it lacks is an error.
    Text that a spreadsheet would run as a formula gets an apostrophe before it. Numbers never do.
    """
    check_delimiter(delimiter)
    parts = _CsvParts(CsvWriter(delimiter, escape_formulas), suffix_of(compression))
    run = partial(
        write_parts, read_back=parts.read_back, name="write_csv", overwrite=overwrite, options=options
    )
    if columns is None:
        spools, common = _spooled(bag, "write_csv", parts.writer.cells)
        return run(spools, path, partial(_write_spool, parts.write), shared=[common])
    if isinstance(columns, str) or not columns or len(set(columns)) < len(columns):
        raise JobError(f"write_csv: columns must be a list of different names, not {columns!r}")
    schema = pa.schema([(name, pa.struct([])) for name in columns])
    convert = partial(converted, "write_csv", partial(parts.listed_cells, schema.names), schema.names)
    return run(bag, path, partial(_write_directly, parts.write, convert, schema))


def write_jsonl(
    bag: Bag,
    path: PathLike,
    *,
    compression: str | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run a Bag, and commit each record as one line of JSON.

    A pair is an array of two. Dates and decimals are text, and a set is a sorted array. NaN and bytes, which
    JSON lacks, are errors.
    """
    write = partial(_write_json, suffix_of(compression))
    return write_parts(bag, path, write, _read_json, name="write_jsonl", overwrite=overwrite, options=options)


def _spooled(bag: Bag, step: str, convert: Callable[[Fields], Any]) -> tuple[Bag, Bag]:
    """A Bag with one `Spool` in each partition, and a Bag whose only partition is their common schema."""
    spools = for_each_partition(bag, Stage(step, "write", partial(_spool, step, convert)))
    everything = [[TaskRef((spools.name, number)) for number in range(spools.npartitions)]]
    return spools, bag_of(Stage(step, "plan", partial(_common_schema, step)), everything, [spools])


def _spool(step: str, convert: Callable[[Fields], Any], partition: Iterable[Any], number: int) -> list[Spool]:
    return [Spool.of(step, converted(step, convert, (), batches_of(partition)))]


def _common_schema(step: str, *partitions: list[Spool]) -> Any:
    with of_step(step):
        return common_schema(spool.schema for (spool,) in partitions)


_Write = Callable[[Iterable[Any], PartFiles, Any], Any]


def _write_spool(write: _Write, batches: Iterator[AnyBatch], files: PartFiles, schema: Any) -> Any:
    (spool,) = (record for batch in batches for record in records_of(batch))
    return write(spool, files, schema)


def _write_directly(
    write: _Write, convert: Callable[..., Any], schema: Any, batches: Iterator[AnyBatch], files: PartFiles
) -> Any:
    return write(convert(batches), files, schema)


@dataclass(frozen=True)
class _ParquetParts:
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
class _CsvParts:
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


def _write_json(suffix: str, batches: Iterator[AnyBatch], files: PartFiles) -> bool:
    """Write a part, and say whether all its records were tuples, which JSON does not tell from lists."""
    tuples = True
    with files.open(f".jsonl{suffix}") as file, compressed(file, suffix) as stream:
        for batch in batches:
            records = records_of(batch)
            tuples = tuples and set(map(type, records)) == {tuple}
            stream.write(format_json_lines(records))
    return tuples


def _read_json(files: list[InputFile], tuples: list[bool]) -> Any:
    records: list[Any] = []
    for file in files:
        with file.open() as stream:
            records += map(json.loads, stream)
    return frame_of(list(map(tuple, records)) if all(tuples) else records)
