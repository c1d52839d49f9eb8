"""Characters outside ASCII, for kernels that work on bytes.

Python is asked about each distinct one, and the kernel is given a byte that stands for the answer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import spans
from daskmr.columns.texts import Texts
from daskmr.columns.vector import Numbers

NOT_ASCII = 128
_FIRST_LEAD = 0xC0
#: Python's operation is the faster for up to one row in this many.
_RARE = 32


def length(text: Texts, /) -> Numbers:
    if text.is_ascii:
        return Numbers(text.sizes)
    if text.repeats_much:
        leads = _leads(text)
        return Numbers(np.searchsorted(leads, text.ends) - np.searchsorted(leads, text.starts))
    counts = np.empty(len(text), np.int64)
    spans.count_characters(*text.spans, counts)
    return Numbers(counts)


def not_ascii(text: Texts) -> Array | None:
    """A mask of the rows with other characters, or None if there can be none."""
    return None if text.is_ascii else length(text).values != text.sizes


def are_many(rows: Array | None) -> bool:
    """Whether `WideCharacters` pays for a mask from `not_ascii`."""
    return rows is not None and int(np.count_nonzero(rows)) * _RARE > len(rows)


def advanced(text: Texts, counts: Array) -> Array:
    """Where in the data each row's first `counts` characters end."""
    if text.repeats_much:
        leads = _leads(text)
        found = leads.take(np.searchsorted(leads, text.starts) + np.maximum(counts, 0), mode="clip")
        return np.minimum(found, text.ends)
    positions = np.empty(len(text), np.int64)
    spans.advance(*text.spans, counts, positions)
    return positions


def _leads(text: Texts) -> Array:
    """Where each character of the data begins, and where the last of the texts ends."""
    is_lead = text.data & _FIRST_LEAD != NOT_ASCII
    is_lead[text.starts] = is_lead[text.ends] = True  # padding may hold anything
    return np.flatnonzero(is_lead)


class WideCharacters:
    """Those of some texts that take several bytes, in order. `text` is a copy, whose data may be changed."""

    def __init__(self, text: Texts) -> None:
        self._offsets, data = text.packed()
        self.text = Texts(data, self._offsets[:-1], self._offsets[1:], False)
        #: Where all their bytes are.
        self.places = np.flatnonzero(data[: self._offsets[-1]] >= NOT_ASCII)
        found = data.take(self.places)
        self._are_leads = found >= _FIRST_LEAD
        self.codes = np.frombuffer(found.tobytes().decode().encode("utf-32-le"), "<u4")

    def each(self, answer: Callable[[str], int]) -> Array:
        """A byte for each character."""
        table = np.zeros(int(self.codes.max(initial=0)) + 1, np.uint8)
        table[self.codes] = 1
        distinct = np.flatnonzero(table)
        table[distinct] = [answer(chr(code)) for code in distinct.tolist()]
        return table.take(self.codes)

    def rows_of(self, chosen: Array) -> Array:
        """A mask of the rows, from one of the characters."""
        rows = np.zeros(len(self.text), np.bool_)
        rows[np.searchsorted(self.text.ends, self.places[self._are_leads][chosen], "right")] = True
        return rows

    def filled(self, stand_ins: Array) -> Texts:
        """The texts with each of a character's bytes replaced by its stand-in."""
        self.text.data[self.places] = stand_ins.take(np.cumsum(self._are_leads) - 1)
        return self.text

    def narrowed(self, stand_ins: Array) -> Texts:
        """The texts with one stand-in for each character. `widened` gives positions in `text` again."""
        data = np.delete(self.text.data, self._trailing)
        leads = np.flatnonzero(self._are_leads)
        data[self.places.take(leads) - leads + np.arange(len(leads))] = stand_ins
        offsets = self._offsets - np.searchsorted(self._trailing, self._offsets)
        return Texts(data, offsets[:-1], offsets[1:], True)

    def widened(self, positions: Array) -> Array:
        """-1 stays as it is."""
        count = len(self._trailing)
        steps = np.diff(self._trailing - np.arange(count), prepend=-1, append=self._offsets[-1] - count + 1)
        return positions + np.repeat(np.arange(count + 1, dtype=np.int32), steps).take(positions + 1)

    @cached_property
    def _trailing(self) -> Array:
        return self.places[~self._are_leads]
