"""Counting words in a hash table, with no branch that depends on a word's length.

A slot's number is its word's count.
"""

from __future__ import annotations

import numpy as np

from daskmr.columns.kernels.intrinsics import count_ones, equal_mask, store_little_endian, trailing_zeros
from daskmr.columns.kernels.native import U64, Kernel, Pointer, Word, helper
from daskmr.columns.kernels.table import (
    BATCH,
    DISTINCT,
    KEY_BYTES,
    LONG,
    ONE,
    SHORT,
    SLOT,
    TWO,
    fetch_slot,
    find_long,
    find_short,
    long_hash,
    mix,
    shift_for,
    short_key,
)

#: The length of the array in which `count` notes where words start and end.
EDGES = 2 * BATCH + 128


@helper
def _separators(text: Pointer, position: int) -> Word:
    """Hadoop's: space, TAB, LF, form feed and CR."""
    spaces = equal_mask(text, position, 32) | equal_mask(text, position, 9)
    return (
        spaces
        | equal_mask(text, position, 10)
        | equal_mask(text, position, 12)
        | equal_mask(text, position, 13)
    )


@helper
def write_positions(bits: Word, position: int, positions: Pointer, written: int) -> int:
    """Append where the set bits are, and return the new length. Up to seven entries past it are spoilt."""
    length = written + count_ones(bits)
    while bits:  # eight at a time, right or not: a loop of exact length would be mispredicted
        for step in range(8):
            positions[written + step] = position + trailing_zeros(bits)
            bits &= bits - ONE
        written += 8
    return length


@helper
def _add_one(table: Pointer, slot: Word, length: Word, totals: Pointer) -> None:
    if not table[slot + TWO]:
        totals[DISTINCT] += 1
        totals[KEY_BYTES] += length
    table[slot + TWO] += ONE


@helper
def _count_batch(
    text: Pointer, starts: Pointer, ends: Pointer, step: int, gap: int, first: int, words: int,
    table: Pointer, size: int, arena: Pointer, totals: Pointer, work: Pointer, shift: int,
) -> None:  # fmt: skip
    """Count up to `BATCH` words. Word n is from `starts[step * n] + gap` to `ends[step * n + shift]`."""
    short, hash_shift = 0, shift_for(size)
    for word in range(first, first + words):
        start = starts[step * word] + gap
        length = ends[step * word + shift] - start
        if length > SHORT:
            digest = long_hash(text, start, length, U64(0))
            slot = find_long(text, start, length, U64(0), digest, table, size, arena, totals, 1)
            _add_one(table, slot, length, totals)
            continue
        low, high = short_key(text, start, length)
        work[short], work[short + 1] = low, high
        work[short + 2] = fetch_slot(table, mix(low, high), hash_shift)
        short += 3
    for at in range(0, short, 3):
        slot = find_short(work[at], work[at + 1], work[at + 2], table, size, 1)
        _add_one(table, slot, np.int64(work[at + 1] >> U64(56)), totals)


@Kernel
def count_spans(
    text: Pointer, starts: Pointer, ends: Pointer, step: int, gap: int, shift: int, word: int, words: int,
    table: Pointer, size: int, room: int, arena: Pointer, totals: Pointer, work: Pointer,
) -> int:  # fmt: skip
    """Count words that have been found already, from `word` on, and return the one at which it stopped."""
    while word < words and totals[DISTINCT] + BATCH <= room:
        some = min(BATCH, words - word)
        _count_batch(text, starts, ends, step, gap, word, some, table, size, arena, totals, work, shift)
        word += some
    return word


@Kernel
def count(
    text: Pointer, position: int, end: int, table: Pointer, size: int, room: int, arena: Pointer,
    totals: Pointer, work: Pointer, edges: Pointer,
) -> int:  # fmt: skip
    """Count the words of `text[position:end]`, and return where it stopped.

    It stops early, at the start of a word, rather than let the table have more than `room` words.
    The text is padded with separators, and the arena has room for it.
    """
    found, in_word = 0, U64(0)
    while position <= end:
        if totals[DISTINCT] + BATCH > room:
            return edges[0] if found else position
        while position <= end and found <= 2 * BATCH - 64:
            letters = ~_separators(text, position)
            found = write_positions(letters ^ (letters << ONE | in_word), position, edges, found)
            in_word = letters >> U64(63)
            position += 64
        _count_batch(text, edges, edges, 2, 0, 0, found // 2, table, size, arena, totals, work, 1)
        if found % 2:  # the last word has not ended yet
            edges[0] = edges[found - 1]
        found %= 2
    return end


@Kernel
def export(
    table: Pointer, size: int, arena: Pointer, offsets: Pointer, data: Pointer, counts: Pointer
) -> int:
    """Write out the words, in Arrow's layout, and their counts. `data` needs 16 bytes to spare."""
    row = end = offsets[0] = 0
    for slot in range(0, size, SLOT):
        low, high, seen = table[slot], table[slot + 1], table[slot + 2]
        if not seen:
            continue
        if high >= LONG:
            stored = np.int64(high ^ LONG)
            length: Word = np.int64(arena[stored])
            for piece in range((length + 7) // 8):
                store_little_endian(data, end + min(8 * piece, length - 8), arena[stored + 1 + piece])
        else:
            length = np.int64(high >> U64(56))
            store_little_endian(data, end, low)
            store_little_endian(data, end + 8, high)
        end += length
        counts[row], offsets[row + 1] = seen, end
        row += 1
    return row
