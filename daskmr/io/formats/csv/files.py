"""Finding the layout and the rows of CSV files, and of spans of them."""

from __future__ import annotations

import codecs
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import numpy as np

from daskmr.base import context, counters
from daskmr.base.errors import Place
from daskmr.columns.memory import batch_scale
from daskmr.io.formats.csv.layout import Heading, Layout, is_sparks
from daskmr.io.formats.csv.quotes import Effect, Quotes
from daskmr.io.formats.csv.rows import Lines, RowBlock, cut_rows, rows_after_field, rows_of_files
from daskmr.io.formats.text.blocks import count_lines
from daskmr.io.formats.text.reader import TextReader
from daskmr.io.storage.compression import require_text
from daskmr.io.storage.files import InputFile, read_ahead
from daskmr.io.storage.splits import Span

#: Large enough for the cost of a batch not to count, and small enough to stay in the cache.
_BLOCK_BYTES = 2**21
_TAIL_BYTES = 2**16
#: Files up to this size are parsed many at a time, since a call of Arrow costs as much as 100 KB.
_SMALL_FILE_BYTES = 2**18


def codec_of(encoding: str, errors: str = "strict") -> str:
    """An encoding's one name."""
    TextReader(encoding, errors)  # which refuses an unknown encoding or mode
    return codecs.lookup(encoding).name.removesuffix("-sig")


@cache
def _is_like_ascii(codec: str) -> bool:
    """Whether every byte that looks like a quote, a delimiter or a line end is one."""
    decoder = codecs.getincrementaldecoder(codec)
    try:
        alone = [decoder("replace").decode(bytes([byte])) for byte in range(256)]
    except UnicodeError:
        return False
    return codec == "utf-8" or (all(alone) and alone[:128] == list(map(chr, range(128))))


@dataclass(frozen=True)
class CsvFiles:
    """How some CSV files are read."""

    heading: Heading
    codec: str
    errors: str
    max_row_bytes: int

    def can_split(self, file: InputFile) -> bool:
        return file.splittable and _is_like_ascii(self.codec)

    def layout(self, file: InputFile) -> Layout | None:
        """A file's layout, or None if it has no rows."""
        with closing(self._blocks(Span(file), _TAIL_BYTES)) as blocks:
            return self.layout_of(file, blocks)

    def layout_of(self, file: InputFile, blocks: Iterator[Lines]) -> Layout | None:
        """The same, given the lines of the file."""
        if (first := next(blocks, None)) is None:
            return None
        # A file that starts with UTF-8's mark is UTF-8, whatever the other files of the job are.
        codec = self.codec if _is_like_ascii(self.codec) and not first.offset else "utf-8"
        return self.heading.layout(file, chain([first], blocks), codec, self.errors, self.max_row_bytes)

    def effect(self, span: Span) -> Effect:
        """What the lines of a span do to the quotes. It reads back from the end only until that is known."""
        assert span.end is not None
        layout = self.layout(span.file)
        effect, end, size, quoteless = Effect(), span.end, _TAIL_BYTES, 0
        while layout and layout.dialect.quoted and end > span.start and effect[False] != effect[True]:
            if quoteless > self.max_row_bytes:  # a field that was open there would fail the job
                return Effect(False, False).then(effect)
            start, earlier = max(span.start, end - size), Effect()
            quoteless += end - start
            for data, _, _ in self._data(Span(span.file, start, end), layout, min(size, _BLOCK_BYTES)):
                if b'"' in data:
                    earlier, quoteless = earlier.then(Quotes(data, layout.dialect).effect), 0
            effect, end, size = earlier.then(effect), start, min(2 * size, self.max_row_bytes // 4 + 1)
        return effect

    def rows(self, spans: Iterable[Span], inside: bool) -> Iterator[tuple[Layout, RowBlock]]:
        """The rows that start in some spans, the first of which may start `inside` a quoted field.

        Each new layout first comes with an empty block, so that a file with no rows has its header checked.
        """
        small = _SmallFiles(self)
        for span in read_ahead(spans):
            if (data := self._if_small(span)) is not None:
                yield from small.add(span.file, data)
                continue
            yield from small.flush()
            uncounted = (span.file.size if span.end is None else span.end) - span.start
            if layout := self.layout(span.file):
                yield layout, _no_rows(layout)
                for rows in self._rows(span, layout, inside):
                    share = min(len(rows.data), uncounted) if self.can_split(span.file) else 0
                    counters.count(counters.BYTES_READ, share)
                    uncounted -= share
                    yield layout, rows
            counters.count(counters.BYTES_READ, uncounted)
        yield from small.flush()

    def _if_small(self, span: Span) -> bytes | None:
        limit = min(_SMALL_FILE_BYTES, self.max_row_bytes)
        if span.end is not None or span.file.size > limit or not _is_like_ascii(self.codec):
            return None
        with span.file.open() as stream:
            require_text(span.file.name, stream)
            data = stream.read(limit + 1)
        return data if len(data) <= limit else None  # it was compressed

    def _rows(self, span: Span, layout: Layout, inside: bool) -> Iterator[RowBlock]:
        onward = span if span.end is None else span._replace(end=span.file.size)
        size = _BLOCK_BYTES * batch_scale()
        size = size if span.end is None else min(size, span.end - span.start + _TAIL_BYTES)
        with closing(self._data(onward, layout, size)) as blocks:
            own = rows_after_field(blocks, layout.dialect, span.end) if inside else blocks
            for rows in cut_rows(own, layout.dialect, self.max_row_bytes):
                if span.end is not None and rows.offset + len(rows.data) >= span.end:
                    if count := int(np.searchsorted(rows.bounds[:-1], span.end - rows.offset)):
                        yield rows.first(count)
                    return
                yield rows

    def _data(self, span: Span, layout: Layout, size: int) -> Generator[Lines, None, None]:
        """The lines of a span that come after the header."""
        blocks = self._blocks(span if span.start > layout.start else span._replace(start=0), size)
        for data, offset, place in blocks:
            if offset < layout.start:
                above = data[: layout.start - offset]
                data, offset = data[len(above) :], offset + len(above)
                place = replace(place, number=place.number + count_lines(above))
            if data:
                yield Lines(data, offset, place)

    def _blocks(self, span: Span, size: int) -> Generator[Lines, None, None]:
        """Lines as bytes, in the file's encoding if it is like ASCII, and otherwise in UTF-8."""
        encoding = None if _is_like_ascii(self.codec) else self.codec
        blocks = TextReader(encoding, self.errors, self.max_row_bytes, size).read_span(span)
        # Some lines are read by two tasks, and a line is not a row, so none is counted or set aside here.
        aside, offset = context.TaskContext(), None
        while True:
            with context.entered(aside):
                block = next(blocks, None)
            if block is None:
                return
            assert block.first is not None
            offset = block.offset if offset is None else offset
            yield Lines(block.data, offset, block.first)
            offset += len(block.data)


def _no_rows(layout: Layout) -> RowBlock:
    return RowBlock(b"", layout.start, [(0, layout.place)])


class _SmallFiles:
    """Gathers the rows of consecutive small files of one layout into blocks."""

    def __init__(self, files: CsvFiles) -> None:
        self._files = files
        self._layout: Layout | None = None
        #: The bytes above the rows of the last file, and the number of its first row's line.
        self._top, self._line = b"", 1
        self._is_sparks = False
        self._held: list[Lines] = []
        self._size = self._stored_size = 0

    def add(self, file: InputFile, data: bytes) -> Iterator[tuple[Layout, RowBlock]]:
        if not self._is_like_the_last(file, data):
            mark = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
            layout = self._files.layout_of(file, iter([Lines(data[mark:], mark, Place(file.name, 1))]))
            if not (layout and self._layout and layout.reads_as(self._layout)):
                yield from self.flush()
                yield from [(layout, _no_rows(layout))] if layout else []
            self._layout, self._top = layout, data[: layout.start] if layout else data
            self._line, self._is_sparks = 1 + count_lines(self._top[mark:]), is_sparks(file)
        self._stored_size += file.size
        if body := data[len(self._top) :]:
            self._held.append(Lines(body, 0, Place(file.name, self._line)))
            self._size += len(body)
        if self._size > _BLOCK_BYTES:
            yield from self.flush()

    def _is_like_the_last(self, file: InputFile, data: bytes) -> bool:
        # With one column, or with no header, the layout depends on the rows too.
        return bool(
            self._layout
            and len(self._layout.header) > 1
            and self._top.endswith(b"\n")
            and data.startswith(self._top)
            and self._files.heading.outputs.find(file) == self._layout.written_as
            and is_sparks(file) == self._is_sparks
        )

    def flush(self) -> Iterator[tuple[Layout, RowBlock]]:
        counters.count(counters.BYTES_READ, self._stored_size)
        held, layout = self._held, self._layout
        self._held, self._size, self._stored_size = [], 0, 0
        if held and layout:
            together = rows_of_files(held, layout.dialect)
            apart = (cut_rows([file], layout.dialect, self._files.max_row_bytes) for file in held)
            for rows in chain.from_iterable(apart) if together is None else [together]:
                yield layout, rows
