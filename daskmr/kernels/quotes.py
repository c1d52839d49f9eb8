"""Checking the quotes of CSV text, 64 bytes at a time."""

from __future__ import annotations

from daskmr.kernels.intrinsics import count_ones, equal_mask
from daskmr.kernels.native import U64, Kernel, Pointer


@Kernel
def simple_quotes(text: Pointer, length: int, tail: Pointer, delimiter: int) -> int:
    """1 if quotes stand only round whole fields or doubled inside them, and hold no line end.

    Each byte has a bit. Where quotes are simple, a byte is inside a field if an odd number come before it.
    `tail` is the bytes after the last whole 64, filled up to 64 with line feeds.
    """
    one, top = U64(1), U64(63)
    was_inside, was_edge, was_closing, faults = U64(0), one, U64(0), U64(0)
    for position in range(0, length + 1, 64):
        source, at = (text, position) if position + 64 <= length else (tail, 0)
        quotes = equal_mask(source, at, 34)
        ends = equal_mask(source, at, 10) | equal_mask(source, at, 13)
        edges = quotes | ends | equal_mask(source, at, delimiter)
        inside = quotes
        for power in range(6):
            inside ^= inside << U64(1 << power)
        inside ^= U64(0) - was_inside
        closing = quotes & ~inside
        faults |= inside & (ends | quotes & ~(edges << one | was_edge))
        faults |= (closing << one | was_closing) & ~edges
        was_inside ^= U64(count_ones(quotes) & 1)
        was_edge, was_closing = edges >> top, closing >> top
    return int(faults == 0)
