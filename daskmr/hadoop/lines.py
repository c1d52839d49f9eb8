"""Cutting a whole block of lines into fields, with no Python object for each line."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskmr.columns import strings
from daskmr.columns.buffers import Array, from_numpy
from daskmr.columns.strings import Strings
from daskmr.io.formats.text.blocks import TextBlock

TAB = b"\t"
_LF, _CR = b"\n\r"


class Records(NamedTuple):
    """Keys and values, as two columns of bytes."""

    keys: Strings
    values: Strings

    def joined(self, separator: bytes) -> TextBlock:
        return TextBlock(text_of(self.keys, separator, self.values), binary=True)


def text_of(*parts: Strings | bytes) -> bytes:
    """The lines that are made of these parts, each ended by LF."""
    return strings.bytes_of(strings.join(*parts, b"\n")).tobytes()


def as_text(numbers: Array) -> Strings:
    """Whole numbers in decimal."""
    return from_numpy(numbers).cast(pa.large_string()).view(pa.large_binary())


class LineFields:
    """Where the fields of some lines lie. Every line ends in LF, and there is no CR."""

    def __init__(self, text: bytes, separator: bytes) -> None:
        self._text, self._width = text, len(separator)
        mark = separator[0]
        if self._width > 1:  # a CR stands for each separator's first byte, so matches cannot overlap
            text, mark = text.replace(separator, b"\r".ljust(self._width)), _CR
        codes = np.frombuffer(text, np.uint8)
        self._cuts = np.flatnonzero((codes == mark) | (codes == _LF))
        self._last_cuts = np.flatnonzero(codes[self._cuts] == _LF)
        self._first_cuts = _following(self._last_cuts)
        #: Where each line's LF is.
        self.ends = self._cuts[self._last_cuts]

    def end_of(self, field: int) -> Array:
        """Where a field, counted from 1, ends in each line. A missing one ends where the line does."""
        return self._cuts[np.minimum(self._first_cuts + (field - 1), self._last_cuts)]

    def start_of(self, field: int) -> Array:
        if field == 1:
            return _following(self.ends)
        return np.minimum(self.end_of(field - 1) + self._width, self.ends)

    def between(self, starts: Array, ends: Array) -> Strings:
        """A piece of each line."""
        offsets = np.empty(2 * len(starts) + 1, np.int64)
        offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(self._text)
        with_gaps = strings.of(offsets, self._text)
        return strings.take(with_gaps, np.arange(0, len(with_gaps), 2, dtype=np.uint32))


def _following(ends: Array) -> Array:
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    return starts


@dataclass(frozen=True)
class Framing:
    r"""How a line is cut into key and value: at its Nth separator, or else at its end.

    >>> records = Framing(b".", 2).cut(TextBlock(b"a.b.c.d\ne.f\n"))
    >>> records.keys.to_pylist(), records.values.to_pylist()
    ([b'a.b', b'e.f'], [b'c.d', b''])
    """

    separator: bytes = TAB
    key_fields: int = 1
    #: Leave the separator at the start of the value, so that key and value are the line as it was.
    keeps_separator: bool = False

    def cut(self, block: TextBlock) -> Records:
        fields = LineFields(block.with_line_feeds(), self.separator)
        key_ends = fields.end_of(self.key_fields)
        skipped = 0 if self.keeps_separator else len(self.separator)
        return Records(
            fields.between(fields.start_of(1), key_ends),
            fields.between(np.minimum(key_ends + skipped, fields.ends), fields.ends),
        )
