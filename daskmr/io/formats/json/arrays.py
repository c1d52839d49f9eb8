"""A JSON file as lines: one for each item of its array, or one for any other document.

Items are found without being parsed, from the commas that are outside strings and inside one bracket. A
stretch of bytes starts inside a string or outside one, and its `Effect` says what it does in each case. So
the effects of a file's splits, taken in order, say how each split starts.
"""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
from dask.utils import format_bytes

from daskmr.base import counters
from daskmr.base.errors import InputError, Place
from daskmr.columns.buffers import Array
from daskmr.io.formats.csv.quotes import unescaped_quotes
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.formats.text.reader import BLOCK_BYTES, TextReader, limited
from daskmr.io.storage.compression import head_of, require_text
from daskmr.io.storage.files import DamagedFileError, InputFile, read_ahead
from daskmr.io.storage.splits import Span, Split

_SPACES = b" \t\r\n"
_LF, _CR, _COMMA, _OPEN, _CLOSE = b"\n\r,{}"  # a square bracket differs from a curly one by 32


class State(NamedTuple):
    in_string: bool = False
    depth: int = 0


_START = State()


class Effect(NamedTuple):
    """Whether some bytes have an odd number of quotes, and the depth they add from outside and inside."""

    flips: bool = False
    depths: tuple[int, int] = (0, 0)

    def on(self, state: State) -> State:
        return State(state.in_string ^ self.flips, state.depth + self.depths[state.in_string])


class _Marks:
    """The brackets and commas in some bytes, and whether each follows an odd number of quotes."""

    def __init__(self, data: bytes) -> None:
        codes = np.frombuffer(data, np.uint8)
        self.quotes, folded = unescaped_quotes(data), codes | 32
        self.at = np.flatnonzero((folded == _OPEN) | (folded == _CLOSE) | (codes == _COMMA))
        found = folded.take(self.at)
        self.steps = (found == _OPEN).view(np.int8) - (found == _CLOSE).view(np.int8)
        self.is_odd = self.follow_odd_quotes(self.at)
        inside = int(self.steps[self.is_odd].sum())
        self.effect = Effect(bool(len(self.quotes) & 1), (int(self.steps.sum()) - inside, inside))

    def follow_odd_quotes(self, positions: Array) -> Array:
        return np.searchsorted(self.quotes, positions) & 1 == 1

    def separators(self, state: State) -> tuple[Array, bool]:
        """Where the array's own brackets and commas are, and whether the last of those closes it."""
        outside = self.is_odd == state.in_string
        at, steps = self.at[outside], self.steps[outside]
        depths = state.depth + np.cumsum(steps, dtype=np.int64)
        closing = np.flatnonzero(depths == 0)[:1]
        found = np.flatnonzero((depths == 1) & (steps >= 0))
        found = np.append(found[found < closing[0]], closing) if len(closing) else found
        return at[found], bool(len(closing))


@dataclass(frozen=True)
class ItemReader(TextReader):
    """Reads the items of a split, each as a line."""

    def can_split(self, file: InputFile) -> bool:
        return file.splittable and self._codec == "utf-8" and _opening(file) >= 0

    def __call__(self, split: Split, state: State = _START) -> Iterator[TextBlock]:
        for span in read_ahead(split):
            with span.file.open() as stream:
                require_text(span.file.name, stream)
                for block in self._blocks(span, stream, state):
                    yield from self._decoded(block, "utf-8")
            counters.count(counters.BYTES_READ, (span.end or span.file.size) - span.start)

    def _blocks(self, span: Span, stream: IO[bytes], state: State) -> Iterator[TextBlock]:
        file = span.file
        is_utf8 = self._codec == "utf-8" or head_of(stream).startswith(codecs.BOM_UTF8)
        offset = _seek(stream, span.start) if span.start else 0
        chunks = _chunks(stream.read if is_utf8 else self._recoded(stream, file), self.block_bytes)
        if not span.start:
            top = b""
            while not (head := top.removeprefix(codecs.BOM_UTF8).lstrip(_SPACES)) or len(top) < 4:
                if not (chunk := next(chunks, b"")):
                    break
                top += chunk
            if not head.startswith(b"["):
                yield from self._document(file, head, chunks)
                return
            chunks, offset = chain([head], chunks), len(top) - len(head)
        elif state.depth < 0 or (state.depth == 0 and offset > _opening(file)):
            return  # the array has ended, and the task that saw it end checks the rest
        end = span.end and _past_backslashes(file, span.end)
        place = Place(file.name, 1, "item", span.start, _Items(file) if span.start else None)
        for lines in self._items(file, chunks, state, offset, end):
            yield (block := TextBlock(lines, first=place))
            place = replace(place, number=place.number + len(block))

    def _document(self, file: InputFile, head: bytes, chunks: Iterator[bytes]) -> Iterator[TextBlock]:
        data = bytearray(head)
        for chunk in chunks:
            data += chunk
            self._check_length(file, len(data))
        whole = bytes(data.rstrip(_SPACES))
        marks = _Marks(whole)
        if marks.effect.on(_START) != _START:
            raise _cut_short(file)
        ends, is_closed = marks.separators(_START)
        if is_closed and ends[-1] < len(whole) - 1:
            raise _more_follows(file)
        if whole:
            yield TextBlock(_on_one_line(whole, marks, _START).tobytes() + b"\n", first=Place(file.name, 1))

    def _items(
        self, file: InputFile, chunks: Iterator[bytes], state: State, offset: int, end: int | None
    ) -> Iterator[bytes]:
        """Lines, of the items whose bracket or comma lies before `end`."""
        held: bytearray | None = None  # the start of an item
        may_be_empty = state.depth == 0
        for chunk in chunks:
            marks = _Marks(chunk)
            cuts, is_closed = marks.separators(state)
            past = len(cuts) if end is None else int(np.searchsorted(cuts, end - offset))
            if held is None and not past:
                if end is not None and offset + len(chunk) >= end:
                    return
            elif not len(cuts):
                assert held is not None
                held += _on_one_line(chunk, marks, state).data
                self._check_length(file, len(held))
            else:
                is_closed, cuts = is_closed and past >= len(cuts) - 1, cuts[: past + 1]
                codes = _on_one_line(chunk, marks, state)
                codes[cuts] = _LF
                lines = (
                    bytes(held or b"") + codes[cuts[0] + 1 if held is None else 0 : cuts[-1] + 1].tobytes()
                )
                held = bytearray(codes[cuts[-1] + 1 :].data)
                if is_closed and may_be_empty and lines.lstrip(b" \t") == b"\n":
                    lines = b""
                elif _has_blank_line(lines):
                    raise DamagedFileError(
                        file.name, "not JSON: its array has a comma with no item beside it."
                    )
                may_be_empty &= not lines
                yield from filter(None, [lines])
                if is_closed and chunk[cuts[-1]] != ord("]"):
                    raise DamagedFileError(file.name, "not JSON: its brackets do not match.")
                if is_closed and any(rest.strip(_SPACES) for rest in chain([bytes(held)], chunks)):
                    raise _more_follows(file)
                if is_closed or past < len(cuts):
                    return
            state, offset = marks.effect.on(state), offset + len(chunk)
        if held is not None:
            raise _cut_short(file)

    def _check_length(self, file: InputFile, length: int) -> None:
        if length > self.max_line_bytes:
            raise InputError(
                f"{file.name}: a record is over max_record_bytes, {format_bytes(self.max_line_bytes)}. "
                "Only an array at the top is read an item at a time."
            )


def effect_of(split: Split) -> Effect:
    file, start, end = split[0]
    assert end is not None
    states = State(False), State(True)
    end = _past_backslashes(file, end)
    with file.open() as stream:
        for chunk in _chunks(limited(stream, end - _seek(stream, start))):
            effect = _Marks(chunk).effect
            states = effect.on(states[0]), effect.on(states[1])
    return Effect(states[0].in_string, (states[0].depth, states[1].depth))


def starting_states(numbers: Sequence[int], effects: Sequence[Effect]) -> dict[int, State]:
    states: dict[int, State] = {}
    for number, effect in zip(numbers, effects, strict=True):
        states[number] = effect.on(states.get(number - 1, _START))
    return states


@dataclass(frozen=True)
class _Items:
    """Numbers the items of an array, for a `Place` that was counted from the start of a split."""

    file: InputFile

    def lines_before(self, offsets: Sequence[int]) -> list[int]:
        totals, items, state = [], 0, _START
        with self.file.open() as stream:
            for offset in offsets:
                for chunk in _chunks(limited(stream, _past_backslashes(self.file, offset) - stream.tell())):
                    marks = _Marks(chunk)
                    items, state = items + len(marks.separators(state)[0]), marks.effect.on(state)
                totals.append(items)
        return totals


def _opening(file: InputFile) -> int:
    """Where the bracket is that a file starts with, or -1."""
    with file.open() as stream:
        head = head_of(stream)
    return head.find(b"[") if head.removeprefix(codecs.BOM_UTF8).lstrip(_SPACES).startswith(b"[") else -1


def _past_backslashes(file: InputFile, position: int) -> int:
    with file.open() as stream:
        return _seek(stream, position)


def _seek(stream: IO[bytes], position: int) -> int:
    """Go to the first place from `position` on that does not follow a backslash, and so is not escaped."""
    stream.seek(max(position - 1, 0))
    while position and stream.read(1) == b"\\":
        pass
    return stream.tell()


def _chunks(read: Callable[[int], bytes], size: int | None = None) -> Iterator[bytes]:
    """None but the last ends in a backslash."""
    while chunk := read(size or BLOCK_BYTES):
        while chunk.endswith(b"\\") and (more := read(64)):
            chunk += more
        yield chunk


def _on_one_line(data: bytes, marks: _Marks, state: State) -> Array:
    """Line ends become spaces. In a string, where JSON forbids them, they become another such character."""
    codes = np.frombuffer(data, np.uint8).copy()
    if b"\n" in data or b"\r" in data:
        ends = np.flatnonzero((codes == _LF) | (codes == _CR))
        codes[ends] = np.where(marks.follow_odd_quotes(ends) == state.in_string, ord(" "), 1)
    return codes


def _has_blank_line(lines: bytes) -> bool:
    codes = np.frombuffer(lines, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == _LF)[:-1] + 1)
    return bool(lines) and np.maximum.reduceat(codes, starts).min() <= ord(" ")


def _cut_short(file: InputFile) -> InputError:
    return DamagedFileError(
        file.name, "the file is cut short or damaged: a bracket or a quote is never closed."
    )


def _more_follows(file: InputFile) -> InputError:
    return InputError(
        f"{file.name}: more follows its first JSON value. For one on each line, use read_jsonl."
    )
