"""Sorting, gathering and hashing byte strings, given as Arrow's offsets and data."""

from __future__ import annotations

import numpy as np

from daskmr.kernels.intrinsics import copy_bytes, leading_zeros, load_big_endian, prefetch
from daskmr.kernels.native import U64, Kernel, Pointer, Word, helper

_PREFIX_BYTES = 7
_GOES_ON = U64(_PREFIX_BYTES + 1)
_FEW = 24
_MAX_DIGIT_BITS = 11


@helper
def _prefix(data: Pointer, data_size: int, start: int, end: int) -> Word:
    """Seven bytes of a string as a number that sorts like them. The low byte says how many there were."""
    length = min(end - start, _PREFIX_BYTES + 1)
    if start + 8 <= data_size:
        word = load_big_endian(data, start)
    else:
        word = U64(0)
        for byte in range(length):
            word |= U64(data[start + byte]) << U64(56 - 8 * byte)
    return word & ~(U64(2**64 - 1) >> U64(8 * min(length, _PREFIX_BYTES))) | U64(length)


def argsort(
    offsets: Pointer,
    data: Pointer,
    order: Pointer,
    prefixes: Pointer,
    spare_order: Pointer,
    spare_prefixes: Pointer,
) -> None:
    """Sort the rows in `order` by their strings, stably. The other three arrays are working space.

    A radix sort from the most significant end. It works on cached prefixes, reads further into the strings
    only where those tie, and skips the bits that a whole bucket has in common.
    """
    counts = np.empty(2**_MAX_DIGIT_BITS + 1, np.int64)
    # Pending ranges have two rows or more and never overlap. Only the pages that are used take memory.
    pending = np.empty(2 * len(order) + 4, np.int64)
    _argsort(
        offsets, data, len(data), order, len(order), prefixes, spare_order, spare_prefixes, counts, pending
    )


@helper
def _push(pending: Pointer, top: int, low: int, high: int, depth: int, loaded: int) -> int:
    """Note a range that is left to sort, its depth in the strings, and whether its prefixes are loaded."""
    pending[top], pending[top + 1], pending[top + 2], pending[top + 3] = low, high, depth, loaded
    return top + 4


@Kernel
def _argsort(
    offsets: Pointer, data: Pointer, data_size: int, rows: Pointer, size: int, keys: Pointer,
    spare_rows: Pointer, spare_keys: Pointer, counts: Pointer, pending: Pointer,
) -> int:  # fmt: skip
    top = _push(pending, 0, 0, size, 0, 0) if size else 0
    while top:
        top -= 4
        low, high, depth, loaded = pending[top], pending[top + 1], pending[top + 2], pending[top + 3]
        if not loaded:
            for i in range(low, high):
                if i + 8 < high:
                    prefetch(data, offsets[rows[i + 8]] + depth)
                keys[i] = _prefix(data, data_size, offsets[rows[i]] + depth, offsets[rows[i] + 1])
        if high - low <= _FEW:
            for i in range(low + 1, high):
                key, row, j = keys[i], rows[i], i
                while j > low and keys[j - 1] > key:
                    keys[j], rows[j] = keys[j - 1], rows[j - 1]
                    j -= 1
                keys[j], rows[j] = key, row
            first = low
            for i in range(low + 1, high + 1):
                if i == high or keys[i] != keys[first]:
                    if i - first > 1 and keys[first] & U64(255) == _GOES_ON:
                        top = _push(pending, top, first, i, depth + _PREFIX_BYTES, 0)
                    first = i
            continue
        differing = U64(0)
        for i in range(low, high):
            differing |= keys[i] ^ keys[low]
        if differing == 0:
            if keys[low] & U64(255) == _GOES_ON:
                top = _push(pending, top, low, high, depth + _PREFIX_BYTES, 0)
            continue
        bits = min(_MAX_DIGIT_BITS, 64 - leading_zeros(high - low))
        shift, mask = U64(max(64 - leading_zeros(differing) - bits, 0)), U64((1 << bits) - 1)
        for digit in range(1 << bits):
            counts[digit] = 0
        for i in range(low, high):
            counts[keys[i] >> shift & mask] += 1
        start = 0
        for digit in range(1 << bits):
            count, counts[digit] = counts[digit], start
            if count > 1:
                top = _push(pending, top, low + start, low + start + count, depth, 1)
            start += count
        for i in range(low, high):
            bucket = keys[i] >> shift & mask
            to = counts[bucket]
            counts[bucket] += 1
            spare_keys[to], spare_rows[to] = keys[i], rows[i]
        for i in range(low, high):
            keys[i], rows[i] = spare_keys[i - low], spare_rows[i - low]
    return 0


def gather(offsets: Pointer, data: Pointer, rows: Pointer) -> tuple[Pointer, Pointer]:
    """The offsets and data of some rows. Unlike Arrow's `take`, it fetches ahead."""
    starts, new_offsets = np.empty(len(rows), np.int64), np.empty(len(rows) + 1, np.int64)
    new_data = np.empty(
        _locate(offsets, np.ascontiguousarray(rows), len(rows), starts, new_offsets), np.uint8
    )
    _gather(data, starts, len(rows), new_offsets, new_data)
    return new_offsets, new_data


@Kernel
def _locate(offsets: Pointer, rows: Pointer, size: int, starts: Pointer, new_offsets: Pointer) -> int:
    end = new_offsets[0] = 0
    for i in range(size):
        starts[i] = offsets[rows[i]]
        end += offsets[rows[i] + 1] - starts[i]
        new_offsets[i + 1] = end
    return end


@Kernel
def _gather(data: Pointer, starts: Pointer, size: int, new_offsets: Pointer, new_data: Pointer) -> int:
    for i in range(size):
        if i + 12 < size:
            prefetch(data, starts[i + 12])
            prefetch(data, starts[i + 12] + new_offsets[i + 13] - new_offsets[i + 12])
        copy_bytes(new_data, new_offsets[i], data, starts[i], new_offsets[i + 1] - new_offsets[i])
    return 0


def hadoop_hash(offsets: Pointer, data: Pointer, hashes: Pointer) -> None:
    """Carry each row's hash on over its string, as Hadoop's `Text` does from a start of 1."""
    _hadoop_hash(offsets, data, hashes, len(hashes))


@Kernel
def _hadoop_hash(offsets: Pointer, data: Pointer, hashes: Pointer, rows: int) -> int:
    for row in range(rows):
        value = np.int64(hashes[row])
        for position in range(offsets[row], offsets[row + 1]):
            value = (31 * value + np.int8(data[position])) & 0xFFFFFFFF
        hashes[row] = value
    return 0
