"""Where the rows of a CSV file end, found exactly from any line of it.

A line starts either inside a quoted field or outside one. What a run of quotes does to that depends only on
its length and on the byte before it:

- a run of even length changes nothing, since it is escaped quotes or an empty field;
- an odd run after a delimiter or line end opens a field if none is open, and otherwise closes it;
- an odd run anywhere else closes the open field, or is plain text, as in `5" nail`. Either way none is open.

So any stretch of lines has an `Effect` that is found without knowing what came before it, and the effects
of a file's splits, taken in order, say how each split starts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from dask.utils import format_bytes

from daskmr.data.columns import Array
from daskmr.errors import InputError, Place

_QUOTE, _LF, _CR = b'"\n\r'
_BLOCK_BYTES = 2**20


class Lines(NamedTuple):
    """Whole lines, with the byte offset and the place of the first."""

    data: bytes
    offset: int
    place: Place


class Effect(NamedTuple):
    """Whether a quoted field is open after some lines. Index it by whether one was open before them."""

    from_outside: bool = False
    from_inside: bool = True

    def then(self, later: Effect) -> Effect:
        return Effect(later[self.from_outside], later[self.from_inside])


class _Quotes:
    """The runs of quotes in lines that start outside a field."""

    def __init__(self, codes: Array, delimiter: str) -> None:
        quotes = np.flatnonzero(codes == _QUOTE)
        apart = np.ones(len(quotes) + 1, bool)
        apart[1:-1] = np.diff(quotes) != 1
        firsts, self.lasts = quotes[apart[:-1]], quotes[apart[1:]]
        ends_field = np.zeros(256, bool)
        ends_field[[ord(delimiter), _LF, _CR]] = True
        odd = (self.lasts - firsts) & 1 == 0
        leading = ends_field[codes[firsts - 1]] | (firsts == 0)
        toggles, resets = np.cumsum(odd & leading), odd & ~leading
        self.forgets_start = bool(resets.any())
        #: Whether a field is open before each run, and after the last.
        self.inside = np.zeros(len(firsts) + 1, bool)
        self.inside[1:] = (toggles - np.maximum.accumulate(toggles * resets)) & 1
        closing = self.lasts[np.where(self.inside[:-1], odd, leading & ~odd)]
        #: Closing quotes that more text follows.
        self.strays = closing[~ends_field[codes.take(closing + 1, mode="clip")] & (closing + 1 < len(codes))]


def effect_of(blocks: Iterable[Lines], delimiter: str) -> Effect:
    """The effect of consecutive blocks of lines."""
    effect = Effect()
    for data, _, _ in blocks:
        if b'"' in data:
            quotes = _Quotes(np.frombuffer(data, np.uint8), delimiter)
            inside = bool(quotes.inside[-1])
            effect = effect.then(Effect(inside, inside if quotes.forgets_start else not inside))
    return effect


@dataclass(frozen=True)
class RowBlock:
    """Whole rows. Row `n` is `data[bounds[n]:bounds[n + 1]]`, with its line end."""

    data: bytes
    offset: int
    first: Place
    bounds: Array
    #: For each bound, the lines before it.
    lines: Array
    #: What is wrong with the quotes of some rows.
    faults: dict[int, str]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def row(self, index: int) -> bytes:
        """A row without its line end."""
        return self.data[self.bounds[index] : self.bounds[index + 1]].rstrip(b"\r\n")

    def place(self, index: int) -> Place:
        return replace(self.first, number=self.first.number + int(self.lines[index]))

    def joined(self, rows: Array) -> bytes:
        """The bytes of some rows, given in ascending order."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []
        return b"".join(self.data[self.bounds[run[0]] : self.bounds[run[-1] + 1]] for run in runs)


def rows_after_field(blocks: Iterator[Lines], delimiter: str, end: int | None) -> Iterator[Lines]:
    """Lines that start inside a quoted field, without the rest of its row. Nothing, if that passes `end`."""
    for data, offset, place in blocks:
        if end is not None and offset >= end:
            return
        rows = _cut(Lines(b'"' + delimiter.encode() + data, offset - 2, place), delimiter, ended=False)
        if len(rows):
            yield _after(rows, 1)
            yield from blocks


def cut_rows(blocks: Iterable[Lines], delimiter: str, max_row_bytes: int) -> Iterator[RowBlock]:
    """The rows of consecutive lines, the first of which starts a row."""
    held: list[bytes] = []
    size, wanted = 0, min(_BLOCK_BYTES, max_row_bytes)
    start: Lines | None = None
    for block in blocks:
        start = start or block
        held.append(block.data)
        size += len(block.data)
        if size > wanted:
            rows = _cut(start._replace(data=b"".join(held)), delimiter, ended=False)
            yield from _within_limit(rows, max_row_bytes)
            start = _after(rows, len(rows))
            held, size = [start.data], len(start.data)
            wanted = min(
                max(_BLOCK_BYTES, 2 * size), max_row_bytes
            )  # so that a long row is not scanned often
    if start and size:
        yield from _within_limit(
            _cut(start._replace(data=b"".join(held)), delimiter, ended=True), max_row_bytes
        )


def _after(rows: RowBlock, count: int) -> Lines:
    cut = int(rows.bounds[count])
    return Lines(rows.data[cut:], rows.offset + cut, rows.place(count))


def _within_limit(rows: RowBlock, limit: int) -> Iterator[RowBlock]:
    too_long = np.flatnonzero(np.diff(rows.bounds, append=len(rows.data)) > limit)
    if len(too_long):
        raise InputError(
            f"{rows.place(too_long[0])}: the row is longer than max_row_bytes, {format_bytes(limit)}. "
            "Does it open a quote that is never closed?"
        )
    if len(rows):
        yield rows


def _cut(block: Lines, delimiter: str, *, ended: bool) -> RowBlock:
    """The rows that end in a block. If the file has `ended`, whatever is left is a row too."""
    data = block.data + b"\n" if ended and not block.data.endswith((b"\n", b"\r")) else block.data
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == _LF
    if b"\r" in data:
        lone = codes == _CR
        lone[:-1] &= ~is_end[1:]
        is_end |= lone
    ends = np.flatnonzero(is_end)
    lines = np.arange(len(ends))
    faults = {}
    if b'"' in data:
        quotes = _Quotes(codes, delimiter)
        lines = np.flatnonzero(~quotes.inside[np.searchsorted(quotes.lasts, ends)])
        stray = 'text follows a closing quote. Inside quotes, a quote is written twice, as "".'
        faults = dict.fromkeys(np.searchsorted(ends[lines], quotes.strays).tolist(), stray)
        faults.pop(len(lines), None)  # that row is not whole yet
        if ended and quotes.inside[-1]:
            faults[len(lines)] = "a quote is never closed."
            lines = np.append(lines, len(ends) - 1)
    return RowBlock(
        data, block.offset, block.place, np.append(0, ends[lines] + 1), np.append(0, lines + 1), faults
    )
