"""Reading Parquet by row group, under one schema for all the files."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

import numpy as np
import pyarrow as pa

from daskmr.base import context, counters
from daskmr.base.errors import InputError, JobError, Place
from daskmr.columns.arrays import family_of
from daskmr.columns.buffers import from_numpy, repeated
from daskmr.columns.limits import beyond_python, can_be_beyond_python, fits_python
from daskmr.columns.memory import batch_scale
from daskmr.columns.tables import table_of
from daskmr.io.formats.numbered import NumberedRows
from daskmr.io.formats.parquet.decoding import BATCH_BYTES, Decoder
from daskmr.io.formats.parquet.footers import Piece, RowGroup, opened, row_groups, source_of
from daskmr.io.storage.files import read_ahead

_MAX_BATCH_ROWS = 2**16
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
        for rows in read_pieces(pa.schema(fields), pieces, _MAX_BATCH_ROWS * scale**2, BATCH_BYTES * scale):
            _reject_misfits(rows)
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

    plain = {name for name in names if [name] in paths and pa.types.is_temporal(schema.field(name).type)}
    return names - {name for name in plain if all(fits(name, group) for group in piece.groups)}


def _repetitive(piece: Piece) -> set[str]:
    """The columns that are stored in fewer bytes than the lengths of their values would take."""
    with opened(piece.file) as parquet:
        group = parquet.metadata.row_group(piece.groups[0].number if piece.groups else 0)
    if group.num_rows < _FEWEST_ROWS_FOR_A_DICTIONARY:
        return set()
    chunks = map(group.column, range(group.num_columns))
    return {
        chunk.path_in_schema
        for chunk in chunks
        if chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * chunk.num_values
    }


def read_pieces(
    schema: pa.Schema,
    pieces: Sequence[Piece],
    most_rows: int = _MAX_BATCH_ROWS,
    most_bytes: int = BATCH_BYTES,
) -> Iterator[NumberedRows]:
    """The schema's columns of some pieces. Small files and row groups are joined into one batch."""
    held: list[tuple[pa.RecordBatch, Place]] = []
    rows = size = 0
    for batch, place, plain_bytes in _batches(schema, pieces, most_rows, most_bytes):
        held.append((batch, place))
        rows, size = rows + batch.num_rows, size + plain_bytes
        if rows >= min(most_rows, _MAX_BATCH_ROWS // 2) or 2 * size >= BATCH_BYTES:
            yield _joined(held)
            held, rows, size = [], 0, 0
    if held:
        yield _joined(held)


def _joined(held: list[tuple[pa.RecordBatch, Place]]) -> NumberedRows:
    batches, places = zip(*held, strict=True)
    table = pa.Table.from_batches(batches)
    table = table.combine_chunks() if batches[1:] else table
    origins = list(zip(accumulate(map(len, batches), initial=0), places, strict=False))
    return NumberedRows(table, places[0], origins=origins, lines=range(len(table)))


def _batches(
    schema: pa.Schema, pieces: Sequence[Piece], most_rows: int, most_bytes: int
) -> Iterator[tuple[pa.RecordBatch, Place, int]]:
    """Batches of the schema, each with its place and about its size."""
    names = schema.names
    dictionary = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    for number, piece in enumerate(read_ahead(pieces)):
        with source_of(piece.file) as source:
            decoder = Decoder(piece.file, source, names, dictionary, most_bytes)
            stored = decoder.names
            groups = piece.groups or row_groups(decoder.parquet, stored)
            rows = unread = sum(group.rows for group in groups)
            for group in groups:
                done = 0
                for batch, size in decoder.batches(group, most_rows):
                    place, count = Place(piece.file.name, group.first_row + done + 1, "row"), batch.num_rows
                    before, done = group.stored_bytes * done // group.rows, done + count
                    counters.count(counters.BYTES_READ, group.stored_bytes * done // group.rows - before)
                    unread -= count
                    context.current().input_read = (number + 1 - unread / rows) / len(pieces)
                    for fitted in (
                        [batch] if batch.schema == schema else _fitted(batch, stored, piece, schema)
                    ):
                        yield fitted, place, size


def _fitted(
    batch: pa.RecordBatch, stored: list[str], piece: Piece, schema: pa.Schema
) -> list[pa.RecordBatch]:
    """A batch with the schema's types, and with the columns that its file lacks or its folders hold."""
    fields = {name: batch.column(name) for name in stored}
    for name in set(schema.names) - fields.keys():
        fields[name] = repeated(piece.folders.get(name), len(batch))
    try:
        return table_of(fields, schema).combine_chunks().to_batches()
    except JobError as error:
        raise InputError(f"{piece.file.name} does not match the other files: {error}") from None


def _reject_misfits(rows: NumberedRows) -> None:
    """Take out the rows that Python cannot hold, as bad records."""
    table = rows.table
    faults: dict[int, pa.Field] = {}
    for number, field in reversed(list(enumerate(table.schema))):
        if not (pa.types.is_integer(field.type) or pa.types.is_floating(field.type)):
            most = context.current().max_bad_records + 1
            faults |= dict.fromkeys(beyond_python(table.column(number), most), field)
    for row, field in sorted(faults.items()):
        is_text = not can_be_beyond_python(field.type)
        problem = "text that is not UTF-8" if is_text else "a value past Python's range, such as infinity"
        error = f"column {field.name!r}, of type {field.type}, has {problem}. To leave it out, pass columns=."
        context.current().reject(rows.place(row), f"{field.name}: {field.type}", error)
    if faults:
        good = ~np.isin(np.arange(len(table)), list(faults))
        rows.table, rows.lines = table.filter(from_numpy(good)), np.flatnonzero(good).tolist()
