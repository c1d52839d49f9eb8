"""Running a combiner on a map task's pairs, a bufferful at a time.

Pairs are held as columns and grouped in Arrow. A dict of lists is simpler, but with a large vocabulary it
misses the cache five times for each pair, and takes five times the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from daskmr import columns, context, counters
from daskmr.columns import Array, Column
from daskmr.errors import JobError, blame, preview
from daskmr.operators.accumulators import Grouping
from daskmr.operators.mapping import Chunk, as_generator, as_pair
from daskmr.pickling import CHUNK_BYTES
from daskmr.shuffle.groups import Values
from daskmr.shuffle.sort_keys import encode_column

# What grouping takes for each pair: its group's number, and its place in the order.
_GROUPING_BYTES = 12


def combine(step: str, combiner: Callable[[Any, Any], Any], chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The pairs that the combiner makes of these pairs. Each key's values keep their order."""
    combiner = as_generator(combiner)
    for keys, values, weight in _bufferfuls(chunks, context.current().buffer_bytes):
        codes, firsts = Grouping.by_hashing(keys if columns.is_arrow(keys) else encode_column(keys))
        keys, order = columns.take(keys, firsts), _stable_order(codes)
        ends = np.cumsum(np.bincount(codes))
        # Only some values are Python objects at a time. A key that is cut in two is combined twice.
        length = max(len(order) * CHUNK_BYTES // weight, 1)
        for start in range(0, len(order), length):
            rows = order[start : start + length]
            first, last = int(codes[rows[0]]), int(codes[rows[-1]]) + 1
            given = columns.to_list(keys[first:last]), columns.to_list(columns.take(values, rows))
            combined = _call(step, combiner, *given, (ends[first:last] - start).tolist())
            if combined[0]:
                yield combined
        del keys, values, codes, order, rows  # or they would live on while the next buffer fills


def _bufferfuls(chunks: Iterable[Chunk], limit: int) -> Iterator[tuple[Column, Column, int]]:
    keys: list[Column] = []
    values: list[Column] = []
    weight = 0
    for some_keys, some_values in chunks:
        for held, some in ((keys, some_keys), (values, some_values)):
            held.append(columns.pack(some))
            weight += columns.size_of(held[-1], thorough=True)
        weight += _GROUPING_BYTES * len(some_keys)
        if weight >= limit:
            yield _drained(keys), _drained(values), weight
            weight = 0
    if weight:
        yield _drained(keys), _drained(values), weight


def _drained(pieces: list[Column]) -> Column:
    column = columns.concat(pieces)
    pieces.clear()
    return column


def _stable_order(codes: Array) -> Array:
    """`argsort`, by way of NumPy's much faster vector sort of plain numbers."""
    tagged = codes.astype(np.int64)
    tagged <<= 32
    tagged |= np.arange(len(codes), dtype=np.uint32)
    tagged.sort()
    tagged &= 2**32 - 1
    return tagged


def _call(
    step: str, combiner: Callable[[Any, Any], Any], keys: list[Any], values: list[Any], ends: list[int]
) -> Chunk:
    new_keys: list[Any] = []
    new_values: list[Any] = []
    start = 0
    for key, end in zip(keys, ends, strict=True):
        try:
            for pair in combiner(key, Values(values[start:end])):
                emitted, value = pair if type(pair) is tuple else as_pair(pair)
                if emitted is not key and emitted != key:
                    raise JobError(
                        f"{step}: the combiner changed the key {preview(key)} to {preview(emitted)}. "
                        "It may run any number of times, so it must keep its key."
                    )
                new_keys.append(key)
                new_values.append(value)
        except JobError:
            raise
        except Exception as error:
            raise blame(f"{step}: combiner", error, [f"key: {preview(key)}"]) from error
        start = end
    counters.count(counters.COMBINE_INPUT, len(values))
    counters.count(counters.COMBINE_OUTPUT, len(new_keys))
    return new_keys, new_values
