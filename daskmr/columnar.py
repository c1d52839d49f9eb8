"""Tables as Arrow columns, for readers of your own. It is `daskmr.columnar`.

`read_csv` and `read_parquet` make one table of many files. These classes read one file at a time, with the
same parsers, for programs that work out each file's columns for themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from daskmr.base import context
from daskmr.base.errors import JobError
from daskmr.columns.buffers import (
    as_binary,
    distinct_texts,
    from_bytes,
    from_numpy,
    from_text,
    offsets_of,
    run_starts,
    to_numpy,
)
from daskmr.io.formats.csv import MAX_ROW_BYTES
from daskmr.io.formats.csv.cells import Cells
from daskmr.io.formats.csv.files import CsvFiles, codec_of
from daskmr.io.formats.csv.formulas import escaped
from daskmr.io.formats.csv.layout import Heading
from daskmr.io.formats.csv.quotes import Dialect
from daskmr.io.formats.csv.writer import check_delimiter
from daskmr.io.formats.folders import folder_values
from daskmr.io.formats.numbered import NumberedRows
from daskmr.io.formats.parquet.footers import opened, survey
from daskmr.io.formats.parquet.reader import read_pieces, with_dictionaries
from daskmr.io.formats.pieces import plan_pieces, schema_of
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.splits import Span, plan_splits, weight_of

__all__ = [
    "CsvFile",
    "NumberedRows",
    "ParquetFile",
    "TablePart",
    "as_binary",
    "distinct_texts",
    "escape_formulas",
    "from_bytes",
    "from_numpy",
    "from_text",
    "offsets_of",
    "run_starts",
    "to_numpy",
]

PART_SIZE = "64MiB"


def escape_formulas(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Texts with the apostrophe that `write_csv` puts before whatever a spreadsheet would run."""
    large = texts.cast(pa.large_string())
    return escaped(large.combine_chunks() if isinstance(large, pa.ChunkedArray) else large)


class TablePart(NamedTuple):
    """A share of a file that one task can read."""

    #: The work of reading it, in bytes of plain text.
    size: int
    #: Gives batches. Each has an Arrow `table`, and `place(row)` says where a row of that was read.
    read: Callable[[], Iterator[NumberedRows]]


@dataclass(frozen=True)
class CsvFile:
    """Delimited text whose rows have `width` fields, and start after `skip_lines` lines.

    Cells are the file's own bytes, or UTF-8 if its `encoding` is not like ASCII. Blank rows are skipped.
    A row with bad quotes or another number of fields is a bad record.
    """

    file: InputFile
    width: int
    _: KW_ONLY
    delimiter: str = ","
    skip_lines: int = 0
    encoding: str = "utf-8"
    #: Whether a quote can open a field, and whether spaces after a delimiter belong to it.
    quoted: bool = True
    spaced: bool = False
    #: Whether a line that is not a row, such as a footnote, may be skipped. Given this function, a row may
    #: also end in spare empty fields.
    is_note: Callable[[bytes], bool] | None = None
    max_row_bytes: int = MAX_ROW_BYTES

    def parts(self, columns: Sequence[int], size: int | str = PART_SIZE) -> list[TablePart]:
        """Parts that together give every row once, in order, with the columns at these positions."""
        check_delimiter(self.delimiter)
        if not columns or not all(0 <= column < self.width for column in columns):
            raise JobError(f"columns must be positions from 0 to {self.width - 1}, not {columns!r}")
        dialect = Dialect(self.delimiter, self.spaced, self.quoted)
        heading = Heading(self.delimiter, list(map(str, range(self.width))), self.skip_lines, dialect=dialect)
        files = CsvFiles(heading, codec_of(self.encoding), "strict", self.max_row_bytes)
        return [
            TablePart(
                weight_of(self.file) if span.end is None else span.end - span.start,
                partial(self._read, files, span, columns),
            )
            for (span,) in plan_splits([self.file], size, files.can_split)
        ]

    def _read(self, files: CsvFiles, span: Span, columns: Sequence[int]) -> Iterator[NumberedRows]:
        inside = bool(span.start) and files.effect(Span(self.file, 0, span.start)).from_outside
        for layout, block in files.rows([span], inside):
            if block.data:
                cells = Cells(block, layout, sorted(set(columns)), None, self.is_note)
                arrays = [cells.columns[column] for column in columns]
                yield cells.batch(pa.RecordBatch.from_arrays(arrays, list(map(str, columns))))


class ParquetFile:
    """A Parquet file. Folders in its path such as `state=01` add columns of text after its own."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self._folders = folder_values(file.name, "")
        self._footer = survey(file, self._folders, None)
        #: With the file's key-value metadata.
        self.schema: pa.Schema = self._footer.schema

    def has_nulls(self, column: str) -> bool:
        """Whether a column may have nulls, as far as the footer says."""
        with opened(self.file) as parquet:
            footer, paths = parquet.metadata, parquet.reader.column_paths
        if [column] not in paths:
            return self._folders.get(column) is None
        chunks = (footer.row_group(n).column(paths.index([column])) for n in range(footer.num_row_groups))
        return not all(chunk.statistics and chunk.statistics.null_count == 0 for chunk in chunks)

    def head(self, rows: int, columns: Sequence[str] | None = None) -> pa.Table:
        """Up to this many rows from the start."""
        schema = schema_of([self._footer], columns)
        with context.current().set_aside():
            first = next(read_pieces(schema, [piece for piece, _ in self._footer.pieces], rows), None)
        return first.table[:rows] if first else schema.empty_table()

    def parts(
        self, columns: Sequence[str], size: int | str = PART_SIZE, *, dictionary: Collection[str] = ()
    ) -> list[TablePart]:
        """Parts that together give every row once, in order. Text in `dictionary` is not spelled out."""
        footer = survey(self.file, self._folders, columns)
        schema = pa.schema(with_dictionaries(schema_of([footer], columns), dictionary))
        splits = plan_pieces([footer], size)
        return [TablePart(weight, partial(read_pieces, schema, pieces)) for pieces, weight in splits]
