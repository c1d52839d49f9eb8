"""What every layout is turned into: a header, a few rows, and a way to read chosen columns in parts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

import daskmr as mr

from ..arrays import from_text
from ..variables.products import Product
from .codes import Geography

SAMPLE_ROWS = 100
BATCH_ROWS = 1 << 16


class TableBatch(NamedTuple):
    columns: dict[int, pa.Array]
    """By position in the header."""
    locate: Callable[[int, int], str]
    """The file and line of a row and column. Only errors call it, so it may be slow."""


class Part(NamedTuple):
    """A share of a table that one task can read."""

    size: int
    """Roughly the bytes of text in it."""
    read: Callable[[], Iterator[TableBatch]]


@dataclass
class Table:
    name: str
    layout: str
    files: list[mr.InputFile]
    header: list[str]
    labels: list[str]
    """Empty texts where the file has no labels."""
    sample: list[list[str]]
    geography: Geography
    parts: Callable[[Sequence[int]], list[Part]]
    """Plans the reading of these columns."""
    product: Product = field(default_factory=Product)
    table_id: str | None = None
    year_is_guessed: bool = False
    """Whether the year is only a number in a name that the file's owner chose."""
    stored: Mapping[str, Any] = field(default_factory=dict)
    """What a Parquet extract recorded about its columns."""

    def sample_batch(self) -> TableBatch:
        columns = {c: from_text(row[c] for row in self.sample) for c in self.geography.code_columns}
        return TableBatch(columns, lambda row, column: self.name)


def text_size(file: mr.InputFile) -> int:
    return file.size if file.splittable else 5 * file.size


def cell_text(cell: object) -> str:
    """A cell of JSON, a workbook or a data frame, as a CSV file would hold it."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def batches_of_rows(
    rows: Iterable[tuple[int, Sequence[object]]], columns: Sequence[int], place: str
) -> Iterator[TableBatch]:
    """Batches from numbered rows, for the layouts that Arrow has no reader for. `place` precedes a number."""
    chosen = ((number, [row[c] if c < len(row) else None for c in columns]) for number, row in rows)
    while held := list(islice(chosen, BATCH_ROWS)):
        arrays = {c: from_text(cell_text(row[i]) for _, row in held) for i, c in enumerate(columns)}
        yield TableBatch(arrays, numbered(place, [number for number, _ in held]))


def numbered(place: str, numbers: Sequence[int]) -> Callable[[int, int], str]:
    return lambda row, column: f"{place} {numbers[row]}"
