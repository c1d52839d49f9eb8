"""What the footers of Parquet files say: their schemas, and the row groups that tasks share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from daskmr.data.tables import common_schema
from daskmr.errors import InputError, JobError
from daskmr.storage.files import InputFile
from daskmr.storage.splits import pack_splits

if TYPE_CHECKING:
    import pyarrow.parquet as pq

#: A file up to this size is read in one go.
_SMALL_FILE_BYTES = 2**18
#: What opening a file costs, in bytes of plain text.
_OPEN_COST = 2**14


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
    groups: Sequence[RowGroup]


class Pieces(tuple[Piece, ...]):
    """What one task reads."""

    def __str__(self) -> str:
        more = f" and {len(self) - 1:,} more" if len(self) > 1 else ""
        return f"{self[0].file.name}, row group {self[0].groups[0].number}{more}"


@contextmanager
def opened(file: InputFile, dictionary: Collection[str] = ()) -> Iterator[pq.ParquetFile]:
    """A file, in which any damage is an `InputError`. Columns in `dictionary` are read as dictionaries."""
    import pyarrow.parquet as pq

    with file.open() as stream:
        whole = file.size <= _SMALL_FILE_BYTES or not file.splittable
        parquet = partial(
            pq.ParquetFile,
            pa.BufferReader(stream.read()) if whole else stream,
            buffer_size=0 if whole else 2**20,
            pre_buffer=False,
            # In nanoseconds, Spark's and Hive's old INT96 moments would wrap round after the year 2262.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        try:
            plain = parquet()
            present = [name for name in dictionary if [name] in plain.reader.column_paths]
            yield parquet(metadata=plain.metadata, read_dictionary=present) if present else plain
        except pa.ArrowException as error:
            raise InputError(f"{file.name}: not a readable Parquet file: {error}") from None


def survey(
    file: InputFile, folders: Mapping[str, str | None], wanted: Sequence[str] | None
) -> tuple[pa.Schema, Piece]:
    """A file's schema and row groups."""
    with opened(file) as parquet:
        schema, footer, paths = parquet.schema_arrow, parquet.metadata, parquet.reader.column_paths
    names = schema.names
    if len(set(names)) < len(names):
        raise InputError(f"{file.name}: two columns have the name {max(names, key=names.count)!r}")
    leaves = [leaf for leaf, path in enumerate(paths) if wanted is None or path[0] in wanted]
    groups, first_row = [], 0
    for number in range(footer.num_row_groups):
        group, stored, plain = footer.row_group(number), 0, 0
        for chunk in map(group.column, leaves):
            stored += chunk.total_compressed_size
            plain += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        if group.num_rows:
            groups.append(RowGroup(number, first_row, group.num_rows, stored, max(plain, group.num_rows)))
        first_row += group.num_rows
    folders = {name: value for name, value in folders.items() if name not in names}
    for name in folders:
        schema = schema.append(pa.field(name, pa.string()))
    return schema, Piece(file, folders, groups)


def schema_of(surveyed: Sequence[tuple[pa.Schema, Piece]], wanted: Sequence[str] | None) -> pa.Schema:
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


def plan_pieces(files: Sequence[Piece], split_size: int | str | None) -> list[Pieces]:
    """Row groups packed, in order, into splits of about `split_size` bytes once decompressed."""
    groups = [(number, group) for number, whole in enumerate(files) for group in whole.groups]
    splits = pack_splits(
        groups, lambda pair: pair[1].plain_bytes + _OPEN_COST * (not pair[1].number), split_size
    )
    return [
        Pieces(
            Piece(files[number].file, files[number].folders, [group for _, group in same])
            for number, same in groupby(split, lambda pair: pair[0])
        )
        for split in splits
    ]
