"""Delimited text: FactFinder and data.census.gov downloads, ACS `.dat` files and people's extracts."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

import daskmr as mr

from ..arrays import decode
from .table import SAMPLE_ROWS, Part, TableBatch, text_size

_FIRST_READ, _LONGEST_HEAD = 1 << 14, 1 << 21
_LINES_IN_A_HEAD = 40
SPLIT_BYTES = 1 << 26
BLOCK_BYTES = 3 << 20
_LINES_TO_TRY = 100
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Workers use the system's allocator, which would fault the parser's buffers in again for each block.
_POOL = pa.mimalloc_memory_pool() if "mimalloc" in pa.supported_memory_backends() else None


def read_head(file: mr.InputFile) -> list[bytes]:
    """A file's first whole lines, with their ends: enough for the header and a sample of the rows."""
    with file.open() as stream:
        head = stream.read(size := _FIRST_READ)
        while len(head) == size < _LONGEST_HEAD and head.count(b"\n") < _LINES_IN_A_HEAD:
            head += stream.read(size)
            size *= 2
    lines = (
        head.decode("utf-16", "ignore").encode("utf-8-sig") if head.startswith(_UTF_16) else head
    ).splitlines(True)
    return lines[:-1] if len(head) == size and len(lines) > 1 else lines


def head_rows(lines: list[bytes], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and for each the number of lines up to its end."""
    texts = (decode(line.removeprefix(codecs.BOM_UTF8)) for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with suppress(csv.Error):
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


@dataclass(frozen=True)
class Delimited:
    file: mr.InputFile
    delimiter: str
    width: int
    """Fields in a row."""
    data_start: int = 0
    """The bytes before the first row of data."""
    quoted: bool = True
    spaced: bool = False
    """Whether a space follows each delimiter, which hides the opening quotes from Arrow."""

    @classmethod
    def below(
        cls, file: mr.InputFile, head: list[bytes], lines: int, delimiter: str, width: int
    ) -> "Delimited":
        """The table whose data follows the first `lines` lines."""
        spaced = f'{delimiter} "'.encode() in b"".join(head)
        return cls(file, delimiter, width, sum(map(len, head[:lines])), spaced=spaced)

    def parts(self, columns: Sequence[int]) -> list[Part]:
        size = self.file.size
        if not self.file.splittable or size < 1.5 * SPLIT_BYTES:
            return [Part(text_size(self.file), partial(self.batches, columns))]
        cuts = [self.data_start]
        with self._open() as stream:
            size = stream.seek(0, io.SEEK_END)
            while cuts[-1] + SPLIT_BYTES < size:
                stream.seek(cuts[-1] + SPLIT_BYTES)
                stream.readline()
                while (line := stream.readline()) and not self._is_record(line):
                    pass
                cuts.append(stream.tell())
        return [Part(b - a, partial(self.batches, columns, a, b)) for a, b in pairwise([*cuts, size])]

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as stream:
            start = stream.read(2)
        with self.file.open() as stream:
            # Excel's "Unicode text" is UTF-16. A sheet is small enough to decode at once.
            is_wide = start in _UTF_16
            yield (
                io.BytesIO(stream.read().decode("utf-16", "replace").encode("utf-8-sig"))
                if is_wide
                else stream
            )

    def _records(self, text: bytes) -> Any:
        lines = io.StringIO(text.decode("latin-1"), newline="")
        quoting = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, quoting=quoting)  # type: ignore[arg-type]

    def _is_record(self, line: bytes) -> bool:
        """Whether a line is a whole row, so that its end cannot lie inside quotes."""
        with suppress(csv.Error):
            return (not self.quoted or line.count(b'"') % 2 == 0) and len(
                next(self._records(line))
            ) >= self.width
        return False

    def _finish_record(self, stream: IO[bytes], begun: memoryview) -> bytes:
        """Read on from the middle of a block to the end of a row."""
        lines = [stream.readline()]
        for line in islice(stream, _LINES_TO_TRY):
            lines.append(line)
            if self._is_record(line):
                return b"".join(lines)
        # Every row spans lines, so it takes a count of all the block's quotes.
        quotes = bytes(begun).count(b'"') + sum(line.count(b'"') for line in lines)
        for _ in range(_LINES_TO_TRY):
            if quotes % 2:
                lines.append(stream.readline())
                quotes += lines[-1].count(b'"')
        return b"".join(lines)

    def batches(
        self, columns: Sequence[int], start: int | None = None, stop: int | None = None
    ) -> Iterator[TableBatch]:
        at = self.data_start if start is None else start
        # One buffer serves every block, and a block is small enough that Arrow's buffers are reused too:
        # fresh pages would cost as much as the parsing.
        buffer = bytearray(min(BLOCK_BYTES, 2 * text_size(self.file) + _FIRST_READ))
        with self._open() as stream:
            if start is None:
                stream.read(at)
            else:
                stream.seek(at)
            while stop is None or at < stop:
                room = len(buffer) - len(buffer) // 16
                size = stream.readinto(memoryview(buffer)[: room if stop is None else min(room, stop - at)])  # type: ignore[attr-defined]
                if not size:
                    return
                rest = self._finish_record(stream, memoryview(buffer)[:size])[
                    : None if stop is None else stop - at - size
                ]
                if size + len(rest) > len(buffer):
                    buffer = buffer[:size] + rest
                buffer[size : size + len(rest)] = rest
                block = memoryview(buffer)[: size + len(rest)]
                yield TableBatch(self._parse(block, at, columns), partial(self._locate, at, len(block)))
                at += len(block)

    def _parse(self, block: memoryview | bytes, at: int, columns: Sequence[int]) -> dict[int, pa.Array]:
        size, names = len(block), [str(column) for column in columns]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(self._rewritten(bytes(block)) if self.spaced else block),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=2 * size + 16,
                    column_names=[str(column) for column in range(self.width)],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char='"' if self.quoted else False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=names, column_types=dict.fromkeys(names, pa.binary())
                ),
                memory_pool=_POOL,
            )
        except pa.ArrowInvalid as error:
            if not self.spaced:  # Python's reader drops lines of notes, and can say which line is ragged.
                return replace(self, spaced=True)._parse(block, at, columns)
            raise mr.InputError(f"{self.file.name}: {error}") from None
        except _Ragged as ragged:
            line, fields = ragged.args
            raise mr.InputError(
                f"{self.file.name}, line {self._lines_before(at) + line}: {fields} fields where "
                f"{self.width} were expected. The file may have been cut short or edited."
            ) from None
        return {int(name): _one_array(table[name]) for name in names}

    def _data_rows(self, text: bytes) -> Iterator[tuple[int, list[str]]]:
        """A block's rows as Arrow will count them, each with its line in the block."""
        reader, line = self._records(text), 1
        try:
            for row in reader:
                extra = len(row) - self.width
                if extra == 0 or (extra > 0 and not "".join(row[self.width :]).strip()):
                    yield line, row[: self.width]
                elif not _is_remark(row):
                    raise _Ragged(line, len(row))
                line = reader.line_num + 1
        except csv.Error:
            raise _Ragged(line, "a quote that is never closed, or") from None

    def _rewritten(self, text: bytes) -> bytes:
        out = io.StringIO()
        rows = (row for _, row in self._data_rows(text))
        if self.quoted:
            csv.writer(out, delimiter=self.delimiter).writerows(rows)
        else:
            out.writelines(self.delimiter.join(row) + "\n" for row in rows)
        return out.getvalue().encode("latin-1") or b"\n"

    def _lines_before(self, at: int) -> int:
        lines, last = 0, b""
        with self._open() as stream:
            while at and (block := stream.read(min(at, BLOCK_BYTES))):
                lines += block.count(b"\n") + block.count(b"\r") - (last + block).count(b"\r\n")
                at, last = at - len(block), block[-1:]
        return lines

    def _locate(self, at: int, size: int, row: int, column: int) -> str:
        with self._open() as stream:
            for skipped in range(0, at, BLOCK_BYTES):
                stream.read(min(BLOCK_BYTES, at - skipped))
            line, _ = next(islice(self._data_rows(stream.read(size)), row, None))
        return f"{self.file.name}, line {self._lines_before(at) + line}"


class _Ragged(Exception):
    pass


def _is_remark(row: list[str]) -> bool:
    """A blank line, or a footnote such as "Source: ...". A row that was cut short has a code or a number."""
    cells = [cell.strip() for cell in row if cell.strip()]
    is_note = bool(cells) and cells[0].lower().startswith(("source", "note", "*", "#", "`", "\x1a"))
    return not cells or is_note


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
