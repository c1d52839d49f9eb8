"""Bags as folders of part files, each whole or absent.

A writer runs the Bag and returns a `Result`. With `compute=False` it runs nothing, and returns an output to
give to `daskmr.compute` along with others.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import IO, Any, Unpack

import dask.bag as db
import pyarrow as pa

from daskmr.bag import plan_of
from daskmr.data.tables import Fields, as_schema, converted, table_like, table_of
from daskmr.errors import JobError
from daskmr.formats.csv.writer import CsvWriter, check_delimiter, schema_of_cells
from daskmr.formats.csv.written import REPORT_KEY, WrittenAs
from daskmr.formats.spool import schema_of_spools, spool, write_spool
from daskmr.output.table_parts import (
    CsvParts,
    ParquetParts,
    read_json_parts,
    write_converted,
    write_json_part,
)
from daskmr.output.text_parts import formatted, read_text_parts, write_text_part
from daskmr.plan.steps import Gather, Step, Transform, Write
from daskmr.run.compute import run_or_defer
from daskmr.run.options import RunOptions
from daskmr.run.result import Result
from daskmr.run.session import Session
from daskmr.storage.compression import suffix_of
from daskmr.storage.location import Location, PathLike

_PARQUET_CODECS = ("zstd", "snappy", "gzip", "lz4", "brotli")


def write_text(
    bag: db.Bag,
    path: PathLike,
    *,
    compression: str | None = None,
    overwrite: bool = False,
    compute: bool = True,
    **options: Unpack[RunOptions],
) -> Any:
    """Run a Bag, and commit its records to a folder: one part file a partition, one line a record.

    A pair becomes key, TAB, value. `compression` is "gzip", "bz2", "xz" or "zstd".
    The folder is whole or absent, and one that exists is refused unless `overwrite` is set.
    """
    write = partial(write_text_part, suffix_of(compression))
    return write_parts(
        "write_text", [plan_of(bag)], path, write, read_text_parts, overwrite, compute, options
    )


def write_parquet(
    bag: db.Bag,
    path: PathLike,
    *,
    schema: pa.Schema | Mapping[str, type | pa.DataType] | None = None,
    partition_by: str | Sequence[str] | None = None,
    metadata: Mapping[Any, str | bytes] | None = None,
    compression: str | None = "zstd",
    overwrite: bool = False,
    compute: bool = True,
    **options: Unpack[RunOptions],
) -> Any:
    """Run a Bag of dicts, pairs, Arrow batches or frames, and commit it as Parquet files of one schema.

    Without a `schema` it has every field of every record, in types that hold every value. Rows from a table
    reader keep their types. A value that a type would change, or a field that the schema lacks, is an error.
    `partition_by` makes folders such as `state=01`, and `metadata` goes into the footer of each file.
    """
    if compression is not None and compression not in _PARQUET_CODECS:
        raise JobError(f"compression must be one of {', '.join(_PARQUET_CODECS)}, not {compression!r}")
    folders = tuple(dict.fromkeys([partition_by] if isinstance(partition_by, str) else partition_by or ()))
    parts = ParquetParts(folders, dict(pa.KeyValueMetadata(dict(metadata or {}))), compression)
    if schema is None:
        model = plan_of(bag).schema() or pa.schema([])
        inputs = _spooled(plan_of(bag), "write_parquet", partial(table_like, model), model)
        write = partial(write_spool, parts.write)
    else:
        given = as_schema(schema)
        parts.check(given)
        convert = partial(converted, "write_parquet", partial(table_of, schema=given), given.names)
        inputs, write = [plan_of(bag)], partial(write_converted, parts.write, convert, given)
    return write_parts("write_parquet", inputs, path, write, parts.read_back, overwrite, compute, options)


def write_csv(
    bag: db.Bag,
    path: PathLike,
    *,
    columns: Sequence[str] | None = None,
    delimiter: str = ",",
    escape_formulas: bool = True,
    compression: str | None = None,
    overwrite: bool = False,
    compute: bool = True,
    **options: Unpack[RunOptions],
) -> Any:
    """Run a Bag of dicts, pairs, Arrow batches or frames, and commit it as CSV files with the same header.

    `columns` orders the fields of dicts and names those of tuples; a field that it lacks is an error.
    Text that a spreadsheet would run as a formula gets an apostrophe before it, which `read_csv` takes off.
    """
    check_delimiter(delimiter)
    parts = CsvParts(CsvWriter(delimiter, escape_formulas), suffix_of(compression))
    if columns is None:
        names = (plan_of(bag).schema() or pa.schema([])).names
        inputs = _spooled(plan_of(bag), "write_csv", parts.writer.cells, schema_of_cells(names))
        write = partial(write_spool, parts.write)
    elif isinstance(columns, str) or not columns or len(set(columns)) < len(columns):
        raise JobError(f"write_csv: columns must be a list of different names, not {columns!r}")
    else:
        schema = schema_of_cells(columns)
        convert = partial(converted, "write_csv", partial(parts.listed_cells, schema.names), schema.names)
        inputs, write = [plan_of(bag)], partial(write_converted, parts.write, convert, schema)
    report = {REPORT_KEY: WrittenAs(delimiter, bool(escape_formulas))._asdict()}
    return write_parts("write_csv", inputs, path, write, parts.read_back, overwrite, compute, options, report)


def write_jsonl(
    bag: db.Bag,
    path: PathLike,
    *,
    compression: str | None = None,
    overwrite: bool = False,
    compute: bool = True,
    **options: Unpack[RunOptions],
) -> Any:
    """Run a Bag, and commit each record as one line of JSON.

    A pair is an array of two. Dates and decimals are text, and a set is a sorted array. NaN and bytes, which
    JSON lacks, are errors, and so are two keys of a dict that are the same as text.
    """
    write = partial(write_json_part, suffix_of(compression))
    return write_parts(
        "write_jsonl", [plan_of(bag)], path, write, read_json_parts, overwrite, compute, options
    )


def print_text(bag: db.Bag, stream: IO[bytes], **options: Unpack[RunOptions]) -> Result:
    """Run a Bag, and write the lines that `write_text` would to a stream. A job that fails writes none."""
    with Session(options) as session:
        step = Transform(name="print", inputs=(plan_of(bag),), function=formatted, phase="write")
        for partition in session.run([step])[0]:
            stream.writelines(partition)
        return session.result()


def write_parts(
    name: str,
    inputs: Sequence[Step],
    path: PathLike,
    write: Callable[..., object],
    read_back: Callable[..., Any],
    overwrite: bool,
    compute: bool,
    options: RunOptions,
    report: Mapping[str, object] | None = None,
) -> Any:
    """What every writer ends with. The arguments are those of a `Write` step."""
    step = Write(
        name=name,
        inputs=tuple(inputs),
        location=Location.parse(path, options.get("storage_options")),
        overwrite=overwrite,
        write=write,
        read_back=read_back,
        report=report or {},
    )
    return run_or_defer(step, compute, options)


def _spooled(
    source: Step, name: str, convert: Callable[[Fields], pa.Table], if_empty: pa.Schema
) -> list[Step]:
    """A step with one `Spool` in each partition, and one that gives their common schema.

    All parts of a table have the same columns, which are known only once the last record is made. So each
    partition waits in scratch space, and the functions upstream still run once.
    """
    spools = Transform(name=name, inputs=(source,), function=partial(spool, name, convert), phase="write")
    return [
        spools,
        Gather(name=name, inputs=(spools,), merge=partial(schema_of_spools, name, if_empty), is_barrier=True),
    ]
