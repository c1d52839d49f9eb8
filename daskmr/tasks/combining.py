"""Running a combiner on a map task's pairs, a bufferful at a time.

Pairs are held as columns and grouped by hashing. A dict of lists is simpler, but with a large vocabulary it
misses the cache five times for each pair, and takes five times the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from operator import eq
from typing import Any

import numpy as np

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.columns import Array, Column
from daskmr.data.keys import encode
from daskmr.data.pickling import CHUNK_BYTES
from daskmr.data.snapshots import IMMUTABLE, snapshot
from daskmr.data.sort_keys import encode_column
from daskmr.errors import JobError, blame, preview
from daskmr.shuffle.groups import Values
from daskmr.tasks.accumulators import Grouping
from daskmr.tasks.mapping import AnyChunk, Chunk, as_column, as_generator, as_pair
from daskmr.vector.batches import TOO_FEW, is_few
from daskmr.vector.evaluate import mask_of
from daskmr.vector.functions import ColumnRunner, Translation
from daskmr.vector.operations.table import FUNCTIONS
from daskmr.vector.vectors import Fields, Lists

# What each pair takes beside its value: its key's number, and its place in the order.
_BYTES_PER_PAIR = 8
# Keys wait to be numbered until they take this part of the buffer, or twice as much as the distinct ones.
_WAITING_SHARE = 8


def combine(
    step: str,
    combiner: Callable[[Any, Any], Any],
    chunks: Iterable[AnyChunk],
    translation: Translation | None = None,
) -> Iterator[AnyChunk]:
    """The pairs that the combiner makes of these pairs. Each key's values keep their order."""
    limit, runner = context.current().buffer_bytes, translation.start(combiner) if translation else None

    def call(keys: Column, values: Column, ends: Array) -> AnyChunk:
        made = _on_columns(runner, keys, values, ends) if runner else None
        made = made or _call(
            step, as_generator(combiner), columns.to_list(keys), columns.to_list(values), ends.tolist()
        )
        counters.count(counters.COMBINE_INPUT, len(values))
        counters.count(counters.COMBINE_OUTPUT, len(made[0]))
        return made

    buffer = _Buffer(limit // _WAITING_SHARE)
    for chunk in chunks:
        buffer.add(*map(as_column, chunk))
        if buffer.weight >= limit:
            yield from filter(all, starmap(call, buffer.groups()))
            buffer = _Buffer(limit // _WAITING_SHARE)
    if buffer.weight:
        yield from filter(all, starmap(call, buffer.groups()))


def _on_columns(runner: ColumnRunner, keys: Column, values: Column, ends: Array) -> AnyChunk | None:
    """What the combiner gives, if it is sure for every key and keeps each."""
    given = runner.vectors(keys, values) if not is_few(len(values)) else TOO_FEW
    if not isinstance(given, str):
        outcome = runner.attempt(given[0], Lists.of(given[1], np.append(0, np.minimum(ends, len(values)))))
        if (
            outcome
            and not len(outcome.unsure)
            and isinstance(pairs := outcome.values, Fields)
            and pairs.width == 2
        ):
            own = given[0].take(outcome.records())
            same = FUNCTIONS[eq](pairs.item(0), own)
            if same.kind is bool and mask_of(same).all():
                outcome.add_counts()
                runner.note_on_columns(len(keys))
                return own, pairs.item(1)
    runner.note_in_python(len(keys), given if isinstance(given, str) else "it may raise for some keys")
    return None


class _Buffer:
    """Pairs, with each distinct key held once and a number in its place."""

    def __init__(self, waiting_limit: int) -> None:
        self._waiting_limit = waiting_limit
        #: The distinct keys, in the order of their numbers, and then keys that have no number yet.
        self._keys: list[Column] = []
        self._distinct = self._distinct_bytes = self._waiting_bytes = self._pair_bytes = 0
        self._codes: list[Array] = []
        self._values: list[Column] = []

    @property
    def weight(self) -> int:
        return self._distinct_bytes + self._waiting_bytes + self._pair_bytes

    def add(self, keys: Column, values: Column) -> None:
        self._keys.append(keys)
        self._values.append(values)
        self._waiting_bytes += columns.size_of(self._keys[-1])
        self._pair_bytes += columns.size_of(self._values[-1], thorough=True) + _BYTES_PER_PAIR * len(keys)
        if self._waiting_bytes > max(self._waiting_limit, 2 * self._distinct_bytes):
            self._number_keys()

    def groups(self) -> Iterator[tuple[Column, Column, Array]]:
        """Empty the buffer as some keys at a time, their values, and where each key's values end.

        Only those are Python objects at once. A key that is cut in two is combined twice.
        """
        self._number_keys()
        weight = self.weight
        keys, codes, values = map(_drained, (self._keys, self._codes, self._values))
        order, ends = rows_by_group(codes, len(keys))
        length = max(len(order) * CHUNK_BYTES // weight, 1)
        for start in range(0, len(order), length):
            rows = order[start : start + length]
            some = slice(int(codes[rows[0]]), int(codes[rows[-1]]) + 1)
            yield keys[some], columns.take(values, rows), ends[some] - start

    def _number_keys(self) -> None:
        # Numbers go by first appearance, so the distinct keys, which come first, keep theirs.
        keys = _drained(self._keys)
        codes, firsts = Grouping.by_hashing(keys if columns.is_arrow(keys) else encode_column(keys))
        self._codes.append(codes[self._distinct :].copy())
        self._keys.append(columns.take(keys, firsts))
        self._distinct, self._distinct_bytes, self._waiting_bytes = (
            len(firsts),
            columns.size_of(self._keys[0]),
            0,
        )


def _drained(pieces: list[Column]) -> Column:
    column = columns.concat(pieces)
    pieces.clear()
    return column


def rows_by_group(codes: Array, groups: int) -> tuple[Array, Array]:
    """The rows in a stable order of their groups, and where each group ends in it."""
    if len(codes) < columns.KERNEL_ROWS:
        return np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))
    from daskmr.kernels.groups import sort_by_group

    order, ends = np.empty(len(codes), np.uint32), np.zeros(groups, np.uint32)
    sort_by_group(codes, order, ends)
    return order, ends.astype(np.int64)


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
                if emitted is not key and encode(emitted) != encode(key):
                    raise JobError(
                        f"{step}: the combiner changed the key {preview(key)} to {preview(emitted)}. "
                        "It may run any number of times, so it must keep its key."
                    )
                new_keys.append(key)
                new_values.append(value if type(value) in IMMUTABLE else snapshot(value))
        except JobError:
            raise
        except Exception as error:
            raise blame(f"{step}: combiner", error, [f"key: {preview(key)}"]) from error
        start = end
    return new_keys, new_values
