"""Numbering the distinct strings of a column, as Arrow's `dictionary_encode` does, but fetching ahead.

A slot's number is its group's, plus one. A long string's key holds the row in which it was first seen.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from daskmr.kernels.intrinsics import load_little_endian
from daskmr.kernels.table import (
    LONG,
    ONE,
    SHORT,
    SLOT,
    TWO,
    U64,
    fetch_slot,
    long_hash,
    mix,
    next_slot,
    rehash,
    shift_for,
    short_key,
)

_BATCH = 256


def number_groups(offsets: Any, data: Any) -> tuple[Any, Any]:
    """Each row's group, and each group's first row."""
    rows = len(offsets) - 1
    codes, firsts, table = np.empty(rows, np.int32), np.empty(rows, np.int64), np.zeros(2**14 * SLOT, U64)
    row, groups = _number(offsets, data, table, codes, firsts, 0, 0)
    while row < rows:
        table, smaller = np.zeros(2 * len(table), U64), table
        rehash(smaller, table)
        del smaller
        row, groups = _number(offsets, data, table, codes, firsts, row, groups)
    return codes, firsts[:groups]


@njit(nogil=True, cache=True)
def _number(
    offsets: Any, data: Any, table: Any, codes: Any, firsts: Any, row: int, groups: int
) -> tuple[int, int]:
    """Go on from `row` until the table is two-thirds full. Returns the next row and the number of groups."""
    lows, highs, slots = np.empty(_BATCH, U64), np.empty(_BATCH, U64), np.empty(_BATCH, U64)
    padded, shift = np.zeros(16, np.uint8), shift_for(table)
    while row < len(codes) and 3 * (groups + _BATCH) <= 2 * len(table) // SLOT:
        size = min(_BATCH, len(codes) - row)
        for i in range(size):
            start, length = offsets[row + i], offsets[row + i + 1] - offsets[row + i]
            if length > SHORT:
                low, high = long_hash(data, start, length), LONG | U64(row + i)
            elif start + 16 <= len(data):
                low, high = short_key(data, start, length)
            else:
                for byte in range(length):
                    padded[byte] = data[start + byte]
                low, high = short_key(padded, 0, length)
            lows[i], highs[i] = low, high
            slots[i] = fetch_slot(table, low if length > SHORT else mix(low, high), shift)
        for i in range(size):
            low, high, slot = lows[i], highs[i], slots[i]
            while table[slot + TWO]:
                other = table[slot + ONE]
                if table[slot] == low and (
                    other == high
                    or (min(other, high) >= LONG and _same(offsets, data, row, np.int64(other ^ LONG)))
                ):
                    break
                slot = next_slot(slot, table)
            else:
                firsts[groups] = row
                groups += 1
                table[slot], table[slot + ONE], table[slot + TWO] = low, high, groups
            codes[row] = table[slot + TWO] - ONE
            row += 1
    return row, groups


@njit(nogil=True, cache=True)
def sort_by_group(codes: Any, order: Any, ends: Any) -> None:
    """A counting sort. It fills `order` with rows, and `ends`, all zero at first, with each group's end."""
    for code in codes:
        ends[code] += 1
    start = 0
    for group in range(len(ends)):
        start, ends[group] = start + ends[group], start
    for row, code in enumerate(codes):
        order[ends[code]] = row
        ends[code] += 1


@njit(inline="always")
def _same(offsets: Any, data: Any, row: int, other: int) -> bool:
    """Whether two long strings are equal."""
    length = offsets[row + 1] - offsets[row]
    same = length == offsets[other + 1] - offsets[other]
    piece = 0
    while same and piece < length:
        at = min(piece, length - 8)
        same = load_little_endian(data, offsets[row] + at) == load_little_endian(data, offsets[other] + at)
        piece += 8
    return same
