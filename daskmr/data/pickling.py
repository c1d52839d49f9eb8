"""Records as bytes, and how much memory they take."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from daskmr.shipping.records import dumps as dumps

CHUNK_BYTES = 2**20
MAX_CHUNK_RECORDS = 8192
_SAMPLES = 8


def estimate_bytes(values: Sequence[Any]) -> int:
    """The memory that a list takes, going by a few of its items."""
    count = len(values)
    sample = values[:: max(count // _SAMPLES, 1)]
    return 8 * count + sum(map(deep_size, sample)) * count // max(len(sample), 1)


def measure_bytes(values: list[Any]) -> int:
    """Like `estimate_bytes`, but it cannot miss a rare, huge item."""
    return max(estimate_bytes(values), len(dumps(values)))


def deep_size(value: Any, depth: int = 5) -> int:
    """The memory that an object takes with what it holds, roughly."""
    if value is None or (type(value) is int and 0 <= value <= 256):
        return 0  # Python shares these
    size = sys.getsizeof(value)
    if not depth or isinstance(value, str | bytes | int | float | type):
        return size
    if isinstance(value, dict):
        return (
            size
            + _size_of_items(value.keys(), len(value), depth)
            + _size_of_items(value.values(), len(value), depth)
        )
    if isinstance(value, list | tuple | set | frozenset):
        return size + _size_of_items(value, len(value), depth)
    return size + (deep_size(vars(value), depth - 1) if hasattr(value, "__dict__") else 0)


def _size_of_items(items: Iterable[Any], count: int, depth: int) -> int:
    sample = [deep_size(item, depth - 1) for item in islice(items, _SAMPLES)]
    return sum(sample) * count // max(len(sample), 1)


def next_chunk_length(length: int, size: int) -> int:
    """How many records to take next, given that `length` of them took `size` bytes."""
    return max(1, min(4 * length, MAX_CHUNK_RECORDS, length * CHUNK_BYTES // max(size, 1)))


def chunked(records: Iterable[Any]) -> Iterator[list[Any]]:
    """Lists of records, each of about a megabyte whatever the size of a record."""
    records, length = iter(records), 8
    while chunk := list(islice(records, length)):
        length = next_chunk_length(len(chunk), estimate_bytes(chunk))
        yield chunk
