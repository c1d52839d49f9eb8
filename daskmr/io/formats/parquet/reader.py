"""Reading Parquet by row group, under one schema for all the files."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from daskmr.base import context, counters
from daskmr.base.errors import Place
from daskmr.columns.arrays import family_of
from daskmr.columns.buffers import from_numpy
from daskmr.columns.limits import can_be_beyond_python, fits_python
from daskmr.columns.memory import batch_scale
from daskmr.io.formats.batching import BATCH_BYTES, MAX_BATCH_ROWS, Decoded, numbered, reject_misfits
from daskmr.io.formats.numbered import NumberedRows
from daskmr.io.formats.parquet.decoding import Decoder
from daskmr.io.formats.parquet.footers import opened, row_groups
from daskmr.io.formats.pieces import Piece, RowGroup, source_of
from daskmr.io.formats.snapshots.files import TableFile
from daskmr.io.storage.files import read_ahead

_FEWEST_ROWS_FOR_A_DICTIONARY = 2**12


@dataclass(frozen=True)
class ParquetReader:
    """Reads pieces as rows of one schema."""

    schema: pa.Schema

    takes_columns: ClassVar = True

    def __call__(
        self, pieces: Sequence[Piece], columns: Sequence[str] | None = None
    ) -> Iterator[NumberedRows]:
        """The rows have only `columns`, or the first if that is empty. The same dates are bad either way.

        With `columns`, text that has few distinct values comes as dictionary arrays.
        """
        used = set(self.schema.names if columns is None else columns or self.schema.names[:1])
        checked = {one.name for one in self.schema if one.name not in used and can_be_beyond_python(one.type)}
        checked = {name for piece in pieces for name in _may_not_fit(piece, checked)} if checked else checked
        fields = [field for field in self.schema if field.name in used or field.name in checked]
        if columns is not None and pieces:
            fields = with_dictionaries(fields, _repetitive(pieces[0]))
        # Functions on columns have a cost for each batch, and make no Python object for each row.
        scale = 1 if columns is None else batch_scale()
        for rows in read_pieces(pa.schema(fields), pieces, MAX_BATCH_ROWS * scale**2, BATCH_BYTES * scale):
            reject_misfits(rows)
            if checked:
                rows.table = rows.table.select([field.name for field in fields if field.name in used])
            yield rows


def with_dictionaries(fields: Iterable[pa.Field], names: Container[str]) -> list[pa.Field]:
    """Fields in which these columns of text are dictionaries."""
    kind = pa.dictionary(pa.int32(), pa.string())
    return [
        one.with_type(kind) if one.name in names and family_of(one.type) == "text" else one for one in fields
    ]


def _may_not_fit(piece: Piece, names: set[str]) -> set[str]:
    """Of some columns of dates and times, those whose statistics do not show that Python has every value."""
    if piece.groups is None:
        return names  # reading them costs less than opening the file again
    with opened(piece.file) as parquet:
        schema, footer, paths = parquet.schema_arrow, parquet.metadata, parquet.reader.column_paths

    def fits(name: str, group: RowGroup) -> bool:
        known = footer.row_group(group.number).column(paths.index([name])).statistics
        if not (
            known and known.has_min_max and known.physical_type == f"INT{schema.field(name).type.bit_width}"
        ):
            return False
        ends = np.array([known.min_raw, known.max_raw], known.physical_type.lower())
        return fits_python(from_numpy(ends).view(schema.field(name).type))

    stored = names - piece.columns.keys()
    plain = {name for name in stored if [name] in paths and pa.types.is_temporal(schema.field(name).type)}
    return names - {name for name in plain if all(fits(name, group) for group in piece.groups)}


def _repetitive(piece: Piece) -> set[str]:
    """The columns that are stored in fewer bytes than the lengths of their values would take."""
    with opened(piece.file) as parquet:
        group = parquet.metadata.row_group(piece.groups[0].number if piece.groups else 0)
    if group.num_rows < _FEWEST_ROWS_FOR_A_DICTIONARY:
        return set()
    chunks = map(group.column, range(group.num_columns))
    names = {column.stored: name for name, column in piece.columns.items()}
    return {
        names.get(chunk.path_in_schema, chunk.path_in_schema)
        for chunk in chunks
        if chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * chunk.num_values
    }


def read_pieces(
    schema: pa.Schema,
    pieces: Sequence[Piece],
    most_rows: int = MAX_BATCH_ROWS,
    most_bytes: int = BATCH_BYTES,
) -> Iterator[NumberedRows]:
    """The schema's columns of some pieces."""
    return numbered(schema, _decoded(schema, pieces, most_rows, most_bytes), most_rows)


def _decoded(
    schema: pa.Schema, pieces: Sequence[Piece], most_rows: int, most_bytes: int
) -> Iterator[Decoded]:
    names = schema.names
    dictionary = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    for number, piece in enumerate(read_ahead(pieces)):
        deleted = piece.file.deleted_rows() if isinstance(piece.file, TableFile) else None
        with source_of(piece.file, "Parquet") as source:
            decoder = Decoder(piece.file, source, piece.stored(names), piece.stored(dictionary), most_bytes)
            groups = piece.groups or row_groups(decoder.parquet, decoder.names)
            rows = unread = sum(group.rows for group in groups)
            for group in groups:
                done = 0
                for batch, size in decoder.batches(group, most_rows):
                    first, count = group.first_row + done, batch.num_rows
                    before, done = group.stored_bytes * done // group.rows, done + count
                    counters.count(counters.BYTES_READ, group.stored_bytes * done // group.rows - before)
                    unread -= count
                    context.current().input_read = (number + 1 - unread / rows) / len(pieces)
                    yield Decoded(piece, batch, Place(piece.file.name, first + 1, "row"), size, deleted)
