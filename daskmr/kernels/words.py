"""Counting words in a hash table, with no branch that depends on a word's length.

A slot's number is its word's count. A long word lives in the arena, and its key holds its position there.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from daskmr.kernels.intrinsics import (
    count_ones,
    load_little_endian,
    separator_mask,
    trailing_zeros,
)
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
    shift_for,
    short_key,
)

#: Separators that must follow the text, so that loads may run past its end.
PADDING = 128
#: The most words that are hashed and prefetched before any is probed.
BATCH = 512
#: Indexes into the array that holds a table's running totals.
DISTINCT, ARENA_USED, WORD_BYTES = 0, 1, 2


@njit(nogil=True, cache=True)
def _count_long_word(text: Any, start: int, length: int, table: Any, arena: Any, totals: Any) -> None:
    """The arena holds a long word as its length, then its bytes in eights, the last eight overlapping."""
    pieces = (length + 7) // 8
    digest = long_hash(text, start, length)
    slot = fetch_slot(table, digest, shift_for(table))
    while table[slot + TWO]:
        if table[slot] == digest and table[slot + ONE] >= LONG:
            stored = np.int64(table[slot + ONE] ^ LONG)
            same = arena[stored] == U64(length)
            piece = 0
            while same and piece < pieces:
                same = arena[stored + 1 + piece] == load_little_endian(
                    text, start + min(8 * piece, length - 8)
                )
                piece += 1
            if same:
                table[slot + TWO] += ONE
                return
        slot = next_slot(slot, table)
    stored = totals[ARENA_USED]
    arena[stored] = length
    for piece in range(pieces):
        arena[stored + 1 + piece] = load_little_endian(text, start + min(8 * piece, length - 8))
    table[slot], table[slot + ONE], table[slot + TWO] = digest, LONG | U64(stored), ONE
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
    shift = shift_for(table)
    found, in_word = 0, U64(0)
    while position <= end:
        if totals[DISTINCT] + BATCH > room:
            return edges[0] if found else position
        while position <= end and found <= 2 * BATCH - 64:
            letters = ~separator_mask(text, position)
            changes = letters ^ (letters << ONE | in_word)
            in_word = letters >> U64(63)
            written, found = U64(found), found + count_ones(changes)
            while changes:  # eight at a time, right or not: a loop of exact length would be mispredicted
                for step in range(8):
                    edges[written + U64(step)] = position + trailing_zeros(changes)
                    changes &= changes - ONE
                written += U64(8)
            position += 64

        short = U64(0)
        for word in range(found // 2):
            start = edges[U64(2 * word)]
            length = edges[U64(2 * word + 1)] - start
            if length > SHORT:
                _count_long_word(text, start, length, table, arena, totals)
                continue
            low, high = short_key(text, start, length)
            slot = fetch_slot(table, mix(low, high), shift)
            lows[short], highs[short], slots[short] = low, high, slot
            short += ONE

        for word in range(np.int64(short)):
            low, high, slot = lows[word], highs[word], slots[word]
            while (table[slot] ^ low) | (table[slot + ONE] ^ high):
                if not table[slot + TWO]:
                    table[slot], table[slot + ONE] = low, high
                    totals[DISTINCT] += 1
                    totals[WORD_BYTES] += np.int64(high >> U64(56))
                    break
                slot = next_slot(slot, table)
            table[slot + TWO] += ONE

        if found % 2:  # the last word has not ended yet
            edges[0] = edges[found - 1]
        found %= 2
    return end


@njit(nogil=True, cache=True)
def export(table: Any, arena: Any, offsets: Any, data: Any, counts: Any) -> None:
    """Write out the words, in Arrow's layout, and their counts. `data` needs 16 bytes to spare."""
    row = end = offsets[0] = 0
    for slot in range(0, len(table), SLOT):
        low, high, seen = table[slot], table[slot + 1], table[slot + 2]
        if not seen:
            continue
        if high >= LONG:
            stored = np.int64(high ^ LONG)
            length = int(np.int64(arena[stored]))
            for piece in range((length + 7) // 8):
                _store(data, end + min(8 * piece, length - 8), arena[stored + 1 + piece])
        else:
            length = int(np.int64(high >> U64(56)))
            _store(data, end, low)
            _store(data, end + 8, high)
        end += length
        counts[row], offsets[row + 1] = seen, end
        row += 1


@njit(inline="always")
def _store(data: Any, position: int, word: Any) -> None:
    for byte in range(8):
        data[U64(position + byte)] = word >> U64(8 * byte) & U64(255)
