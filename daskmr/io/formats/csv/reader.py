"""Reading CSV files as rows of one schema."""

from __future__ import annotations

import codecs
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from daskmr.base import context
from daskmr.base.errors import InputError, preview
from daskmr.columns import arrow_compute as pc
from daskmr.columns.batches import Rows
from daskmr.columns.buffers import from_text, offsets_of, repeated, to_numpy
from daskmr.io.formats.csv.cells import Cells
from daskmr.io.formats.csv.files import CsvFiles
from daskmr.io.formats.csv.formulas import unescaped
from daskmr.io.formats.csv.layout import TITLE_HINT, Layout
from daskmr.io.formats.csv.rows import RowBlock
from daskmr.io.formats.csv.values import Conversion
from daskmr.io.storage.splits import Span


@dataclass(frozen=True)
class CsvReader:
    """Reads spans as rows of one schema."""

    files: CsvFiles
    conversion: Conversion
    schema: pa.Schema
    #: The file whose columns all the others must have. None if the caller chose some columns.
    model: str | None
    #: Whether a file may lack some of the columns, which are then None.
    is_union: bool = False

    takes_columns: ClassVar = True

    def __call__(
        self, split: Sequence[Span], state: bool = False, columns: Sequence[str] | None = None
    ) -> Iterator[Rows]:
        """`state` says whether the split starts inside a quoted field.

        The rows have only `columns`, or the first if that is empty. The same rows are bad either way.
        """
        used = set(self.schema.names if columns is None else columns or self.schema.names[:1])
        last, positions = None, {}
        for layout, block in self.files.rows(split, inside=state):
            if layout is not last:
                last, positions = layout, self.positions(layout.respelled(self.schema.names))
            if block.data:
                yield self._parse(block, layout, positions, used)

    def __fingerprint__(self) -> object:
        """For the cache. Which file is the model changes no row."""
        return self.files, self.conversion, self.schema, self.model is not None, self.is_union

    def positions(self, layout: Layout) -> dict[str, int]:
        """Where each of the schema's columns is in a file."""
        found = Counter(layout.columns)
        if self.model and not self.is_union and found.keys() != set(self.schema.names):
            raise InputError(
                f"{layout.place}: the columns are {preview(list(found))}, but those of {self.model} are "
                f"{preview(self.schema.names)}. "
                "To read some that both have, pass columns=. To read all, pass union_by_name=True."
            )
        for name in self.schema.names:
            if found[name] > 1:
                raise InputError(
                    f"{layout.place}: two columns are named {name!r}. Pass names= with skip_rows=1."
                )
            if not found[name] and not self.is_union:
                raise no_such_column(layout, name)
        numbers = {name: number for number, name in enumerate(layout.names)}
        return {name: numbers[name] for name in self.schema.names if name in numbers}

    def _parse(self, block: RowBlock, layout: Layout, positions: Mapping[str, int], used: set[str]) -> Rows:
        fields = [one for one in self.schema if one.name in used or one.type != pa.string()]
        unnamed = [
            n for n, name in enumerate(layout.names) if not name and self.model and not layout.written_as
        ]
        wanted = [positions[one.name] for one in fields if one.name in positions] or [0]
        cells = Cells(block, layout, sorted({*wanted, *unnamed}), self.files.errors)
        for number in unnamed:
            lengths = np.diff(offsets_of(pc.utf8_trim_whitespace(cells.columns[number].view(pa.string()))))
            for index in np.flatnonzero(lengths).tolist():
                cells.blame(index, f"field {number + 1} has a value, but no name in the header. {TITLE_HINT}")
        if len(layout.header) > 1 and not layout.written_as:
            _blame_repeated_headers(cells, layout)
        arrays = [self._values(cells, _texts(cells, layout, one.name, positions), one) for one in fields]
        table = pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
        return cells.batch(table.select([one.name for one in fields if one.name in used]))

    def _values(self, cells: Cells, texts: pa.Array, field: pa.Field) -> pa.Array:
        values, faults = self.conversion.convert(texts, field, context.current().max_bad_records)
        for index in faults:
            cells.blame(index, self.conversion.explain(field.name, texts[index].as_py(), field.type))
        return values


def _texts(cells: Cells, layout: Layout, name: str, positions: Mapping[str, int]) -> pa.Array:
    if name not in positions:
        return repeated(None, len(cells.rows))
    texts = cells.columns[positions[name]].view(pa.string())
    return unescaped(texts) if layout.written_as and layout.written_as.escape_formulas else texts


def no_such_column(layout: Layout, name: str) -> InputError:
    found = preview(list(layout.names))
    return InputError(f"{layout.place}: the header has no column {name!r}. It has {found}. {TITLE_HINT}")


def _blame_repeated_headers(cells: Cells, layout: Layout) -> None:
    # The longest name is the least likely to be a value too. The first may have its file's BOM before it.
    position = max(cells.columns, key=lambda position: (bool(position), len(layout.header[position])))
    name, texts = layout.header[position], cells.columns[position]
    same = pc.call("equal", texts, from_text([name])[0]) if position else pc.ends_with(texts, name)
    if not same.true_count:
        return
    header = _bare(layout.dialect.delimiter.join(layout.header).encode(layout.codec, "replace"))
    for index in np.flatnonzero(to_numpy(same)).tolist():
        if _bare(cells.block.row(cells.rows[index])) == header:
            fault = "the row repeats the header, as in files that were joined."
            cells.blame(index, f"{fault} Read them apart, or pass names=.")


def _bare(row: bytes) -> bytes:
    return row.removeprefix(codecs.BOM_UTF8).translate(None, b'" ')
