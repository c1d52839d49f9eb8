"""The memory that the word kernel works in: it grows up to a limit, and is then emptied."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from daskmr.data import columns
from daskmr.data.columns import Array, Strings
from daskmr.kernels import words as kernel
from daskmr.kernels.table import SLOT, rehash

_FIRST_SLOTS = 2**12
_GROWTH = 4
_SLOT_BYTES = 8 * SLOT


class WordTable:
    """Counts of words, in about `limit` bytes at most."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._text = np.empty(0, np.uint8)
        self._table = np.zeros(_FIRST_SLOTS * SLOT, np.uint64)
        self._arena = np.empty(0, np.uint64)
        self._totals = np.zeros(3, np.int64)

    def add(self, data: bytes) -> Iterator[tuple[Strings, Array]]:
        """Count the words of some text. Each time that the table is full, yield what it held."""
        end = len(data)
        if len(self._text) < end + kernel.PADDING:
            self._text = np.empty(end + end // 8 + kernel.PADDING, np.uint8)
        self._text[:end] = np.frombuffer(data, np.uint8)
        self._text[end : end + kernel.PADDING] = ord(" ")
        if self._totals[kernel.ARENA_USED] * 8 > self._limit // 4:
            yield self.drain()
        self._reserve_arena(end // 4)
        position = 0
        while True:
            slots = len(self._table) // SLOT
            position = kernel.count(
                self._text, position, end, self._table, self._arena, self._totals, slots // 2
            )
            if position >= end:
                return
            if not self._grow(slots):
                yield self.drain()

    def drain(self) -> tuple[Strings, Array]:
        """Empty the table into its words and their counts."""
        distinct = self._totals[kernel.DISTINCT]
        offsets, counts = np.empty(distinct + 1, np.int64), np.empty(distinct, np.int64)
        data = np.empty(self._totals[kernel.WORD_BYTES] + 16, np.uint8)
        kernel.export(self._table, self._arena, offsets, data, counts)
        self._table = np.zeros(len(self._table), np.uint64)  # takes no memory until it is used
        self._totals[:] = 0
        return columns.strings(offsets, data), counts

    def _grow(self, slots: int) -> bool:
        for growth in (_GROWTH, 2):
            if slots * growth * _SLOT_BYTES <= self._limit:
                larger = np.zeros(slots * growth * SLOT, np.uint64)
                rehash(self._table, larger)
                self._table = larger
                return True
        return False

    def _reserve_arena(self, entries: int) -> None:
        used = self._totals[kernel.ARENA_USED]
        if used + entries > len(self._arena):
            larger = np.empty(2 * (used + entries), np.uint64)
            larger[:used] = self._arena[:used]
            self._arena = larger
