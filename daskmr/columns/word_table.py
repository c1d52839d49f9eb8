"""The memory that the word kernel works in: it grows up to a limit, and is then emptied."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from daskmr.columns import strings
from daskmr.columns.buffers import Array
from daskmr.columns.kernels import words as kernel
from daskmr.columns.kernels.intrinsics import PADDING
from daskmr.columns.kernels.table import ARENA_USED, KEY_BYTES, HashTable
from daskmr.columns.strings import Strings


class WordTable:
    """Counts of words, in about `limit` bytes at most. Make it and begin to add under `if_compiled`."""

    def __init__(self, limit: float = math.inf) -> None:
        _load_kernels()
        self._limit = limit
        self._text = np.empty(0, np.uint8)
        self._edges = np.empty(kernel.EDGES, np.int64)
        self._table = HashTable()

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + int(self._table.totals[KEY_BYTES])

    def add(self, data: bytes) -> Iterator[tuple[Strings, Array]]:
        """Count the words of some text. Each time that the table is full, yield what it held."""
        table, end = self._table, len(data)
        if len(self._text) < end + PADDING:
            self._text = np.empty(end + end // 8 + PADDING, np.uint8)
        self._text[:end] = np.frombuffer(data, np.uint8)
        self._text[end : end + PADDING] = ord(" ")
        if table.totals[ARENA_USED] * 8 > self._limit // 4:
            yield self.drain()
        table.reserve(end)
        position = 0
        while (position := kernel.count(self._text, position, end, *self._memory(), self._edges)) < end:
            if not table.grow(self._limit):
                yield self.drain()

    def add_spans(self, text: Array, words: int, size: int, *spans: Array | int) -> None:
        """Count words of `size` bytes at most in all, however large the table then grows.

        The text is padded, and `spans` say where the words are as the kernel takes that.
        """
        self._table.reserve(size)
        word = 0
        while (word := kernel.count_spans(text, *spans, word, words, *self._memory())) < words:  # type: ignore[arg-type, call-arg]
            self._table.grow()

    def drain(self) -> tuple[Strings, Array]:
        """Empty the table into its words and their counts."""
        table = self._table
        offsets, counts = np.empty(len(table) + 1, np.int64), np.empty(len(table), np.int64)
        data = np.empty(table.totals[KEY_BYTES] + 16, np.uint8)
        kernel.export(table.slots, len(table.slots), table.arena, offsets, data, counts)
        table.slots = np.zeros(len(table.slots), np.uint64)  # takes no memory until it is used
        table.totals[:] = 0
        return strings.of(offsets, data), counts

    def _memory(self) -> tuple[Array, int, int, Array, Array, Array]:
        table = self._table
        return table.slots, len(table.slots), table.room, table.arena, table.totals, table.work


@cache
def _load_kernels() -> None:
    """Words are taken in only with the kernels that can give them back."""
    table = HashTable()
    table.grow()
    kernel.export(
        table.slots, 0, table.arena, np.empty(1, np.int64), np.empty(0, np.uint8), np.empty(0, np.int64)
    )
