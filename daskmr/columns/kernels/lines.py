"""Finding the lines of a block of text."""

from __future__ import annotations

import numpy as np

from daskmr.columns.kernels.intrinsics import (
    below_mask,
    copy_bytes,
    count_ones,
    equal_mask,
    trailing_zeros,
)
from daskmr.columns.kernels.native import U64, Kernel, Pointer
from daskmr.columns.kernels.spans import first_bits
from daskmr.columns.kernels.table import ONE
from daskmr.columns.kernels.words import write_positions

_LF, _CR = b"\n\r"
# Copied in pieces that the next step finds in the nearest cache.
_PIECE_BYTES = 2**13


@Kernel
def survey(data: Pointer, size: int, found: Pointer) -> int:
    """Count the LFs. `found` is set to whether there is a CR, and whether there is a byte outside ASCII."""
    feeds, returns, plain = 0, U64(0), ~U64(0)
    whole = size - size % 64
    for position in range(0, whole, 64):
        feeds += count_ones(equal_mask(data, position, _LF))
        returns |= equal_mask(data, position, _CR)
        plain &= below_mask(data, position, 128)
    found[0], found[1] = returns != 0, ~plain != 0
    for position in range(whole, size):
        feeds += data[position] == _LF
        found[0] |= data[position] == _CR
        found[1] |= data[position] >= 128
    return feeds


@Kernel
def copy_and_find_ends(source: Pointer, size: int, data: Pointer, ends: Pointer) -> int:
    """Copy a text to padded `data`, and note where each LF is. `ends` has nine entries to spare."""
    found = 0
    for start in range(0, size, _PIECE_BYTES):
        end = min(start + _PIECE_BYTES, size)
        copy_bytes(data, start, source, start, end - start)
        for position in range(start, end, 64):
            feeds = equal_mask(data, position, _LF) & first_bits(end - position)
            for _ in range(2):  # most vectors have two at most, so these need no branch
                ends[found] = position + trailing_zeros(feeds)
                found, feeds = found + int(feeds != 0), feeds & feeds - ONE
            found = write_positions(feeds, position, ends, found)
    return found


def without_line_feeds(text: bytes, lines: int) -> tuple[Pointer, Pointer]:
    """The offsets and data of a text's lines, each of which ends in LF."""
    offsets, data = np.empty(lines + 1, np.int64), np.empty(len(text) - lines, np.uint8)
    _without_line_feeds(np.frombuffer(text, np.uint8), len(text), offsets, data)
    return offsets, data


@Kernel
def _without_line_feeds(text: Pointer, size: int, offsets: Pointer, data: Pointer) -> int:
    start = row = offsets[0] = 0
    while start < size:
        end = start
        while end + 64 <= size and not equal_mask(text, end, _LF):
            end += 64
        if end + 64 <= size:
            end += trailing_zeros(equal_mask(text, end, _LF))
        while text[end] != _LF:
            end += 1
        copy_bytes(data, start - row, text, start, end - start)
        offsets[row + 1], start, row = end - row, end + 1, row + 1
    return row
