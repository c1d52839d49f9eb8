"""Searching, splitting, comparing and copying spans of UTF-8: `data[starts[row]:ends[row]]` for each row.

`PADDING` bytes follow the data, and every target of a copy.
"""

from __future__ import annotations

import numpy as np

from daskmr.columns.kernels.intrinsics import (
    copy_32_bytes,
    copy_bytes,
    copy_up_to_32_bytes,
    count_ones,
    equal_mask,
    load_big_endian,
    range_mask,
    trailing_zeros,
)
from daskmr.columns.kernels.native import U64, Kernel, PlainKernel, Pointer, Word, helper
from daskmr.columns.kernels.table import ONE
from daskmr.columns.kernels.words import write_positions

#: A byte that no UTF-8 has.
DELETED = 0xFF
_ALL = U64(2**64 - 1)
#: The UTF-8 of each space outside ASCII. They begin with 0xC2, or with 0xE1 to 0xE3.
_WIDE_SPACES = np.array(
    [int.from_bytes(one.encode()) for one in "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"]
    + [0xE28080 + step for step in range(11)]
)


@helper
def first_bits(count: int) -> Word:
    """A mask of the first `count` of 64 bytes."""
    return _ALL if count >= 64 else (ONE << U64(count)) - ONE


@helper
def order_of(left: Pointer, start: int, length: int, right: Pointer, other: int, other_length: int) -> int:
    """-1, 0 or 1. UTF-8 sorts as its code points do."""
    common = min(length, other_length)
    for at in range(0, common, 8):
        unused = U64(8 * max(8 - (common - at), 0))
        ours, theirs = (
            load_big_endian(left, start + at) >> unused,
            load_big_endian(right, other + at) >> unused,
        )
        if ours != theirs:
            return 1 if ours > theirs else -1
    return int(length > other_length) - int(length < other_length)


@helper
def next_match(data: Pointer, position: int, end: int, needle: Pointer, first: int, length: int) -> int:
    """Where `needle[first:first + length]`, which is not empty, next begins, or -1."""
    while position + length <= end:
        found = equal_mask(data, position, needle[first]) & equal_mask(
            data, position + length - 1, needle[first + length - 1]
        )
        found &= first_bits(end - length + 1 - position)
        while found:
            at = position + trailing_zeros(found)
            if length <= 2 or order_of(data, at, length, needle, first, length) == 0:
                return at
            found &= found - ONE
        position += 64
    return -1


@Kernel
def find(
    data: Pointer,
    starts: Pointer,
    ends: Pointer,
    rows: int,
    needles: Pointer,
    needle_starts: Pointer,
    needle_ends: Pointer,
    step: int,
    last: int,
    found: Pointer,
) -> int:
    """Note where in `data` each row's needle is first, or `last`, or -1. A `step` of 0 repeats the first."""
    for row in range(rows):
        first, length = needle_starts[row * step], needle_ends[row * step] - needle_starts[row * step]
        found[row], at = -1 if length else ends[row] if last else starts[row], starts[row]
        while length:
            at = next_match(data, at, ends[row], needles, first, length)
            if at < 0:
                break
            found[row], at = at, at + 1 if last else ends[row]
    return 0


@Kernel
def split_at(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, needle: Pointer, length: int, most: int,
    firsts: Pointer, lasts: Pointer, cuts: Pointer, room: int,
) -> int:  # fmt: skip
    """Cut each span at a needle, `most` times if that is not negative.

    Piece n is from `cuts[n] + length` to `cuts[n + 1]`, and a row has those from `firsts` up to `lasts`.
    Returns the number of pieces, with any that lie between two rows, or -1 if there is no room.
    """
    count = 0
    for row in range(rows):
        start, end = starts[row], ends[row]
        if count + end - start + 16 > room:
            return -1
        if not count or cuts[count - 1] != start - length:
            cuts[count] = start - length
            count += 1
        first = count
        if length == 1:
            for position in range(start, end, 64):
                found = equal_mask(data, position, needle[0]) & first_bits(end - position)
                count = write_positions(found, position, cuts, count)
        else:
            at = next_match(data, start, end, needle, 0, length)
            while at >= 0:
                cuts[count] = at
                count += 1
                at = next_match(data, at + length, end, needle, 0, length)
        if 0 <= most < count - first:
            count = first + most
        cuts[count] = end
        firsts[row], lasts[row] = first - 1, count
        count += 1
    return max(count - 1, 0)


@Kernel
def split_words(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, most: int,
    offsets: Pointer, edges: Pointer, room: int,
) -> int:  # fmt: skip
    """The same at runs of what `str.split` takes for spaces in ASCII: bytes 9 to 13 and 28 to 32.

    Word n is from `edges[2 * n]` to `edges[2 * n + 1]`.
    """
    count = offsets[0] = 0
    for row in range(rows):
        start, end, first = starts[row], ends[row], count
        if count + end - start + 16 > room:
            return -1
        in_word = U64(0)
        for position in range(start, end + 1, 64):
            spaces = range_mask(data, position, 9, 5) | range_mask(data, position, 28, 5)
            letters = ~spaces & first_bits(end - position)
            count = write_positions(letters ^ (letters << ONE | in_word), position, edges, count)
            in_word = letters >> U64(63)
        if 0 <= most < (count - first) // 2:
            count = first + 2 * most + 2
            edges[count - 1] = end
        offsets[row + 1] = count // 2
    return count // 2


@PlainKernel
def take_pieces(
    edges: Pointer, step: int, gap: int, chosen: Pointer, rows: int, starts: Pointer, ends: Pointer
) -> int:
    """The spans of some of the pieces that a split found."""
    for row in range(rows):
        starts[row], ends[row] = edges[step * chosen[row]] + gap, edges[step * chosen[row] + 1]
    return 0


@Kernel
def have_wide_spaces(data: Pointer, starts: Pointer, ends: Pointer, rows: int, found: Pointer) -> int:
    """Note the spans that have a space from outside ASCII, such as U+00A0."""
    for row in range(rows):
        found[row] = 0
        for position in range(starts[row], ends[row], 64):
            leads = range_mask(data, position, 0xE1, 3) | equal_mask(data, position, 0xC2)
            leads &= first_bits(ends[row] - position)
            while leads:
                code = np.int64(load_big_endian(data, position + trailing_zeros(leads)) >> U64(40))
                for space in range(len(_WIDE_SPACES)):
                    found[row] |= _WIDE_SPACES[space] == (code >> 8 if code >> 16 == 0xC2 else code)
                leads &= leads - ONE
    return 0


@Kernel
def count_characters(data: Pointer, starts: Pointer, ends: Pointer, rows: int, counts: Pointer) -> int:
    for row in range(rows):
        count = ends[row] - starts[row]
        for position in range(starts[row], ends[row], 64):
            following = range_mask(data, position, 0x80, 0x40)
            count -= count_ones(following & first_bits(ends[row] - position))
        counts[row] = count
    return 0


@Kernel
def advance(data: Pointer, starts: Pointer, ends: Pointer, rows: int, counts: Pointer, found: Pointer) -> int:
    """Note where each span's first `counts` characters end, or its own end if it has fewer."""
    for row in range(rows):
        at, left = starts[row], counts[row]
        while left > 0 and at < ends[row]:
            plain = min(trailing_zeros(range_mask(data, at, 0x80, 0x80)), left)
            if plain:
                at, left = at + plain, left - plain
            else:
                at, left = at + 2 + (data[at] >= 0xE0) + (data[at] >= 0xF0), left - 1
        found[row] = min(at, ends[row])
    return 0


@Kernel
def compare(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int,
    other: Pointer, other_starts: Pointer, other_ends: Pointer, step: int, orders: Pointer,
) -> int:  # fmt: skip
    """Note -1, 0 or 1 for each row. With a `step` of 0, all are compared with the other's first row."""
    for row in range(rows):
        start, end = other_starts[row * step], other_ends[row * step]
        orders[row] = order_of(data, starts[row], ends[row] - starts[row], other, start, end - start)
    return 0


@Kernel
def equal(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, text: Pointer, length: int, same: Pointer
) -> int:
    """Note the spans that are equal to a text. Up to eight bytes, no branch depends on the answer."""
    head = ~(_ALL >> U64(8 * length)) if length < 8 else _ALL
    for row in range(rows):
        differing = (load_big_endian(data, starts[row]) ^ load_big_endian(text, 0)) & head
        same[row] = (ends[row] - starts[row] == length) & (differing == 0)
        if length > 8 and same[row]:
            same[row] = order_of(data, starts[row], length, text, 0, length) == 0
    return 0


@Kernel
def strip(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, from_left: Pointer, from_right: Pointer
) -> int:
    """Move each start and end past the bytes that are set in the table for its side."""
    for row in range(rows):
        start, end = starts[row], ends[row]
        while start < end and from_left[data[start]]:
            start += 1
        while start < end and from_right[data[end - 1]]:
            end -= 1
        starts[row], ends[row] = start, end
    return 0


@Kernel
def classify(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, table: Pointer, classes: Pointer
) -> int:
    """Note the union of the bits that a table gives to each span's bytes."""
    for row in range(rows):
        union = 0
        for position in range(starts[row], ends[row]):
            union |= table[data[position]]
        classes[row] = union
    return 0


@Kernel
def flip_case(data: Pointer, size: int, first_letter: int, target: Pointer) -> int:
    """Copy the data, with the 26 letters from `first_letter` on in their other case."""
    for position in range(size):
        target[position] = data[position] ^ (32 if np.uint8(data[position] - first_letter) < 26 else 0)
    return 0


@Kernel
def translate(
    data: Pointer,
    starts: Pointer,
    ends: Pointer,
    rows: int,
    table: Pointer,
    target: Pointer,
    offsets: Pointer,
) -> int:
    """Copy the spans end to end, each byte as its entry in a table, unless that is `DELETED`."""
    size = offsets[0] = 0
    for row in range(rows):
        for position in range(starts[row], ends[row]):
            byte = target[size] = table[data[position]]
            size += byte != DELETED
        offsets[row + 1] = size
    return 0


@Kernel
def copy(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, target: Pointer, positions: Pointer
) -> int:
    """Copy each span to its position, in order. Each copy may spoil the 32 bytes that follow it."""
    for row in range(rows):
        if ends[row] - starts[row] <= 32:
            copy_32_bytes(target, positions[row], data, starts[row])
        else:
            copy_bytes(target, positions[row], data, starts[row], ends[row] - starts[row])
    return 0


@Kernel
def append(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, step: int, target: Pointer, positions: Pointer
) -> int:
    """Copy each span to its position and move that on, spoiling nothing. A `step` of 0 repeats the first."""
    for row in range(rows):
        start, size = starts[row * step], ends[row * step] - starts[row * step]
        if size <= 32:
            copy_up_to_32_bytes(target, positions[row], data, start, size)
        else:
            copy_bytes(target, positions[row], data, start, size)
        positions[row] += size
    return 0
