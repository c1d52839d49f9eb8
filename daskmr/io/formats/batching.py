"""From the batches that a file's library decodes to rows of one schema, which know their places."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskmr.base import context
from daskmr.base.errors import InputError, JobError, Place
from daskmr.columns.buffers import Array, from_numpy, repeated
from daskmr.columns.limits import beyond_python, can_be_beyond_python
from daskmr.columns.tables import table_of
from daskmr.io.formats.numbered import NumberedRows
from daskmr.io.formats.pieces import Piece

BATCH_BYTES = 4 * 2**20
MAX_BATCH_ROWS = 2**16


class Decoded(NamedTuple):
    piece: Piece
    #: With the file's own names and types.
    batch: pa.RecordBatch
    place: Place
    #: About the bytes that its values take.
    size: int
    #: The rows of the whole file that its table has deleted, in order.
    deleted: Array | None = None


def numbered(schema: pa.Schema, decoded: Iterable[Decoded], most_rows: int) -> Iterator[NumberedRows]:
    """Small files and row groups are joined into one batch."""
    held: list[Decoded] = []
    rows = size = 0
    for one in decoded:
        held.append(one)
        rows, size = rows + one.batch.num_rows, size + one.size
        if rows >= min(most_rows, MAX_BATCH_ROWS // 2) or 2 * size >= BATCH_BYTES:
            yield from _joined(schema, held)
            held, rows, size = [], 0, 0
    if rows:
        yield from _joined(schema, held)


def _joined(schema: pa.Schema, held: list[Decoded]) -> Iterator[NumberedRows]:
    table = pa.Table.from_batches([batch for one in held for batch in _fitted(one, schema)])
    table = table.combine_chunks() if held[1:] else table
    starts = accumulate((len(one.batch) for one in held), initial=0)
    origins = [(start, one.place) for start, one in zip(starts, held, strict=False)]
    rows = NumberedRows(table, held[0].place, origins=origins, lines=range(len(table)))
    if any(one.deleted is not None for one in held):
        kept = np.concatenate(list(map(_kept, held)))
        rows.table, rows.lines = table.filter(from_numpy(kept)), np.flatnonzero(kept)  # type: ignore[assignment]
    if len(rows):
        yield rows


def _kept(decoded: Decoded) -> Array:
    kept, first = np.ones(len(decoded.batch), bool), decoded.place.number - 1
    if decoded.deleted is not None:
        start, end = np.searchsorted(decoded.deleted, [first, first + len(kept)])
        kept[decoded.deleted[start:end] - first] = False
    return kept


def _fitted(decoded: Decoded, schema: pa.Schema) -> list[pa.RecordBatch]:
    """A batch with the schema's types, and with the columns that its file lacks or its folders hold."""
    piece, batch = decoded.piece, decoded.batch
    if not piece.columns and batch.schema == schema:
        return [batch]
    fields, stored = {}, set(batch.schema.names)
    for name, kind in zip(schema.names, schema.types, strict=True):
        if name in piece.folders:
            value = piece.folders[name]
            is_text = isinstance(value, str | None)
            fields[name] = (
                repeated(value, len(batch)) if is_text else pa.repeat(pa.scalar(value, kind), len(batch))
            )
        elif name in piece.columns:
            fields[name] = piece.columns[name].of(batch, name, decoded.place)
        else:
            fields[name] = batch.column(name) if name in stored else pa.nulls(len(batch))
    try:
        return table_of(fields, schema).combine_chunks().to_batches()
    except JobError as error:
        raise InputError(f"{piece.file.name} does not match the other files: {error}") from None


def reject_misfits(rows: NumberedRows) -> None:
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
        rows.table, rows.lines = table.filter(from_numpy(good)), np.asarray(rows.lines)[good].tolist()
