"""What the footers of Parquet files say: their schemas, and the row groups that tasks share."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from daskmr.base import context
from daskmr.io.formats.parquet.writers_types import meaning_of
from daskmr.io.formats.pieces import (
    OPEN_COST,
    SMALL_FILE_BYTES,
    Footer,
    Piece,
    RowGroup,
    pieces_of,
    source_of,
    with_folders,
)
from daskmr.io.formats.snapshots.files import TableFile
from daskmr.io.storage.files import InputFile

if TYPE_CHECKING:
    import pyarrow.parquet as pq


_latest_footer: tuple[object, Any] = None, None


@contextmanager
def opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    """A file, in which any damage is an `InputError`."""
    with source_of(file, "Parquet") as source:
        yield with_footer(file, source)


def with_footer(file: InputFile, source: IO[bytes] | pa.BufferReader) -> pq.ParquetFile:
    """A job's tasks open one file many times, and parsing a large footer takes as long as a row group."""
    global _latest_footer
    job, (latest, footer) = context.current().job_id, _latest_footer
    parquet = parquet_file(source, metadata=footer if job and latest == (job, file) else None)
    _latest_footer = (job, file), parquet.metadata
    return parquet


def parquet_file(source: IO[bytes] | pa.BufferReader, **options: object) -> pq.ParquetFile:
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        source,
        buffer_size=0 if isinstance(source, pa.BufferReader) else 2**20,
        pre_buffer=False,
        # In nanoseconds, Spark's and Hive's old INT96 moments would wrap round after the year 2262.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


def row_groups(parquet: pq.ParquetFile, wanted: Container[str] | None) -> list[RowGroup]:
    """Those that have rows."""
    footer, groups, first_row = parquet.metadata, [], 0
    leaves = [
        leaf for leaf, path in enumerate(parquet.reader.column_paths) if wanted is None or path[0] in wanted
    ]
    for number in range(footer.num_row_groups):
        group, stored, plain = footer.row_group(number), 0, 0
        for chunk in map(group.column, leaves):
            stored += chunk.total_compressed_size
            plain += plain_bytes(chunk)
        if group.num_rows:
            groups.append(RowGroup(number, first_row, group.num_rows, stored, max(plain, group.num_rows)))
        first_row += group.num_rows
    return groups


def plain_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    """About what a column of a row group takes once it is decoded."""
    return max(chunk.total_uncompressed_size, 8 * chunk.num_values)


def survey(file: InputFile, folders: Mapping[str, Any], wanted: Sequence[str] | None) -> Footer:
    """What a file's footer says."""
    if file.size <= SMALL_FILE_BYTES and file.location.is_local and file.splittable:
        # Half the time would go on checking the file's version, which its task does anyway.
        with suppress(OSError, pa.ArrowException), open(file.location.path, "rb", buffering=0) as stream:
            return _footer(file, parquet_file(pa.BufferReader(stream.read(file.size))), folders, wanted)
    with opened(file) as parquet:
        return _footer(file, parquet, folders, wanted)


def _footer(
    file: InputFile, parquet: pq.ParquetFile, folders: Mapping[str, Any], wanted: Sequence[str] | None
) -> Footer:
    metadata = parquet.metadata
    schema, columns = meaning_of(file, parquet, wanted)
    schema, folders = (
        (schema, dict(file.values)) if isinstance(file, TableFile) else with_folders(schema, folders)
    )
    whole = Piece(file, folders, None, columns)
    if file.size <= SMALL_FILE_BYTES and metadata.num_row_groups == 1:
        size = max(file.size, 8 * metadata.num_rows * len(wanted or schema))
        return Footer(file, schema, [(whole, size + OPEN_COST)], metadata.num_rows, metadata)
    groups = row_groups(parquet, wanted and whole.stored(wanted))
    return Footer(file, schema, pieces_of(whole, groups), metadata.num_rows, metadata)
