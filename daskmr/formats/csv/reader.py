"""Reading CSV. `csv_rows` says where rows end, and Arrow parses their fields."""

from __future__ import annotations

import codecs
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmr import context, counters
from daskmr.data.batches import Rows
from daskmr.data.columns import Array
from daskmr.errors import InputError, Place, preview
from daskmr.formats.bad_rows import reject_row
from daskmr.formats.csv.layout import SPACE_BEFORE_QUOTE, TITLE_HINT, Heading, Layout, undecodable
from daskmr.formats.csv.rows import Effect, Lines, RowBlock, cut_rows, effect_of, rows_after_field
from daskmr.formats.csv.values import Conversion
from daskmr.formats.text.reader import TextReader, count_lines
from daskmr.storage.files import InputFile
from daskmr.storage.splits import Span

GROUP, BLANK_ROWS = "CSV", "Blank rows skipped"
_TAIL_BYTES = 2**16


@dataclass
class NumberedRows(Rows):
    """Rows that need not be one to a line. Each is some `lines` after `first`."""

    lines: Array = field(kw_only=True)

    def place(self, index: int) -> Place | None:
        return super().place(int(self.lines[index]))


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
    """Finds the rows of files, and of spans of them."""

    heading: Heading
    codec: str
    errors: str
    max_row_bytes: int

    def can_split(self, file: InputFile) -> bool:
        return file.splittable and _is_like_ascii(self.codec)

    def layout(self, file: InputFile) -> Layout | None:
        with closing(self._blocks(Span(file))) as blocks:
            first = next(blocks, None)
            # A file that starts with UTF-8's mark is UTF-8, whatever the other files of the job are.
            codec = self.codec if _is_like_ascii(self.codec) and first and not first.offset else "utf-8"
            return self.heading.layout(
                chain([first] if first else [], blocks), codec, self.errors, self.max_row_bytes
            )

    def effect(self, span: Span) -> Effect:
        """What the lines of a span do to the quotes. Where fields are quoted, its last few lines tell."""
        assert span.end is not None
        layout = self.layout(span.file)
        if layout is None:
            return Effect()
        tail = span._replace(start=max(span.start, span.end - _TAIL_BYTES))
        effect = effect_of(self._data(tail, layout), layout.delimiter)
        if tail == span or effect.from_outside == effect.from_inside:
            return effect
        return effect_of(self._data(span, layout), layout.delimiter)

    def rows(self, span: Span, layout: Layout, inside: bool) -> Iterator[tuple[RowBlock, int]]:
        """Blocks of rows, each with the number of its first rows that start in the span."""
        onward = span if span.end is None else span._replace(end=span.file.size)
        with closing(self._data(onward, layout)) as blocks:
            own = rows_after_field(blocks, layout.delimiter, span.end) if inside else blocks
            for rows in cut_rows(own, layout.delimiter, self.max_row_bytes):
                count = (
                    len(rows)
                    if span.end is None
                    else np.searchsorted(rows.bounds[:-1], span.end - rows.offset)
                )
                if count:
                    yield rows, int(count)
                if count < len(rows):
                    return

    def _data(self, span: Span, layout: Layout) -> Generator[Lines, None, None]:
        """The lines of a span that come after the header."""
        for data, offset, place in self._blocks(
            span if span.start > layout.start else span._replace(start=0)
        ):
            if offset < layout.start:
                above = data[: layout.start - offset]
                data, offset = data[len(above) :], offset + len(above)
                place = replace(place, number=place.number + count_lines(above))
            if data:
                yield Lines(data, offset, place)

    def _blocks(self, span: Span) -> Generator[Lines, None, None]:
        """Lines as bytes, in the file's encoding if it is like ASCII, and otherwise in UTF-8."""
        encoding = None if _is_like_ascii(self.codec) else self.codec
        blocks = TextReader(encoding, self.errors, self.max_row_bytes).read_span(span)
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


@dataclass(frozen=True)
class CsvReader:
    """Reads spans as rows of one schema."""

    files: CsvFiles
    conversion: Conversion
    schema: Any
    #: The file whose columns all the others must have. None if the caller chose some columns.
    model: str | None

    def __call__(self, split: Sequence[Span], inside: bool = False) -> Iterator[Rows]:
        for span in split:
            counters.count(
                counters.BYTES_READ, (span.file.size if span.end is None else span.end) - span.start
            )
            if layout := self.files.layout(span.file):
                layout = layout.respelled(self.schema.names)
                positions = self.positions(layout)
                for rows, count in self.files.rows(span, layout, inside):
                    yield _Parser(self, layout, rows).parse(count, positions)

    def positions(self, layout: Layout) -> dict[str, int]:
        """Where each of the schema's columns is in a file."""
        found = Counter(filter(None, layout.names))
        if self.model and found.keys() != set(self.schema.names):
            raise InputError(
                f"{layout.place}: the columns are {preview(list(found))}, but those of {self.model} are "
                f"{preview(self.schema.names)}. To read some that both have, pass columns=."
            )
        for name in self.schema.names:
            if found[name] > 1:
                raise InputError(
                    f"{layout.place}: two columns are named {name!r}. Pass names= with skip_rows=1."
                )
            if not found[name]:
                raise no_such_column(layout, name)
        numbers = {name: number for number, name in enumerate(layout.names)}
        return {name: numbers[name] for name in self.schema.names}


def no_such_column(layout: Layout, name: str) -> InputError:
    found = preview(list(layout.names))
    return InputError(f"{layout.place}: the header has no column {name!r}. It has {found}. {TITLE_HINT}")


class _Parser:
    """Parses one block, and rejects its bad rows in their order."""

    def __init__(self, reader: CsvReader, layout: Layout, rows: RowBlock) -> None:
        self._reader, self._layout, self._rows = reader, layout, rows
        self._faults: dict[int, str] = {}

    def parse(self, count: int, positions: Mapping[str, int]) -> Rows:
        self._faults = {row: fault for row, fault in self._rows.faults.items() if row < count}
        cells, rows = self._cells(*self._decoded(self._filled(count)))
        self._check_cells(cells, rows)
        if self._layout.spaced:
            cells[1:] = [self._unspaced(texts, rows) for texts in cells[1:]]
        arrays = [self._values(name, cells[number], rows) for name, number in positions.items()]
        table = pa.record_batch(arrays, self._reader.schema)
        if self._faults:
            self._reject()
            good = ~np.isin(rows, list(self._faults))
            table, rows = table.filter(good), rows[good]
        return NumberedRows(table, self._rows.first, lines=self._rows.lines[rows])

    def _filled(self, count: int) -> Array:
        """The rows that have sound quotes, and more in them than delimiters and spaces."""
        block, filler = self._rows, f" \t\r\n{self._layout.delimiter}".encode()
        codes, is_filler = np.frombuffer(block.data, np.uint8), np.zeros(256, bool)
        is_filler[list(filler)] = True
        maybe = is_filler[codes[block.bounds[:count]]] & is_filler[codes[block.bounds[1 : count + 1] - 2]]
        maybe |= np.diff(block.bounds[: count + 1]) == 1
        blank = [row for row in np.flatnonzero(maybe).tolist() if not block.row(row).strip(filler)]
        if blank:
            counters.increment(GROUP, BLANK_ROWS, len(blank))
        return np.delete(np.arange(count), [*blank, *self._faults])

    def _decoded(self, rows: Array) -> tuple[bytes, Array]:
        """The UTF-8 of those rows that can be decoded."""
        data, codec, errors = self._rows.joined(rows), self._layout.codec, self._reader.files.errors
        try:
            return data if data.isascii() else data.decode(codec, errors).encode(), rows
        except UnicodeDecodeError:
            for row in rows.tolist():
                try:
                    self._rows.row(row).decode(codec, errors)
                except UnicodeDecodeError as error:
                    self._faults[row] = undecodable(error, codec)
        return self._decoded(rows[~np.isin(rows, list(self._faults))])

    def _cells(self, data: bytes, rows: Array) -> tuple[list[Any], Array]:
        """The text of each column, for those rows that have the right number of fields."""
        import pyarrow.csv

        layout, uneven = self._layout, []
        names = list(map(str, range(len(layout.names))))

        def skip(row: Any) -> str:
            uneven.append(row.number - 2)
            self._faults[int(rows[uneven[-1]])] = self._uneven(row.actual_columns)
            return "skip"

        # A first row of our own, since Arrow would drop a BOM from whichever row came first.
        data = f"{layout.delimiter.join(names)}\n".encode() + data
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        rows = np.delete(rows, uneven)
        assert table.num_rows == len(rows), "Arrow and csv_rows disagree on where rows end"
        return [one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in table.columns], rows

    def _uneven(self, fields: int) -> str:
        layout = self._layout
        source = f"the header on line {layout.place.number}" if layout.header else "names="
        hint = f" {TITLE_HINT}" if layout.header and fields > len(layout.names) + 1 else ""
        return f"the row has {fields} field{'s' * (fields > 1)}, and {source} has {len(layout.names)}.{hint}"

    def _check_cells(self, cells: list[Any], rows: Array) -> None:
        layout = self._layout
        for number, name in enumerate(layout.names):
            if not name and self._reader.model:
                fault = f"field {number + 1} has a value, but no name in the header. {TITLE_HINT}"
                self._blame(rows[_true_at(pc.not_equal(pc.utf8_trim_whitespace(cells[number]), ""))], fault)
        if len(layout.header) > 1:
            same = _true_at(pc.equal(cells[-1], layout.header[-1]))
            for texts, name in zip(cells, layout.header, strict=True) if len(same) else ():
                same = same[_true_at(pc.equal(pc.utf8_ltrim(texts.take(same), "\ufeff"), name))]
            fault = (
                "the row repeats the header, as in files that were joined. Read them apart, or pass names=."
            )
            self._blame(rows[same], fault)

    def _unspaced(self, texts: Any, rows: Array) -> Any:
        self._blame(rows[_true_at(pc.starts_with(texts, ' "'))], SPACE_BEFORE_QUOTE)
        return pc.utf8_ltrim(texts, " ")

    def _values(self, name: str, texts: Any, rows: Array) -> Any:
        conversion, kind = self._reader.conversion, self._reader.schema.field(name).type
        values, faults = conversion.convert(texts, kind, context.current().max_bad_records)
        for fault in faults:
            self._faults.setdefault(int(rows[fault]), conversion.explain(name, texts[fault].as_py(), kind))
        return values

    def _blame(self, rows: Array, fault: str) -> None:
        for row in rows.tolist():
            self._faults.setdefault(row, fault)

    def _reject(self) -> None:
        block = self._rows
        for row, fault in sorted(self._faults.items()):
            lines = block.lines[row + 1] - block.lines[row]
            text = block.row(row).decode(self._layout.codec, "backslashreplace")
            reject_row(
                block.place(row), text, f"{fault} The row takes {lines:,} lines." if lines > 1 else fault
            )


def _true_at(mask: Any) -> Array:
    return np.flatnonzero(mask.to_numpy(zero_copy_only=False))
