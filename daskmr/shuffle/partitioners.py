"""Which reducer gets a key: by Hadoop's hash, or by ranges that are cut from a sample."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from daskmr.data import columns, keys
from daskmr.data.columns import Array, Column, Strings

#: A position in the order of a shuffle: a reducer number, then a sort key.
Bound = tuple[int, bytes]

#: Samples and indexes keep this much of a key. Keys that agree that far go to one reducer.
KEY_PREFIX_BYTES = 256


class Range(NamedTuple):
    """The rows from `low` up to, but not including, `high`."""

    low: Bound
    high: Bound


def numbered_ranges(reducers: int) -> list[Range]:
    """The ranges of a shuffle whose rows carry their reducer's number."""
    return [Range((number, b""), (number + 1, b"")) for number in range(reducers)]


def sampled_ranges(samples: Iterable[tuple[bytes, int]], reducers: int) -> list[Range]:
    """Consecutive ranges of about equal weight, from keys that each stand for some bytes."""
    ordered = sorted(samples)
    total = sum(weight for _, weight in ordered)
    bounds: list[Bound] = [(0, b"")]
    filled = 0
    for key, weight in ordered:
        # Sharing out what is left, and not the total, keeps one huge key from using up all the reducers.
        if (
            filled
            and filled * (reducers - len(bounds) + 1) >= total
            and key > bounds[-1][1]
            and len(bounds) < reducers
        ):
            bounds.append((0, key))
            total, filled = total - filled, 0
        filled += weight
    bounds += [(1, b"")] * (reducers + 1 - len(bounds))
    return [Range(*pair) for pair in pairwise(bounds)]


def hash_partitions(column: Column, reducers: int) -> Array:
    """Each key's reducer: where Hadoop sends it, for text and whole numbers."""
    if reducers == 1:
        return np.zeros(len(column), np.int32)
    if columns.is_arrow(column):
        hashes = text_hashes(column, np.ones(len(column), np.int64))
    else:
        hashes = column if column.dtype == np.int64 else np.fromiter(map(_hash, column.tolist()), np.int64)
    return partitions_of(hashes, reducers)


def text_hashes(strings: Strings, hashes: Array) -> Array:
    """Carry int64 `hashes` on over each row's bytes, in place, by Hadoop's rule for `Text`."""
    from daskmr.kernels.strings import hadoop_hash

    hadoop_hash(*columns.buffers_of(strings), hashes)
    return hashes


def partitions_of(hashes: Array, reducers: int) -> Array:
    return ((hashes & 0x7FFFFFFF) % reducers).astype(np.int32)


def _hash(key: Any) -> int:
    """The hash of a key in a column of mixed types, which must agree with the two above."""
    if isinstance(key, str):
        key = key.encode("utf-8", "surrogatepass")
    if isinstance(key, bytes):
        value = 1
        for byte in memoryview(key).cast("b"):
            value = (31 * value + byte) & 0xFFFFFFFF
        return value
    encoded = keys.encode(key)
    integer = keys.as_integer(key)
    return zlib.crc32(encoded) if integer is None else integer & 0xFFFFFFFF
