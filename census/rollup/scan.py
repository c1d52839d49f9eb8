"""The map side: choose the rows that a job needs, and check their codes and cells."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import daskmr as mr

from ..arrays import Array, as_binary, decode, distinct_texts, from_bytes, from_numpy, run_starts
from ..geography.keys import AreaRows, key_within, keys_of
from ..geography.levels import COUNTY, NATION, SUBDIVISION, SUBDIVISION_AS_PART, rolls_up
from ..layouts.columns import Binding
from ..layouts.table import Part, TableBatch
from ..variables.cells import BadCell, apply_notes, has_number, parse_column, parse_margins
from ..variables.measures import Kind
from . import counting
from .chunks import CheckedRows, Packed, in_buckets
from .counting import count_rows
from .inputs import Query, TableReading

# Gathered before they are cut into buckets, or a file in no order would make a great many small chunks.
_CELLS_GATHERED = 1 << 19
_TOTAL_ROW = re.compile(r"(grand |sub ?)?totals?:?|sum|all|united states|u\.?s\.?a?", re.IGNORECASE)


class TaskParts(list[tuple[TableReading, Part]]):
    """What one map task reads."""

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(reading.name for reading, _ in self))


def scan(query: Query, split: TaskParts) -> Iterator[list[tuple[str, Packed]]]:
    """Yield the rows as lists of (bucket, packed chunk) pairs."""
    for reading, part in split:
        gathered: list[CheckedRows] = []
        for batch in part.read():
            try:
                gathered += _chunks(query, reading, batch)
            except BadCell as bad:
                assert bad.column is not None
                place = f"{batch.locate(bad.row, bad.column)}, column {reading.titles[bad.column]}"
                raise mr.InputError(f"{place}: {bad.problem}.") from None
            if (
                sum(len(chunk.keys) + chunk.values.size + 8 * len(chunk.names) for chunk in gathered)
                > _CELLS_GATHERED
            ):
                yield list(in_buckets(gathered))
                gathered = []
        yield list(in_buckets(gathered))


def _chunks(query: Query, reading: TableReading, batch: TableBatch) -> Iterator[CheckedRows]:
    """The wanted rows: a chunk of those that nest in counties and states, and one of those that do not."""
    groups = _wanted_rows(query, reading, batch)
    for nested in (True, False):
        if not (alike := [rows for rows in groups if (rows.level.depth is not None) == nested]):
            continue
        keys = np.concatenate([keys_of(rows) for rows in alike])
        positions = np.concatenate([rows.positions for rows in alike])
        in_order = len(alike) == 1 and not (keys[1:] < keys[:-1]).any()
        if not in_order:
            order = np.argsort(keys, kind="stable")
            keys, positions = keys[order], positions[order]
        every_row = in_order and len(positions) == _length(batch)
        cells = _cells(query, reading, batch, None if every_row else positions)
        _check_year(reading, batch, positions)
        yield CheckedRows(
            reading.name,
            tuple(reading.bindings),
            keys,
            *cells,
            *_names(query, reading, batch, keys, positions),
        )


def _length(batch: TableBatch) -> int:
    return len(next(iter(batch.columns.values())))


def _wanted_rows(query: Query, reading: TableReading, batch: TableBatch) -> list[AreaRows]:
    groups = reading.geography.rows(batch.columns)
    count_rows(counting.READ, _length(batch))
    if sum(len(rows.positions) for rows in groups) < _length(batch):
        _check_rows_without_area(reading, batch, groups)
    wanted = []
    for rows in groups:
        size = len(rows.positions)
        if not rows.whole:
            count_rows(counting.COMPONENT, size)
        elif query.level and not rolls_up(rows.level, query.level):
            count_rows(counting.OTHER_LEVEL, size)
        else:
            if (chosen := query.in_states(rows)) is not None:
                rows = rows.where(chosen)
                fate = counting.OUTSIDE_NATION if query.level == NATION else counting.OTHER_STATE
                count_rows(fate, size - len(rows.positions))
            if rows.level == SUBDIVISION and query.level not in (None, SUBDIVISION):
                rows = rows._replace(level=SUBDIVISION_AS_PART)
            if not reading.bindings:
                count_rows(counting.ONLY_NAMES, len(rows.positions))
            wanted += [rows] if len(rows.positions) else []
    return wanted


def _check_rows_without_area(reading: TableReading, batch: TableBatch, groups: list[AreaRows]) -> None:
    """Blank rows, repeated headers, footnotes and a spreadsheet's total may lack a code. No other row may."""
    unread = np.ones(_length(batch), bool)
    for rows in groups:
        unread[rows.positions] = False
    positions = np.flatnonzero(unread)
    taken = {column: as_binary(array.take(from_numpy(positions))) for column, array in batch.columns.items()}
    texts = {column: [decode(cell).strip() for cell in array.to_pylist()] for column, array in taken.items()}
    figures = [term.value for binding in reading.bindings.values() for term in binding.terms]
    codes = reading.geography.code_columns
    for i, position in enumerate(positions):
        has_figure = any(re.match(r"[-+$.]?\d", texts[column][i]) for column in figures)
        is_total = any(_TOTAL_ROW.fullmatch(cells[i]) for cells in texts.values())
        if has_figure and not is_total:
            code = ", ".join(texts[column][i][:40] for column in reversed(codes))
            problem = (
                f"{code!r} is not an area's code" if code.strip(", ") else "the row has figures but no code"
            )
            raise BadCell(int(position), problem, codes[0])
    count_rows(counting.NO_AREA, len(positions))


def _check_year(reading: TableReading, batch: TableBatch, positions: Array) -> None:
    if (column := reading.geography.year) is None:
        return
    texts, places = distinct_texts(batch.columns[column])
    other = np.array([text.strip() != reading.year for text in texts])[places[positions]]
    if other.any():
        row = int(positions[other].min())
        problem = (
            f"the rows above are from {decode(reading.year)}, this one from {decode(texts[places[row]])!r}"
        )
        raise BadCell(
            row, f"{problem}. Figures of different years cannot be added or ranked together", column
        )


def _cells(
    query: Query, reading: TableReading, batch: TableBatch, positions: Array | None
) -> tuple[Array, Array, Array | None]:
    shape = len(reading.bindings), _length(batch) if positions is None else len(positions)
    values, flags = np.empty(shape), np.empty(shape, np.uint8)
    margins = np.full(shape, np.nan) if query.has_margins else None
    for line, (measure, binding) in enumerate(reading.bindings.items()):
        values[line], flags[line], margin = _measure(binding, query.kinds[measure], batch, positions)
        if margins is not None and margin is not None:
            margins[line] = margin
    return values, flags, margins


def _measure(
    binding: Binding, kind: Kind, batch: TableBatch, positions: Array | None
) -> tuple[Array, Array, Array | None]:
    def cells(column: int) -> pa.Array:
        return (
            batch.columns[column] if positions is None else batch.columns[column].take(from_numpy(positions))
        )

    terms = []
    for term in binding.terms:
        column = term.value
        try:
            values, flags = parse_column(cells(column), count=kind == Kind.COUNT)
            if term.note is not None:
                flags = apply_notes(cells(term.note), flags)
            margins = None
            if term.margin is not None:
                margins = parse_margins(cells(column := term.margin), values, flags)
        except BadCell as bad:
            raise BadCell(
                bad.row if positions is None else int(positions[bad.row]), bad.problem, column
            ) from None
        terms.append((values, flags, margins))
    values, flags, margins = terms[0]
    for more, more_flags, more_margins in terms[1:]:
        if margins is not None and more_margins is not None:
            both_zero = (values == 0) & (more == 0)
            margins = np.where(both_zero, np.maximum(margins, more_margins), np.hypot(margins, more_margins))
        values, flags = values + more, np.where(has_number(flags), np.maximum(flags, more_flags), flags)
    return values, flags, margins


def _names(
    query: Query, reading: TableReading, batch: TableBatch, keys: Array, positions: Array
) -> tuple[Array, pa.Array]:
    """One name for each area of the result is enough: that of the first row in it."""
    geography, level, nested = reading.geography, query.level, keys.dtype.kind == "i"
    name_keys, names = [keys[:0]], [from_bytes([])]
    if geography.name is not None:
        firsts = run_starts(key_within(keys, level)) if level and nested else np.arange(len(keys))
        name_keys.append(keys[firsts])
        names.append(as_binary(batch.columns[geography.name].take(from_numpy(positions[firsts]))))
    if geography.county_name is not None and nested:
        counties = key_within(keys, COUNTY)
        firsts = run_starts(counties)
        name_keys.append(counties[firsts])
        names.append(as_binary(batch.columns[geography.county_name].take(from_numpy(positions[firsts]))))
    return np.concatenate(name_keys), pa.concat_arrays(names)
