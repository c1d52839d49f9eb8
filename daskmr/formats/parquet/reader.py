"""Reading Parquet by row group, under one schema for all the files."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa

from daskmr import counters
from daskmr.data.batches import Rows
from daskmr.data.tables import common_schema, fields_of_table, table_of
from daskmr.errors import InputError, JobError, Place
from daskmr.storage.files import InputFile

_BATCH_BYTES = 4 * 2**20
_MAX_BATCH_ROWS = 2**16
_OPEN_COST = 2**16


class RowGroup(NamedTuple):
    """A row group, with the sizes of the columns that are wanted."""

    number: int
    first_row: int
    rows: int
    stored_bytes: int
    plain_bytes: int


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file, with the values that its folders hold."""

    file: InputFile
    folders: Mapping[str, str | None]
    groups: Sequence[RowGroup]


class Pieces(tuple[Piece, ...]):
    """What one task reads."""

    def __str__(self) -> str:
        more = f" and {len(self) - 1:,} more" if len(self) > 1 else ""
        return f"{self[0].file.name}, row group {self[0].groups[0].number}{more}"


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with file.open() as stream:
        try:
            # In nanoseconds, Spark's and Hive's old INT96 moments would wrap round after the year 2262.
            yield pq.ParquetFile(
                stream if file.splittable else io.BytesIO(stream.read()),
                buffer_size=2**20,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
        except pa.ArrowException as error:
            raise InputError(f"{file.name}: not a readable Parquet file: {error}") from None


def survey(
    file: InputFile, folders: Mapping[str, str | None], wanted: Sequence[str] | None
) -> tuple[Any, Piece]:
    """A file's schema and row groups, from its footer."""
    with _opened(file) as parquet:
        schema, footer, paths = parquet.schema_arrow, parquet.metadata, parquet.reader.column_paths
    if len(set(schema.names)) < len(schema):
        raise InputError(
            f"{file.name}: two columns have the name {max(schema.names, key=schema.names.count)!r}"
        )
    leaves = [leaf for leaf, path in enumerate(paths) if wanted is None or path[0] in wanted]
    groups, first_row = [], 0
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        chunks = [group.column(leaf) for leaf in leaves]
        stored = sum(chunk.total_compressed_size for chunk in chunks)
        plain = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        if group.num_rows:
            groups.append(RowGroup(number, first_row, group.num_rows, stored, max(plain, group.num_rows)))
        first_row += group.num_rows
    folders = {name: value for name, value in folders.items() if name not in schema.names}
    return pa.schema([*schema, *((name, pa.string()) for name in folders)]), Piece(file, folders, groups)


def schema_of(surveyed: Sequence[tuple[Any, Piece]], wanted: Sequence[str] | None) -> Any:
    """The schema that holds the wanted columns of every file."""
    common = pa.schema([])
    names: dict[str, None] = {}
    for schema, same in groupby(surveyed, lambda pair: pair[0]):
        names |= dict.fromkeys(schema.names)
        kept = [field for field in schema if wanted is None or field.name in wanted]
        try:
            common = common_schema([common, pa.schema(kept)])
        except JobError as error:
            raise InputError(
                f"{next(same)[1].file.name} does not match the files before it: {error}"
            ) from None
    if wanted is None or not names:
        return common
    for name in wanted:
        if name not in names:
            raise InputError(
                f"{surveyed[0][1].file.name}: there is no column {name!r}. There are {', '.join(names)}"
            )
    return pa.schema([common.field(name) for name in wanted])


def plan_pieces(files: Sequence[Piece], size: int) -> list[Pieces]:
    """Row groups packed, in order, into splits of about `size` bytes once decompressed."""
    splits: list[list[Piece]] = []
    filled = size
    for whole in files:
        taken: list[RowGroup] = []
        for group in whole.groups:
            if filled + group.plain_bytes // 2 >= size:
                splits.append([])
                filled, taken = 0, []
            if not taken:
                splits[-1].append(Piece(whole.file, whole.folders, taken))
                filled += _OPEN_COST
            taken.append(group)
            filled += group.plain_bytes
    return list(map(Pieces, splits))


@dataclass(frozen=True)
class ParquetReader:
    """Reads pieces as rows of one schema."""

    schema: Any

    def __call__(self, pieces: Sequence[Piece]) -> Iterator[Rows]:
        for piece in pieces:
            with _opened(piece.file) as parquet:
                for group in piece.groups:
                    counters.count(counters.BYTES_READ, group.stored_bytes)
                    yield from self._read_group(parquet, piece, group)

    def _read_group(self, parquet: Any, piece: Piece, group: RowGroup) -> Iterator[Rows]:
        wanted = set(self.schema.names)
        stored = [name for name in parquet.schema_arrow.names if name in wanted]
        length = max(1, min(_MAX_BATCH_ROWS, group.rows * _BATCH_BYTES // group.plain_bytes))
        row = group.first_row
        for batch in parquet.iter_batches(length, [group.number], stored, use_threads=False):
            fields = fields_of_table(batch.select(stored))
            for name in wanted - fields.keys():
                value = piece.folders.get(name)
                fields[name] = pa.nulls(len(batch)) if value is None else pa.repeat(value, len(batch))
            try:
                table = table_of(fields, self.schema)
            except JobError as error:
                raise InputError(f"{piece.file.name} does not match the other files: {error}") from None
            yield Rows(table, Place(piece.file.name, row + 1, "row"))
            row += len(batch)
