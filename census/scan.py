"""The map side: check a batch's cells, and pack its rows for the shuffle in buckets of counties."""

import pickle
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import daskmr as mr

from . import counting
from .arrays import Array, as_binary, decode, distinct_texts, from_bytes, from_numpy, run_starts
from .cells import BadCell, apply_notes, has_number, parse_column, parse_margins
from .codes import Rows, key_within, keys_of
from .columns import Binding
from .counting import count_rows
from .layouts.table import Batch, Part
from .levels import COUNTY, NATION, SUBDIVISION, SUBDIVISION_AS_PART, rolls_up
from .measures import Kind
from .plan import Query, Reading

_COUNTIES_IN_A_BUCKET = 32
_COUNTY_DIGIT = 10**11
_TOTAL_ROW = re.compile(r"(grand |sub ?)?totals?:?|sum|all|united states|u\.?s\.?a?", re.IGNORECASE)


class Chunk(NamedTuple):
    """Rows of one table in key order. The arrays of cells have a line for each of `measures`."""

    source: str
    measures: tuple[int, ...]
    keys: Array
    values: Array
    flags: Array
    margins: Array | None
    name_keys: Array
    names: pa.Array

    def pack(self) -> bytes:
        """Neighbouring codes differ by little and most counts are small, so a row takes about a byte."""
        slim = self._replace(values=_narrowed(self.values))
        if self.keys.dtype.kind == "i":
            slim = slim._replace(keys=np.diff(self.keys, prepend=0))
        raw = pickle.dumps(slim, protocol=5)
        return len(raw).to_bytes(8, "little") + pa.compress(raw, "lz4", asbytes=True)

    @staticmethod
    def unpack(packed: bytes) -> "Chunk":
        size = int.from_bytes(packed[:8], "little")
        chunk: Chunk = pickle.loads(pa.decompress(memoryview(packed)[8:], size, "lz4"))
        return chunk._replace(keys=np.cumsum(chunk.keys)) if chunk.keys.dtype.kind == "i" else chunk


def _narrowed(values: Array) -> Array:
    """The same numbers in as few bytes as hold them exactly."""
    if values.size and 0 <= values.min() <= (largest := values.max()):
        narrow = values.astype(np.min_scalar_type(int(largest)))
        return narrow if (narrow == values).all() else values
    return values


class Split(list[tuple[Reading, Part]]):
    """What one map task reads."""

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(reading.name for reading, _ in self))


def scan(query: Query, split: Split) -> Iterator[list[tuple[str, bytes]]]:
    """Yield each batch as (bucket, packed chunk) pairs. An area always gets the same bucket."""
    for reading, part in split:
        for batch in part.read():
            try:
                yield [(bucket, chunk.pack()) for bucket, chunk in _chunks(query, reading, batch)]
            except BadCell as bad:
                assert bad.column is not None
                place = f"{batch.locate(bad.row, bad.column)}, column {reading.titles[bad.column]}"
                raise mr.InputError(f"{place}: {bad.problem}.") from None


def _chunks(query: Query, reading: Reading, batch: Batch) -> Iterator[tuple[str, Chunk]]:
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
        values, flags, margins = _cells(query, reading, batch, None if every_row else positions)
        _check_year(reading, batch, positions)
        buckets = keys // (_COUNTIES_IN_A_BUCKET * _COUNTY_DIGIT) if nested else keys.astype("S5")
        for start, stop in pairwise([*run_starts(buckets), len(keys)]):
            span = slice(start, stop)
            yield (
                f"{buckets[start]:05}" if nested else f"level {decode(buckets[start])}",
                Chunk(
                    reading.name,
                    tuple(reading.bindings),
                    keys[span] if reading.bindings else keys[:0],
                    values[:, span],
                    flags[:, span],
                    None if margins is None else margins[:, span],
                    *_names(query, reading, batch, keys[span], positions[span]),
                ),
            )


def _length(batch: Batch) -> int:
    return len(next(iter(batch.columns.values())))


def _wanted_rows(query: Query, reading: Reading, batch: Batch) -> list[Rows]:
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


def _check_rows_without_area(reading: Reading, batch: Batch, groups: list[Rows]) -> None:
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


def _check_year(reading: Reading, batch: Batch, positions: Array) -> None:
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
    query: Query, reading: Reading, batch: Batch, positions: Array | None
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
    binding: Binding, kind: Kind, batch: Batch, positions: Array | None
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
    query: Query, reading: Reading, batch: Batch, keys: Array, positions: Array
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
