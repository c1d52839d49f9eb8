"""What the footers of Parquet files say: their schemas, and the row groups that tasks share."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from daskmr.base import context
from daskmr.base.errors import InputError, JobError
from daskmr.columns.tables import common_schema
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.splits import pack_splits

if TYPE_CHECKING:
    import pyarrow.parquet as pq

#: A file up to this size is read in one go.
_SMALL_FILE_BYTES = 2**18
#: What opening a file costs, in bytes of plain text.
_OPEN_COST = 2**14

_latest_footer: tuple[object, Any] = None, None


class RowGroup(NamedTuple):
    """A row group, with the sizes of the columns that are wanted."""

    number: int
    first_row: int
    rows: int
    stored_bytes: int
    plain_bytes: int


class Piece(NamedTuple):
    """Consecutive row groups of one file, with the values that its folders hold."""

    file: InputFile
    folders: Mapping[str, str | None]
    #: None for all of a small file. There may be a great many of those, so their tasks find the row groups.
    groups: Sequence[RowGroup] | None


class Footer(NamedTuple):
    """A file's schema, with the columns of its folders, and its pieces, each with its work in bytes."""

    file: InputFile
    schema: pa.Schema
    pieces: Sequence[tuple[Piece, int]]
    rows: int
    #: For its statistics. It is not kept for a small file among a great many.
    metadata: Any = None


class Pieces(tuple[Piece, ...]):
    """What one task reads."""

    def __str__(self) -> str:
        if not self:
            return "no row group"
        more = f" and {len(self) - 1:,} more" if len(self) > 1 else ""
        file, _, groups = self[0]
        return f"{file.name}, row group {groups[0].number if groups else 0}{more}"


@contextmanager
def opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    """A file, in which any damage is an `InputError`."""
    with source_of(file) as source:
        yield with_footer(file, source)


def with_footer(file: InputFile, source: IO[bytes] | pa.BufferReader) -> pq.ParquetFile:
    """A job's tasks open one file many times, and parsing a large footer takes as long as a row group."""
    global _latest_footer
    job, (latest, footer) = context.current().job_id, _latest_footer
    parquet = parquet_file(source, metadata=footer if job and latest == (job, file) else None)
    _latest_footer = (job, file), parquet.metadata
    return parquet


@contextmanager
def source_of(file: InputFile) -> Iterator[IO[bytes] | pa.BufferReader]:
    with file.open() as stream:
        if not file.splittable:
            source = pa.BufferReader(stream.read())
        else:
            source = pa.BufferReader(stream.read(file.size)) if file.size <= _SMALL_FILE_BYTES else stream
        try:
            yield source
        except pa.ArrowException as error:
            raise InputError(f"{file.name}: not a readable Parquet file: {error}") from None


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


def survey(file: InputFile, folders: Mapping[str, str | None], wanted: Sequence[str] | None) -> Footer:
    """What a file's footer says."""
    if file.size <= _SMALL_FILE_BYTES and file.location.is_local and file.splittable:
        # Half the time would go on checking the file's version, which its task does anyway.
        with suppress(OSError, pa.ArrowException), open(file.location.path, "rb", buffering=0) as stream:
            return _footer(file, parquet_file(pa.BufferReader(stream.read(file.size))), folders, wanted)
    with opened(file) as parquet:
        return _footer(file, parquet, folders, wanted)


def _footer(
    file: InputFile, parquet: pq.ParquetFile, folders: Mapping[str, str | None], wanted: Sequence[str] | None
) -> Footer:
    schema, metadata = parquet.schema_arrow, parquet.metadata
    if folders:
        folders = {name: value for name, value in folders.items() if name not in schema.names}
        schema = pa.schema([*schema, *((name, pa.string()) for name in folders)], schema.metadata)
    if file.size <= _SMALL_FILE_BYTES and metadata.num_row_groups == 1:
        size = max(file.size, 8 * metadata.num_rows * len(wanted or schema))
        return Footer(
            file, schema, [(Piece(file, folders, None), size + _OPEN_COST)], metadata.num_rows, metadata
        )
    groups = row_groups(parquet, wanted)
    pieces = [
        (Piece(file, folders, [one]), one.plain_bytes + _OPEN_COST * (not one.number)) for one in groups
    ]
    return Footer(file, schema, pieces, metadata.num_rows, metadata)


def schema_of(footers: Sequence[Footer], wanted: Sequence[str] | None) -> pa.Schema:
    """The schema that holds the wanted columns of every file."""
    common = pa.schema([])
    names: dict[str, None] = {}
    for schema, same in groupby(footers, attrgetter("schema")):
        file = next(same).file
        if len(set(schema.names)) < len(schema):
            raise InputError(
                f"{file.name}: two columns have the name {max(schema.names, key=schema.names.count)!r}"
            )
        names |= dict.fromkeys(schema.names)
        kept = [field for field in schema if wanted is None or field.name in wanted]
        try:
            common = common_schema([common, pa.schema(kept)])
        except JobError as error:
            raise InputError(f"{file.name} does not match the files before it: {error}") from None
    if wanted is None or not names:
        return common
    for name in wanted:
        if name not in names:
            raise InputError(
                f"{footers[0].file.name}: there is no column {name!r}. There are {', '.join(names)}"
            )
    return pa.schema([common.field(name) for name in wanted])


def plan_pieces(footers: Sequence[Footer], split_size: int | str | None) -> list[tuple[Pieces, int]]:
    """Splits of about `split_size` bytes once decompressed, in order, each with its size."""
    splits = pack_splits((piece for footer in footers for piece in footer.pieces), itemgetter(1), split_size)
    return [(_joined(map(itemgetter(0), split)), sum(map(itemgetter(1), split))) for split in splits]


def _joined(pieces: Iterable[Piece]) -> Pieces:
    """With one piece for the neighbouring row groups of a file."""
    joined: list[Piece] = []
    for piece in pieces:
        if piece.groups and joined and joined[-1].file is piece.file:
            piece = piece._replace(groups=[*(joined.pop().groups or ()), *piece.groups])
        joined.append(piece)
    return Pieces(joined)
