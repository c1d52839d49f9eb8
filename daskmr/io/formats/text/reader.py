"""Reading lines by Hadoop's rules: LF, CRLF and CR end a line, and one BOM is dropped at the very start."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
from dask.utils import format_bytes

from daskmr.base import context, counters
from daskmr.base.errors import InputError, JobError, Place
from daskmr.columns import strings
from daskmr.columns.limits import fits_python
from daskmr.columns.memory import batch_scale, largest_record, memory_for
from daskmr.io.formats.text.blocks import TextBlock, count_lines
from daskmr.io.storage.compression import require_text, stored_position
from daskmr.io.storage.files import InputFile, read_ahead
from daskmr.io.storage.splits import Span, Split

MAX_LINE_BYTES = 256 * 2**20
#: Small enough to stay in a core's cache between the passes that are made over it.
BLOCK_BYTES = 2**19
ERROR_MODES = ("strict", "replace", "ignore", "backslashreplace")

_LINE_END = re.compile(rb"\r\n|\r|\n")
_SEARCH_BYTES = 2**14


@dataclass(frozen=True)
class TextFile:
    """Numbers the lines of a plain file, for a `Place` that was counted from the start of a split."""

    file: InputFile

    def lines_before(self, offsets: Sequence[int]) -> list[int]:
        totals, lines = [], 0
        with self.file.open() as stream:
            for offset in offsets:
                blocks = whole_lines(limited(stream, offset - stream.tell()), BLOCK_BYTES, offset)
                lines += sum(map(count_lines, blocks))
                totals.append(lines)
        return totals


@dataclass(frozen=True)
class TextReader:
    """Reads the lines of a split. With no `encoding`, they stay bytes."""

    encoding: str | None = "utf-8"
    errors: str = "strict"
    max_line_bytes: int = MAX_LINE_BYTES
    #: About how much a block holds. None means `BLOCK_BYTES`.
    block_bytes: int | None = None
    #: Whether blocks may be larger than that where memory allows.
    may_scale: bool = False
    #: Lines that are left out at the top of each file.
    skip_lines: int = 0

    def __post_init__(self) -> None:
        if self.errors not in ERROR_MODES:
            raise JobError(f"errors must be one of {', '.join(ERROR_MODES)}, not {self.errors!r}")
        if not isinstance(self.skip_lines, int) or self.skip_lines < 0:
            raise JobError(f"skip_lines must be a number of lines, not {self.skip_lines!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise JobError(f"{self.encoding!r} is not a text encoding that Python knows") from None

    @cached_property
    def _codec(self) -> str | None:
        return self.encoding and codecs.lookup(self.encoding).name.removesuffix("-sig")

    @cached_property
    def _is_wide(self) -> bool:
        """Whether line ends are other bytes than ASCII's, as in UTF-16."""
        return self._codec is not None and "\r\n".encode(self._codec) != b"\r\n"

    def can_split(self, file: InputFile) -> bool:
        return file.splittable and not self._is_wide

    def __call__(self, split: Split) -> Iterator[TextBlock]:
        for span in read_ahead(split):
            yield from self.read_span(span)

    def read_span(self, span: Span) -> Iterator[TextBlock]:
        file = span.file
        with file.open() as stream:
            require_text(file.name, stream)
            start, codec, to_skip = 0, self._codec, self.skip_lines
            read: Callable[[int], bytes] = stream.read
            if self._is_wide:
                codec, read = "utf-8", self._recoded(stream, file)
            elif span.end is not None:
                codec = self._codec_given(stream.read(len(codecs.BOM_UTF8)))
                start = _next_line_start(stream, span.start, span.end)
                # A line that runs past the limit is refused below, so the search can stop just beyond it.
                last = min(span.end + self.max_line_bytes + 2, file.size)
                end = _next_line_start(stream, span.end, last) if start < span.end else start
                to_skip = _left_to_skip(stream, start, to_skip)
                stream.seek(start)
                read = limited(stream, end - start)
            place, offset = Place(file.name, 1, offset=start, file=TextFile(file) if start else None), start
            plain, counted = self.can_split(file), 0
            limit = self.max_line_bytes
            if limit == MAX_LINE_BYTES:  # whoever sets another limit knows what the job can hold
                limit = min(limit, largest_record(context.current().buffer_bytes))
            block_bytes = min(
                (self.block_bytes or BLOCK_BYTES) * (batch_scale() if self.may_scale else 1), limit
            )
            try:
                for data in whole_lines(read, block_bytes, limit):
                    taken = len(data) if plain else min(stored_position(stream), file.size) - counted
                    counters.count(counters.BYTES_READ, taken)
                    counted += taken
                    if offset == 0 and data.startswith(codecs.BOM_UTF8):
                        codec, data, offset = self._codec_given(data), data[3:], 3
                    if to_skip:
                        above = data.splitlines(keepends=True)[:to_skip]
                        size, to_skip = sum(map(len, above)), to_skip - len(above)
                        place = replace(place, number=place.number + len(above))
                        data, offset = data[size:], offset + size
                    block = TextBlock(data, codec is None, place, offset)
                    yield from self._decoded(block, codec) if codec else [block]
                    place, offset = replace(place, number=place.number + len(block)), offset + len(data)
            except LineTooLongError as error:
                raise InputError(f"{place}: {self._too_long(error, read)}") from None
            counters.count(counters.BYTES_READ, 0 if plain else file.size - counted)

    def _too_long(self, error: LineTooLongError, read: Callable[[int], bytes]) -> str:
        length, has_ended = error.args
        while not has_ended and length <= self.max_line_bytes and (chunk := read(BLOCK_BYTES)):
            has_ended = b"\n" in chunk or b"\r" in chunk
            length += len(chunk.splitlines()[0]) if has_ended else len(chunk)
        if length > self.max_line_bytes:
            return f"the line is longer than the limit of {format_bytes(self.max_line_bytes)}"
        needed = -(-memory_for(length) // 10**8) / 10
        return (
            f"the line has {length:,} bytes, and a worker needs {needed} GB for each thread to handle it. "
            f"Pass --memory-limit {needed}GB."
        )

    def _codec_given(self, head: bytes) -> str | None:
        """A file that starts with UTF-8's mark is UTF-8, whatever the other files of the job are."""
        return "utf-8" if self._codec and head.startswith(codecs.BOM_UTF8) else self._codec

    def _recoded(self, stream: IO[bytes], file: InputFile) -> Callable[[int], bytes]:
        text = io.TextIOWrapper(stream, self._codec, self.errors, newline="")

        def read(size: int) -> bytes:
            try:
                return text.read(size).encode()
            except UnicodeError as error:
                raise InputError(f"{file.name}: not {self.encoding} text: {error}") from None

        return read

    def _decoded(self, block: TextBlock, codec: str) -> Iterator[TextBlock]:
        """The block as UTF-8: whole, or the runs of good lines between the bad ones, which are rejected."""
        try:
            decoded = self._as_utf8(block, codec)
        except UnicodeDecodeError:
            yield from self._good_runs(block, codec)
        else:
            yield decoded

    def _as_utf8(self, block: TextBlock, codec: str) -> TextBlock:
        if codec == "utf-8" and (block.survey.is_ascii or _is_utf8(block.data)):
            return block
        return replace(block, data=block.data.decode(codec, self.errors).encode(), original=block.data)

    def _good_runs(self, block: TextBlock, codec: str) -> Iterator[TextBlock]:
        data, start, index = block.data, 0, 0
        for bad_start, bad_end, byte in chain(_bad_lines(data, codec), [(len(data), len(data), None)]):
            if start < bad_start:
                run = TextBlock(data[start:bad_start], first=block.place(index), offset=block.offset + start)
                index += len(run)
                yield self._as_utf8(run, codec)
            if byte is not None:
                line = data[bad_start:bad_end]
                shown = line.rstrip(b"\r\n").decode(codec, "backslashreplace")
                context.current().reject(
                    block.place(index), shown, _undecodable(line, byte - bad_start, codec)
                )
                start, index = bad_end, index + 1


def _is_utf8(data: bytes) -> bool:
    """Arrow checks nine times as fast as Python decodes."""
    return fits_python(strings.of(np.array([0, len(data)]), data).view(pa.large_string()))


def _bad_lines(data: bytes, codec: str) -> Iterator[tuple[int, int, int]]:
    """Where each line that cannot be decoded starts and ends, and where its first bad byte is."""
    start = 0
    while start < len(data):
        # A little at a time, since each error holds a copy of all that was being decoded.
        end = _line_end(data, start + _SEARCH_BYTES)
        try:
            data[start:end].decode(codec)
        except UnicodeDecodeError as error:
            byte = start + error.start
            line_start = max(data.rfind(b"\n", start, byte), data.rfind(b"\r", start, byte), start - 1) + 1
            end = _line_end(data, byte)
            yield line_start, end, byte
        start = end


def _line_end(data: bytes, position: int) -> int:
    found = _LINE_END.search(data, position)
    return found.end() if found else len(data)


def _undecodable(line: bytes, position: int, codec: str) -> str:
    problem = f"byte 0x{line[position]:02X} is not {codec.upper()}."
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return f"{problem} The file begins like UTF-16 text: pass --encoding utf-16."
    if codec == "utf-8":
        return f"{problem} If the file is Latin-1 or Windows text, pass --encoding cp1252."
    return f"{problem} Pass the file's own --encoding, or --errors replace."


class LineTooLongError(Exception):
    """A line is past the limit. Its arguments are the line's length so far, and whether it has ended."""


def whole_lines(read: Callable[[int], bytes], block_bytes: int, limit: int) -> Iterator[bytes]:
    """What `read` gives, cut only where a line ends."""
    unfinished: list[bytes] = []
    held = 0
    while chunk := read(block_bytes):
        if unfinished and unfinished[-1].endswith(b"\r"):
            held = 0
        if held + len(chunk) > limit:
            end = _LINE_END.search(chunk)
            if (length := held + (end.start() if end else len(chunk))) > limit:
                raise LineTooLongError(length, bool(end))
        # A CR at the very end may be half of a CRLF, so it waits for the next chunk.
        feed = chunk.rfind(b"\n")
        cut = max(feed, chunk.rfind(b"\r", feed + 1, -1)) + 1
        if cut:
            yield b"".join([*unfinished, memoryview(chunk)[:cut]])
            unfinished, held = [chunk[cut:]], len(chunk) - cut
        else:
            unfinished.append(chunk)
            held += len(chunk)
    if last := b"".join(unfinished):
        yield last


def limited(stream: IO[bytes], length: int) -> Callable[[int], bytes]:
    """Reads the next `length` bytes of a stream, and no more."""

    def read(size: int) -> bytes:
        nonlocal length
        chunk = stream.read(min(size, length))
        length -= len(chunk)
        return chunk

    return read


def _left_to_skip(stream: IO[bytes], start: int, count: int) -> int:
    """How many of a file's first `count` lines lie from `start` on."""
    stream.seek(0)
    blocks = whole_lines(limited(stream, start), _SEARCH_BYTES, start)
    while count > 0 and (data := next(blocks, None)):
        count -= count_lines(data)
    return max(count, 0)


def _next_line_start(stream: IO[bytes], position: int, last: int) -> int:
    """The first offset from `position` on at which a line starts, or `last` if there is none before it."""
    if position == 0:
        return 0
    position -= 1
    while position < last:
        stream.seek(position)
        chunk = stream.read(2**16)
        if not chunk:
            break
        if end := _LINE_END.search(chunk):
            cut_crlf = end.end() == len(chunk) and end.group() == b"\r" and stream.read(1) == b"\n"
            return min(position + end.end() + cut_crlf, last)
        position += len(chunk)
    return last
