"""The memory that the word kernel works in: it grows up to a limit, and is then emptied."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from daskmr.data import columns
from daskmr.data.columns import Array, Strings
from daskmr.kernels import words as kernel
from daskmr.kernels.intrinsics import PADDING
from daskmr.kernels.table import ARENA_USED, KEY_BYTES, HashTable


class WordTable:
    """Counts of words, in about `limit` bytes at most."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._text = np.empty(0, np.uint8)
        self._edges = np.empty(kernel.EDGES, np.int64)
        self._table = HashTable()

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
        while True:
            memory = table.slots, len(table.slots), table.arena, table.totals, table.work, self._edges
            position = kernel.count(self._text, position, end, *memory)
            if position >= end:
                return
            if not self._grow():
                yield self.drain()

    def drain(self) -> tuple[Strings, Array]:
        """Empty the table into its words and their counts."""
        table = self._table
        offsets, counts = np.empty(len(table) + 1, np.int64), np.empty(len(table), np.int64)
        data = np.empty(table.totals[KEY_BYTES] + 16, np.uint8)
        kernel.export(table.slots, len(table.slots), table.arena, offsets, data, counts)
        table.slots = np.zeros(len(table.slots), np.uint64)  # takes no memory until it is used
        table.totals[:] = 0
        return columns.strings(offsets, data), counts

    def _grow(self) -> bool:
        for times in (4, 2):
            if self._table.slots.nbytes * times <= self._limit:
                self._table.grow(times)
                return True
        return False
