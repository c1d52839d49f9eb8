"""Lines as batches. They stay as the bytes of the file until someone asks for records."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from daskmr.base.errors import Place
from daskmr.columns import strings
from daskmr.columns.batches import Batch
from daskmr.columns.buffers import Array
from daskmr.columns.kernels.intrinsics import PADDING
from daskmr.columns.kernels.lines import copy_and_find_ends
from daskmr.columns.kernels.native import if_compiled, kernels_are_loaded
from daskmr.columns.strings import Strings
from daskmr.columns.texts import Bytes, Texts
from daskmr.columns.vector import Vector

_LF = ord("\n")
_COUNTED_AT_ONCE = 2**19 + 2**16  # a usual block, and no more than stays in the cache
#: On less than this, NumPy is done before a kernel would have been called.
_KERNEL_BYTES = 2**17


class Line(NamedTuple):
    """A line with its file, and the byte offset at which it starts there."""

    path: str
    offset: int
    text: Any


@dataclass
class TextBlock(Batch):
    """Whole lines, as they were in the file. `data` is valid UTF-8 unless the lines are `binary`."""

    data: bytes
    binary: bool = False
    #: Where the first line was read: its place, and its byte offset in the file.
    first: Place | None = None
    offset: int = 0
    #: The bytes that `data` was decoded from, where those differ.
    original: bytes | None = None

    @classmethod
    def of(cls, lines: Strings, *, binary: bool) -> TextBlock:
        """The block that holds these lines, which have no line ends in them."""
        block = cls(strings.bytes_of(strings.join(lines, b"\n")).tobytes(), binary)
        block._length = len(lines)
        return block

    @cached_property
    def survey(self) -> Survey:
        return surveyed(self.data)

    @cached_property
    def _length(self) -> int:
        return self.survey.lines

    def __len__(self) -> int:
        return self._length

    def as_vector(self) -> Vector:
        if self.binary:
            return Bytes(self.lines())
        survey = self.survey
        source = np.frombuffer(self.data if survey.ends_with_feeds else self.with_line_feeds(), np.uint8)
        data, ends = np.empty(len(source) + PADDING, np.uint8), np.empty(len(self) + 16, np.int64)
        data[len(source) :] = 0
        count = _copy_and_find_ends(source, data, ends)
        starts = np.empty(count, np.int64)
        starts[:1] = 0
        np.add(ends[: count - 1], 1, out=starts[1:])
        ends = ends[:count]
        if survey.has_returns:
            ends -= data.take(ends - 1) == ord("\r")
        return Texts(data, starts, ends, survey.is_ascii)

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def place(self, index: int) -> Place | None:
        return self.first and replace(self.first, number=self.first.number + index)

    def with_line_feeds(self) -> bytes:
        """The lines, each ended by one LF."""
        data = self.data
        if self.survey.has_returns if "survey" in vars(self) else b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data if data.endswith(b"\n") or not data else data + b"\n"

    def records(self) -> list[Any]:
        data = self.with_line_feeds()
        lines = data.split(b"\n") if self.binary else data.decode().split("\n")
        lines.pop()
        return lines

    def lines(self) -> Strings:
        """The lines as an Arrow array of bytes."""
        data = self.with_line_feeds()
        if len(data) >= _KERNEL_BYTES:
            from daskmr.columns.kernels.lines import without_line_feeds

            with if_compiled():
                return strings.of(*without_line_feeds(data, len(self)))
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == _LF)
        offsets = np.concatenate([np.zeros(1, np.int64), ends - np.arange(len(ends))])
        return strings.of(offsets, data.replace(b"\n", b""))


def _copy_and_find_ends(source: Array, data: Array, ends: Array) -> int:
    with if_compiled():
        return copy_and_find_ends(source, len(source), data, ends)
    found = np.flatnonzero(source == _LF)
    data[: len(source)], ends[: len(found)] = source, found
    return len(found)


@dataclass
class LocatedLines(Batch):
    """The lines of a block as `Line` records."""

    block: TextBlock

    def __len__(self) -> int:
        return len(self.block)

    @property
    def nbytes(self) -> int:
        return self.block.nbytes

    def place(self, index: int) -> Place | None:
        return self.block.place(index)

    def records(self) -> list[Any]:
        block = self.block
        assert block.first is not None
        lengths = map(len, (block.original or block.data).splitlines(keepends=True))
        offsets = accumulate(lengths, initial=block.offset)
        return [Line(block.first.path, *line) for line in zip(offsets, block.records(), strict=False)]


class Survey(NamedTuple):
    #: With a last one that has no end.
    lines: int
    has_returns: bool
    #: Whether each line is known to end with an LF, after a CR or not.
    ends_with_feeds: bool
    is_ascii: bool


def surveyed(data: bytes) -> Survey:
    if len(data) >= _KERNEL_BYTES and kernels_are_loaded():
        from daskmr.columns.kernels.lines import survey

        found = np.empty(2, np.int64)
        with if_compiled():
            feeds = survey(np.frombuffer(data, np.uint8), len(data), found)
            lines = count_lines(data) if found[0] else feeds + (data[-1] != _LF)
            return Survey(lines, bool(found[0]), lines == feeds, not found[1])
    return Survey(count_lines(data), b"\r" in data, False, data.isascii())


def count_lines(data: bytes) -> int:
    """The lines in some bytes, with a last one that has no end."""
    ends, has_returns = 0, b"\r" in data
    for start in range(0, len(data), _COUNTED_AT_ONCE):
        codes = np.frombuffer(data, np.uint8)[start : start + _COUNTED_AT_ONCE + 1]
        feeds = codes == _LF
        ends += int(np.count_nonzero(feeds[:_COUNTED_AT_ONCE]))
        if has_returns:
            returns = codes == ord("\r")
            ends += int(
                np.count_nonzero(returns[:_COUNTED_AT_ONCE]) - np.count_nonzero(returns[:-1] & feeds[1:])
            )
    return ends + (data[-1:] not in (b"\n", b"\r", b""))
