"""How much a task may hold, given its worker's memory limit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from daskmr.base.context import MAX_BUFFER_BYTES, current

# What a worker takes before it holds any data: Python, Dask, Arrow, pandas and Numba.
_IDLE_WORKER_BYTES = 220 * 2**20
# A map task can hold a combiner's table and a sort buffer, copy one of them, and be fed by a merge.
_BUFFERS_PER_TASK = 6
_MIN_BUFFER_BYTES = 2**16
# A record is copied about nine times on its way through a task: decoded, packed, sorted and pickled.
_COPIES_OF_A_RECORD = 9
_ALWAYS_ALLOWED_BYTES = 2**24
_ROOMY_BUFFER_BYTES, _LARGE_BATCH_SCALE = 2**27, 2
_LARGE_TABLE_SCALE = 3
# glibc takes a piece under 128 KiB from the heap, and a thread's heap has at most 64 MiB.
_PIECE_BYTES, _REUSED_BYTES = 120 * 2**10, 48 * 2**20


def buffer_bytes(memory_limit: int | None, threads: int) -> int:
    """The size at which each of a task's buffers spills."""
    if not memory_limit:
        return MAX_BUFFER_BYTES
    share = spare_bytes(memory_limit) // (threads * _BUFFERS_PER_TASK)
    return min(max(share, _MIN_BUFFER_BYTES), MAX_BUFFER_BYTES)


def spare_bytes(memory_limit: int) -> int:
    return max(memory_limit - _IDLE_WORKER_BYTES, memory_limit // 8)


@contextmanager
def reusing_pages(buffer: int) -> Iterator[None]:
    """Let a task's arrays reuse each other's pages, since a fresh page costs more than the work done in it.

    On Dask's workers glibc gives each freed array back to the system, unless it lies below one in use.
    So this frees a stretch of the heap and holds its top, until the task ends. No setting is changed.
    """
    pieces = [
        np.empty(_PIECE_BYTES, np.uint8) for _ in range(min(buffer // 2, _REUSED_BYTES) // _PIECE_BYTES)
    ]
    pieces = sorted(pieces, key=lambda piece: piece.__array_interface__["data"][0])[-1:]
    yield
    pieces.clear()


def table_bytes(buffer: int) -> int:
    """The most that a join's hash table may take. Unlike a buffer, it gains by being larger."""
    return buffer * (_LARGE_TABLE_SCALE if buffer >= MAX_BUFFER_BYTES else 1)


def batch_scale() -> int:
    """How many times the usual size a batch for functions on columns may be, in the running task."""
    return _LARGE_BATCH_SCALE if current().buffer_bytes >= _ROOMY_BUFFER_BYTES else 1


def largest_record(buffer: int) -> int:
    """The bytes of the largest record that a task with buffers of this size has room for."""
    return max(buffer * _BUFFERS_PER_TASK // _COPIES_OF_A_RECORD, _ALWAYS_ALLOWED_BYTES)


def memory_for(record_bytes: int) -> int:
    """The memory limit that a one-thread worker needs for a record of this size."""
    return _IDLE_WORKER_BYTES + _COPIES_OF_A_RECORD * (record_bytes + 1)
