"""Lines of a CSV file cut into blocks of whole rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from daskmr.base.errors import InputError, Place
from daskmr.columns.buffers import Array
from daskmr.io.formats.csv.quotes import CR, LF, Dialect, Quotes
from daskmr.io.formats.csv.regular import has_simple_quotes
from daskmr.io.formats.numbered import Origins, place_of_line

STRAY_QUOTE = 'text follows a closing quote. Inside quotes, a quote is written twice, as "".'
OPEN_QUOTE = "a quote is never closed."


class Lines(NamedTuple):
    """Whole lines, with the byte offset and the place of the first."""

    data: bytes
    offset: int
    place: Place


@dataclass(frozen=True)
class RowBlock:
    """Whole rows. Row `n` is `data[bounds[n]:bounds[n + 1]]`, with its line end."""

    data: bytes
    offset: int
    origins: Origins
    #: For each bound, the lines before it. None if each line is a row, and then nobody need find the bounds.
    lines: Array | None = None
    #: What is wrong with the quotes of some rows.
    faults: dict[int, str] = field(default_factory=dict)

    @cached_property
    def bounds(self) -> Array:
        starts = np.append(0, _line_ends(self.data) + 1)
        return starts if self.lines is None else starts[self.lines]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def row(self, index: int) -> bytes:
        """A row without its line end."""
        return self.data[self.bounds[index] : self.bounds[index + 1]].rstrip(b"\r\n")

    def line(self, index: int) -> int:
        """The lines before a row."""
        return index if self.lines is None else int(self.lines[index])

    def place(self, index: int) -> Place:
        return place_of_line(self.origins, self.line(index))

    def first(self, count: int) -> RowBlock:
        """The block of the first rows."""
        lines = None if self.lines is None else self.lines[: count + 1]
        faults = {row: fault for row, fault in self.faults.items() if row < count}
        return RowBlock(self.data[: self.bounds[count]], self.offset, self.origins, lines, faults)

    def after(self, count: int) -> Lines:
        """The lines that follow the first rows."""
        cut = int(self.bounds[count])
        return Lines(self.data[cut:], self.offset + cut, self.place(count))


def rows_after_field(blocks: Iterator[Lines], dialect: Dialect, end: int | None) -> Iterator[Lines]:
    """Lines that start inside a quoted field, without the rest of its row. Nothing, if that passes `end`."""
    for data, offset, place in blocks:
        if end is not None and offset >= end:
            return
        rows = _cut(Lines(b'"' + dialect.delimiter.encode() + data, offset - 2, place), dialect, ended=False)
        if len(rows):
            yield rows.after(1)
            yield from blocks


def cut_rows(blocks: Iterable[Lines], dialect: Dialect, max_row_bytes: int) -> Iterator[RowBlock]:
    """The rows of consecutive lines, the first of which starts a row."""
    held: list[Lines] = []
    size = wanted = 0
    for block in blocks:
        held.append(block)
        size += len(block.data)
        if size > wanted:
            rows = _within_limit(_cut(_joined(held), dialect, ended=False), max_row_bytes)
            held, size = [], 0
            if rows.lines is not None and rows.bounds[-1] < len(rows.data):  # the last row is not whole yet
                held, rows = [rows.after(len(rows))], rows.first(len(rows))
                size = len(held[0].data)
            wanted = min(2 * size, max_row_bytes)  # so that a long row is not scanned often
            if rows.data:
                yield rows
    if size:
        yield _within_limit(_cut(_joined(held), dialect, ended=True), max_row_bytes)


def rows_of_files(files: Sequence[Lines], dialect: Dialect) -> RowBlock | None:
    """The rows of whole files as one block, unless a file's bad quotes could reach into the next."""
    bodies = [data if data.endswith(b"\n") else data + b"\n" for data, _, _ in files]
    rows = _cut(Lines(b"".join(bodies), 0, files[0].place), dialect, ended=True)
    starts = np.cumsum([0, *map(len, bodies[:-1])])
    firsts = np.searchsorted(rows.bounds, starts)
    if rows.faults or (rows.bounds[firsts] != starts).any():
        return None
    origins = [(rows.line(first), file.place) for first, file in zip(firsts.tolist(), files, strict=True)]
    return replace(rows, origins=origins)


def _joined(blocks: list[Lines]) -> Lines:
    return blocks[0]._replace(data=b"".join(block.data for block in blocks))


def _within_limit(rows: RowBlock, limit: int) -> RowBlock:
    if len(rows.data) > limit and len(
        too_long := np.flatnonzero(np.diff(rows.bounds, append=len(rows.data)) > limit)
    ):
        raise InputError(
            f"{rows.place(int(too_long[0]))}: the row is longer than max_row_bytes, {format_bytes(limit)}. "
            "Does it open a quote that is never closed?"
        )
    return rows


def _line_ends(data: bytes) -> Array:
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == LF
    if b"\r" in data:
        lone = codes == CR
        lone[:-1] &= ~is_end[1:]
        is_end |= lone
    return np.flatnonzero(is_end)


def _cut(block: Lines, dialect: Dialect, *, ended: bool) -> RowBlock:
    """The rows that end in a block. If the file has `ended`, whatever is left is a row too."""
    data = block.data if block.data.endswith((b"\n", b"\r")) else block.data + b"\n"
    if not dialect.has_quotes(data) or (
        not dialect.has_escapes(data) and has_simple_quotes(data, dialect.delimiter)
    ):
        return RowBlock(data, block.offset, [(0, block.place)])
    ends, quotes = _line_ends(data), Quotes(data, dialect)
    lines = np.flatnonzero(~quotes.enclose(ends))
    faults = dict.fromkeys(np.searchsorted(ends[lines], quotes.strays).tolist(), STRAY_QUOTE)
    faults.pop(len(lines), None)  # that row is not whole yet
    if ended and quotes.effect.from_outside:
        faults[len(lines)] = OPEN_QUOTE
        lines = np.append(lines, len(ends) - 1)
    return RowBlock(data, block.offset, [(0, block.place)], np.append(0, lines + 1), faults)
