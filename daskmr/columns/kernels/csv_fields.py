"""The fields of regular CSV text, 64 bytes at a time: each byte has a bit in a word.

A kernel for a whole text gets its `tail` too: the bytes after its last whole 64, filled up with line feeds.
"""

from __future__ import annotations

from daskmr.columns.kernels.intrinsics import count_ones, equal_mask, trailing_zeros
from daskmr.columns.kernels.native import U64, Kernel, Pointer, Word, helper
from daskmr.columns.kernels.strings import copy_in_order
from daskmr.columns.kernels.words import write_positions

QUOTE, LF, CR = b'"\n\r'


@helper
def _inside(quotes: Word, was_inside: Word) -> Word:
    """The bytes at which an odd number of quotes have come."""
    for power in range(6):
        quotes ^= quotes << U64(1 << power)
    return quotes ^ (U64(0) - was_inside)


@Kernel
def simple_quotes(text: Pointer, length: int, tail: Pointer, delimiter: int) -> int:
    """1 if quotes stand only round whole fields or doubled inside them, and hold no line end."""
    one, top = U64(1), U64(63)
    was_inside, was_edge, was_closing, faults = U64(0), one, U64(0), U64(0)
    for position in range(0, length + 1, 64):
        source, at = (text, position) if position + 64 <= length else (tail, 0)
        quotes = equal_mask(source, at, QUOTE)
        ends = equal_mask(source, at, LF) | equal_mask(source, at, CR)
        edges = quotes | ends | equal_mask(source, at, delimiter)
        inside = _inside(quotes, was_inside)
        closing = quotes & ~inside
        faults |= inside & (ends | quotes & ~(edges << one | was_edge))
        faults |= (closing << one | was_closing) & ~edges
        was_inside ^= U64(count_ones(quotes) & 1)
        was_edge, was_closing = edges >> top, closing >> top
    return int(faults == 0)


@Kernel
def field_ends(
    text: Pointer,
    length: int,
    tail: Pointer,
    delimiter: int,
    quoted: int,
    width: int,
    ends: Pointer,
    doubled: Pointer,
) -> int:
    """Note where each field of a text with simple quotes ends, after a first entry of -1.

    It returns the rows, or -1 unless every line has `width` fields and ends in LF or CRLF.
    `doubled[0]` is set to whether any field has a quote inside it.
    """
    one, top = U64(1), U64(63)
    was_inside, was_return, lone_returns = U64(0), U64(0), U64(0)
    was_closing, pairs = U64(0), U64(0)
    ends[0], written, rows = -1, 1, 0
    for position in range(0, length, 64):
        source, at = (text, position) if position + 64 <= length else (tail, 0)
        real = ~U64(0) >> U64(max(position + 64 - length, 0))
        quotes = equal_mask(source, at, QUOTE) if quoted else U64(0)
        feeds, returns = equal_mask(source, at, LF) & real, equal_mask(source, at, CR)
        outside = ~_inside(quotes, was_inside)
        delimiters, closing = equal_mask(source, at, delimiter) & outside, quotes & outside
        pairs |= (closing << one | was_closing) & quotes
        written = write_positions(delimiters | feeds, position, ends, written)
        rows += count_ones(feeds)
        lone_returns |= (returns << one | was_return) & ~feeds
        was_inside ^= U64(count_ones(quotes) & 1)
        was_return, was_closing = returns >> top, closing >> top
    doubled[0] = pairs != 0
    if lone_returns | was_return or written != 1 + rows * width:
        return -1
    for row in range(1, rows + 1):
        if text[ends[row * width]] != LF:
            return -1
    return rows


@Kernel
def copy_cells(
    text: Pointer, length: int, ends: Pointer, rows: int, width: int, column: int, quoted: int, doubled: int,
    offsets: Pointer, data: Pointer,
) -> int:  # fmt: skip
    """Lay one column's cells end to end, without their quotes. It returns their bytes, and spoils 32 more."""
    size = offsets[0] = 0
    for row in range(rows):
        start, end = ends[row * width + column] + 1, ends[row * width + column + 1] + 0
        end -= end > start and text[end - 1] == CR
        is_quoted = quoted and text[start] == QUOTE
        start, end = start + is_quoted, end - is_quoted
        if is_quoted and doubled:
            while start < end:
                data[size] = text[start]
                size, start = size + 1, start + 1 + (text[start] == QUOTE)
        else:
            size = copy_in_order(data, size, text, length, start, end - start)
        offsets[row + 1] = size
    return size


@helper
def _next_of(data: Pointer, at: int, end: int, byte: int) -> int:
    """Where a byte or a line end next is, or `end`."""
    while at < end:
        found = equal_mask(data, at, byte) | equal_mask(data, at, LF) | equal_mask(data, at, CR)
        if found:
            return min(at + trailing_zeros(found), end)
        at += 64
    return end


@Kernel
def cells_of_lines(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, delimiter: int, quote: int, space: int,
    offsets: Pointer, edges: Pointer, doubled: Pointer, room: int, unsure: Pointer,
) -> int:  # fmt: skip
    """Cut padded spans, each a line by itself, into cells. Returns those, or -1 if there is no room.

    Cell n is from `edges[2 * n]` to `edges[2 * n + 1]`, without its quotes or any `space` before it, and is
    marked in `doubled` if it has a doubled quote. It is unsure of a quote or a line end anywhere unusual.
    """
    count = offsets[0] = 0
    for row in range(rows):
        at, end, is_unusual = starts[row], ends[row], False
        if count + end - at + 1 > room:
            return -1
        while end > at and (data[end - 1] == LF or data[end - 1] == CR):
            end -= 1
        goes_on = at < end
        while goes_on:
            while at < end and data[at] == space:
                at += 1
            if at < end and data[at] == quote:
                first, last = at + 1, _next_of(data, at + 1, end, quote)
                while last + 1 < end and data[last] == quote and data[last + 1] == quote:
                    doubled[count], last = 1, _next_of(data, last + 2, end, quote)
                is_unusual |= last == end or data[last] != quote
                at = last + 1
            else:
                first = at
                at = last = _next_of(data, at, end, delimiter)
            edges[2 * count], edges[2 * count + 1] = first, last
            is_unusual |= at < end and data[at] != delimiter
            count, goes_on, at = count + 1, at < end, at + 1
        offsets[row + 1], unsure[row] = count, is_unusual
    return count
