"""Combining a map task's pairs in a dict, for as long as that fits its memory."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol

from daskmr import context, counters
from daskmr.errors import JobError, blame, preview
from daskmr.keys import encode, unsupported
from daskmr.operators.mapping import Chunk, as_generator, as_pair
from daskmr.pickling import MAX_CHUNK_RECORDS, estimate_bytes, measure_bytes
from daskmr.shuffle.groups import Values

# A dict entry, and the list or state that it points at.
_ENTRY_BYTES = 170


class Table(Protocol):
    """Values by key, which can be made to take less room."""

    def __len__(self) -> int: ...

    def add(self, keys: list[Any], values: list[Any]) -> None: ...

    def shrink(self) -> int:
        """Combine what can be combined, and return the bytes that the values then take."""

    def drain(self) -> Iterator[Chunk]:
        """Hand over everything, combined."""


def combine(chunks: Iterable[Chunk], table: Table) -> Iterator[Chunk]:
    """Pass pairs through a table, which is emptied whenever shrinking no longer frees enough."""
    limit = context.current().buffer_bytes
    key_bytes = value_bytes = 0
    for keys, values in chunks:
        known = len(table)
        table.add(keys, values)
        key_bytes += (len(table) - known) * (_ENTRY_BYTES + estimate_bytes(keys) // len(keys))
        value_bytes += measure_bytes(values)
        if key_bytes + value_bytes > limit:
            value_bytes = table.shrink() if key_bytes < limit * 3 // 4 else limit
            if key_bytes + value_bytes > limit * 3 // 4:
                yield from table.drain()
                key_bytes = value_bytes = 0
    yield from table.drain()


def check_hashable(keys: Iterable[Any]) -> None:
    """Explain a `TypeError` from a dict, if a key was its cause."""
    for key in keys:
        try:
            hash(key)
        except TypeError:
            encode(key)  # names the very field, where the key is a tuple
            raise unsupported(key) from None


class CombinerTable:
    """A list of values for each key, which a user's combiner shortens."""

    def __init__(self, step: str, combiner: Callable[[Any, Any], Any]) -> None:
        self._step, self._combiner = step, as_generator(combiner)
        self._groups: defaultdict[Any, list[Any]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._groups)

    def add(self, keys: list[Any], values: list[Any]) -> None:
        try:
            deque(map(list.append, map(self._groups.__getitem__, keys), values), maxlen=0)
        except TypeError:
            check_hashable(keys)
            raise

    def shrink(self) -> int:
        for key, values in self._groups.items():
            if len(values) > 1:
                values[:] = self._combine([(key, values)])[1]
        return measure_bytes([value for values in self._groups.values() for value in values])

    def drain(self) -> Iterator[Chunk]:
        groups, self._groups = iter(self._groups.items()), defaultdict(list)
        while some := list(islice(groups, MAX_CHUNK_RECORDS)):
            keys, values = self._combine(some)
            if keys:
                yield keys, values

    def _combine(self, groups: list[tuple[Any, list[Any]]]) -> Chunk:
        combiner, taken = self._combiner, 0
        keys: list[Any] = []
        values: list[Any] = []
        for key, given in groups:
            taken += len(given)
            try:
                for pair in combiner(key, Values(given)):
                    emitted, value = pair if type(pair) is tuple else as_pair(pair)
                    if emitted is not key and emitted != key:
                        raise JobError(
                            f"{self._step}: the combiner changed the key {preview(key)} to "
                            f"{preview(emitted)}. It may run any number of times, so it must keep its key."
                        )
                    keys.append(key)
                    values.append(value)
            except JobError:
                raise
            except Exception as error:
                raise blame(f"{self._step}: combiner", error, [f"key: {preview(key)}"]) from error
        counters.count(counters.COMBINE_INPUT, taken)
        counters.count(counters.COMBINE_OUTPUT, len(keys))
        return keys, values
