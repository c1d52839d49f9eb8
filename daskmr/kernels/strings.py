"""Sorting, gathering and hashing byte strings, given as Arrow's offsets and data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from daskmr.kernels.intrinsics import copy_bytes, leading_zeros, load_big_endian, prefetch

U64 = np.uint64
_PREFIX_BYTES = 7
_GOES_ON = U64(_PREFIX_BYTES + 1)
_FEW = 24
_MAX_DIGIT_BITS = 11


@njit(inline="always")
def _prefix(data: Any, start: int, end: int) -> Any:
    """Seven bytes of a string as a number that sorts like them. The low byte says how many there were."""
    length = min(end - start, _PREFIX_BYTES + 1)
    if start + 8 <= len(data):
        word = load_big_endian(data, start)
    else:
        word = U64(0)
        for byte in range(length):
            word |= U64(data[start + byte]) << U64(56 - 8 * byte)
    return word & ~(U64(2**64 - 1) >> U64(8 * min(length, _PREFIX_BYTES))) | U64(length)


@njit(nogil=True, cache=True)
def argsort(
    offsets: Any, data: Any, order: Any, prefixes: Any, spare_order: Any, spare_prefixes: Any
) -> None:
    """Sort the rows in `order` by their strings, stably. The other three arrays are working space.

    A radix sort from the most significant end. It works on cached prefixes, reads further into the strings
    only where those tie, and skips the bits that a whole bucket has in common.
    """
    counts = np.empty(2**_MAX_DIGIT_BITS + 1, np.int64)
    # Ranges left to sort, each with its depth in the strings and whether its prefixes are loaded.
    pending = [(0, len(order), 0, False)]
    while pending:
        low, high, depth, loaded = pending.pop()
        rows, keys = order[low:high], prefixes[low:high]
        size = high - low
        if not loaded:
            for i in range(size):
                if i + 8 < size:
                    prefetch(data, offsets[rows[i + 8]] + depth)
                keys[i] = _prefix(data, offsets[rows[i]] + depth, offsets[rows[i] + 1])
        if size <= _FEW:
            for i in range(1, size):
                key, row, j = keys[i], rows[i], i
                while j > 0 and keys[j - 1] > key:
                    keys[j], rows[j] = keys[j - 1], rows[j - 1]
                    j -= 1
                keys[j], rows[j] = key, row
            first = 0
            for i in range(1, size + 1):
                if i == size or keys[i] != keys[first]:
                    if i - first > 1 and keys[first] & U64(255) == _GOES_ON:
                        pending.append((low + first, low + i, depth + _PREFIX_BYTES, False))
                    first = i
            continue
        differing = U64(0)
        for i in range(size):
            differing |= keys[i] ^ keys[0]
        if differing == 0:
            if keys[0] & U64(255) == _GOES_ON:
                pending.append((low, high, depth + _PREFIX_BYTES, False))
            continue
        bits = min(_MAX_DIGIT_BITS, 64 - leading_zeros(U64(size)))
        shift, mask = U64(max(64 - leading_zeros(differing) - bits, 0)), U64((1 << bits) - 1)
        for digit in range(1 << bits):
            counts[digit] = 0
        for i in range(size):
            counts[keys[i] >> shift & mask] += 1
        start = 0
        for digit in range(1 << bits):
            count, counts[digit] = counts[digit], start
            if count > 1:
                pending.append((low + start, low + start + count, depth, True))
            start += count
        for i in range(size):
            bucket = keys[i] >> shift & mask
            to = U64(counts[bucket])
            counts[bucket] += 1
            spare_prefixes[to], spare_order[to] = keys[i], rows[i]
        for i in range(size):
            keys[i], rows[i] = spare_prefixes[i], spare_order[i]


@njit(nogil=True, cache=True)
def gather(offsets: Any, data: Any, rows: Any) -> tuple[Any, Any]:
    """The offsets and data of some rows. Unlike Arrow's `take`, it fetches ahead."""
    size = len(rows)
    starts, new_offsets = np.empty(size, np.int64), np.empty(size + 1, np.int64)
    end = new_offsets[0] = 0
    for i in range(size):
        starts[i] = offsets[rows[i]]
        end += offsets[rows[i] + 1] - starts[i]
        new_offsets[i + 1] = end
    new_data = np.empty(end, np.uint8)
    for i in range(size):
        if i + 12 < size:
            prefetch(data, starts[i + 12])
            prefetch(data, starts[i + 12] + new_offsets[i + 13] - new_offsets[i + 12])
        copy_bytes(new_data, new_offsets[i], data, starts[i], new_offsets[i + 1] - new_offsets[i])
    return new_offsets, new_data


@njit(nogil=True, cache=True)
def hadoop_hash(offsets: Any, data: Any, hashes: Any) -> None:
    """Carry each row's hash on over its string, as Hadoop's `Text` does from a start of 1."""
    for row in range(len(hashes)):
        value = np.int64(hashes[row])
        for position in range(offsets[row], offsets[row + 1]):
            value = (31 * value + np.int8(data[position])) & 0xFFFFFFFF
        hashes[row] = value
