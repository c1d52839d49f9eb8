"""Counting words in a hash table, with no branch that depends on a word's length.

The table is a flat array with three numbers to a slot: two of key, then the count. A word of up to 15 bytes
is its own key, with its length in the top byte. A longer word lives in the arena, and its key is its hash
and its position there. A count of zero marks an empty slot. Slots are probed in order from the top bits of
the hash.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from daskmr.kernels.intrinsics import (
    count_ones,
    leading_zeros,
    load_little_endian,
    prefetch,
    separator_mask,
    trailing_zeros,
)

U64 = np.uint64
SLOT = 3
#: Separators that must follow the text, so that loads may run past its end.
PADDING = 128
#: The most words that are hashed and prefetched before any is probed.
BATCH = 512
#: Indexes into the array that holds a table's running totals.
DISTINCT, ARENA_USED, WORD_BYTES = 0, 1, 2

_SHORT = 15
_LONG = U64(0xFF << 56)
_ONE, _TWO, _SLOT = U64(1), U64(2), U64(SLOT)
_MIX_HIGH, _MIX = U64(0xC2B2AE3D27D4EB4F), U64(0x9E3779B97F4A7C15)
_LOW_MASKS = np.array([2 ** (8 * min(length, 8)) - 1 for length in range(_SHORT + 1)], U64)
_HIGH_MASKS = np.array([2 ** (8 * max(length - 8, 0)) - 1 for length in range(_SHORT + 1)], U64)


@njit(inline="always")
def _hash(low: Any, high: Any) -> Any:
    mixed = (low ^ high * _MIX_HIGH) * _MIX
    return (mixed ^ mixed >> U64(32)) * _MIX


@njit(inline="always")
def _shift_for(table: Any) -> Any:
    return U64(leading_zeros(U64(len(table) // SLOT)) + 1)


@njit(inline="always")
def _next_slot(slot: Any, table: Any) -> Any:
    return U64(0) if slot + _SLOT == U64(len(table)) else slot + _SLOT


@njit(nogil=True, cache=True)
def _count_long_word(text: Any, start: int, length: int, table: Any, arena: Any, totals: Any) -> None:
    """The arena holds a long word as its length, then its bytes in eights, the last eight overlapping."""
    pieces = (length + 7) // 8
    digest = U64(length)
    for piece in range(pieces):
        digest = _hash(digest, load_little_endian(text, start + min(8 * piece, length - 8)))
    slot = (digest >> _shift_for(table)) * _SLOT
    while table[slot + _TWO]:
        if table[slot] == digest and table[slot + _ONE] >= _LONG:
            stored = np.int64(table[slot + _ONE] ^ _LONG)
            same = arena[stored] == U64(length)
            piece = 0
            while same and piece < pieces:
                same = arena[stored + 1 + piece] == load_little_endian(
                    text, start + min(8 * piece, length - 8)
                )
                piece += 1
            if same:
                table[slot + _TWO] += _ONE
                return
        slot = _next_slot(slot, table)
    stored = totals[ARENA_USED]
    arena[stored] = length
    for piece in range(pieces):
        arena[stored + 1 + piece] = load_little_endian(text, start + min(8 * piece, length - 8))
    table[slot], table[slot + _ONE], table[slot + _TWO] = digest, _LONG | U64(stored), _ONE
    totals[DISTINCT] += 1
    totals[ARENA_USED] += 1 + pieces
    totals[WORD_BYTES] += length


@njit(nogil=True, cache=True)
def count(text: Any, position: int, end: int, table: Any, arena: Any, totals: Any, room: int) -> int:
    """Count the words of `text[position:end]`, and return where it stopped.

    It stops early, at the start of a word, rather than let the table hold more than `room` words.
    The arena must have `(end - position) // 4` free entries.
    """
    edges = np.empty(2 * BATCH + 128, np.int64)  # where words start and end, in turn
    lows, highs, slots = np.empty(BATCH, U64), np.empty(BATCH, U64), np.empty(BATCH, U64)
    shift = _shift_for(table)
    found, in_word = 0, U64(0)
    while position <= end:
        if totals[DISTINCT] + BATCH > room:
            return edges[0] if found else position
        while position <= end and found <= 2 * BATCH - 64:
            letters = ~separator_mask(text, position)
            changes = letters ^ (letters << _ONE | in_word)
            in_word = letters >> U64(63)
            written, found = U64(found), found + count_ones(changes)
            while changes:  # eight at a time, right or not: a loop of exact length would be mispredicted
                for step in range(8):
                    edges[written + U64(step)] = position + trailing_zeros(changes)
                    changes &= changes - _ONE
                written += U64(8)
            position += 64

        short = U64(0)
        for word in range(found // 2):
            start = edges[U64(2 * word)]
            length = edges[U64(2 * word + 1)] - start
            if length > _SHORT:
                _count_long_word(text, start, length, table, arena, totals)
                continue
            low = load_little_endian(text, start) & _LOW_MASKS[U64(length)]
            high = load_little_endian(text, start + 8) & _HIGH_MASKS[U64(length)] | U64(length) << U64(56)
            slot = (_hash(low, high) >> shift) * _SLOT
            prefetch(table, np.int64(slot))
            prefetch(table, np.int64(slot) + 2)
            lows[short], highs[short], slots[short] = low, high, slot
            short += _ONE

        for word in range(np.int64(short)):
            low, high, slot = lows[word], highs[word], slots[word]
            while (table[slot] ^ low) | (table[slot + _ONE] ^ high):
                if not table[slot + _TWO]:
                    table[slot], table[slot + _ONE] = low, high
                    totals[DISTINCT] += 1
                    totals[WORD_BYTES] += np.int64(high >> U64(56))
                    break
                slot = _next_slot(slot, table)
            table[slot + _TWO] += _ONE

        if found % 2:  # the last word has not ended yet
            edges[0] = edges[found - 1]
        found %= 2
    return end


@njit(nogil=True, cache=True)
def rehash(table: Any, larger: Any) -> None:
    """Move every word to a larger, empty table."""
    shift = _shift_for(larger)
    for old in range(0, len(table), SLOT):
        low, high, seen = table[old], table[old + 1], table[old + 2]
        if seen:
            slot = ((low if high >= _LONG else _hash(low, high)) >> shift) * _SLOT
            while larger[slot + _TWO]:
                slot = _next_slot(slot, larger)
            larger[slot], larger[slot + _ONE], larger[slot + _TWO] = low, high, seen


@njit(nogil=True, cache=True)
def export(table: Any, arena: Any, offsets: Any, data: Any, counts: Any) -> None:
    """Write out the words, in Arrow's layout, and their counts. `data` needs 16 bytes to spare."""
    row = end = offsets[0] = 0
    for slot in range(0, len(table), SLOT):
        low, high, seen = table[slot], table[slot + 1], table[slot + 2]
        if not seen:
            continue
        if high >= _LONG:
            stored = np.int64(high ^ _LONG)
            length = np.int64(arena[stored])
            for piece in range((length + 7) // 8):
                _store(data, end + min(8 * piece, length - 8), arena[stored + 1 + piece])
        else:
            length = np.int64(high >> U64(56))
            _store(data, end, low)
            _store(data, end + 8, high)
        end += length
        counts[row], offsets[row + 1] = seen, end
        row += 1


@njit(inline="always")
def _store(data: Any, position: int, word: Any) -> None:
    for byte in range(8):
        data[U64(position + byte)] = word >> U64(8 * byte) & U64(255)
