"""Parquet: the extracts that `convert` writes, and anybody else's."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

import daskmr as mr

from ..arrays import from_numpy, from_text
from .table import BATCH_ROWS, SAMPLE_ROWS, Part, TableBatch, cell_text, numbered

METADATA_KEY = "daskmr_census"
FORMAT_VERSION = 1
SORT_KEY = "sort_key"
_ROWS_IN_A_PART = 1 << 20
_BYTES_IN_A_ROW = 20


@contextmanager
def _open(file: mr.InputFile, **options: Any) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with file.open() as stream:
        try:
            yield pq.ParquetFile(stream if file.splittable else io.BytesIO(stream.read()), **options)
        except (pa.ArrowInvalid, OSError) as error:
            raise mr.InputError(f"{file.name} is not a readable Parquet file: {error}") from None


def _has_no_nulls(groups: list[Any], column: int) -> bool:
    counted = (group.column(column).statistics for group in groups)
    return all(known is not None and known.null_count == 0 for known in counted)


@dataclass(frozen=True)
class Parquet:
    file: mr.InputFile
    names: list[str]
    folders: dict[str, str]
    """The columns that stand in the path (`state=01`), which follow the stored ones."""
    row_groups: list[int]
    has_keys: bool
    """Whether every row has the `sort_key` that spares an extract's reader the parsing of codes."""

    @classmethod
    def open(cls, file: mr.InputFile) -> tuple["Parquet", list[list[str]], dict[str, Any]]:
        """The file, its header and first rows, and what `convert` recorded in it."""
        with _open(file, pre_buffer=False, buffer_size=1 << 16) as source:
            names = source.schema_arrow.names
            stored = json.loads((source.schema_arrow.metadata or {}).get(METADATA_KEY.encode(), "{}"))
            groups = [source.metadata.row_group(group) for group in range(source.num_row_groups)]
            has_keys = bool(stored) and SORT_KEY in names and _has_no_nulls(groups, names.index(SORT_KEY))
            # An extract's columns are known, so its sample has only to show the level.
            sampled = [SORT_KEY if has_keys else "geo_id"] if stored else None
            first = next(source.iter_batches(SAMPLE_ROWS, columns=sampled, use_threads=False), None)
        if stored.get("format", FORMAT_VERSION) > FORMAT_VERSION:
            raise mr.InputError(
                f"{file.name} is an extract of format {stored['format']}, and this daskmr reads formats up "
                f"to {FORMAT_VERSION}. Upgrade daskmr."
            )
        folders = dict(re.findall(r"(?:^|[/\\])(\w+)=([^/\\]*)(?=[/\\])", file.name))
        folders = {name: value for name, value in folders.items() if name not in names}
        records = first.to_pylist() if first else []
        rows = [[*(cell_text(record.get(name)) for name in names), *folders.values()] for record in records]
        parquet = cls(file, names, folders, [group.num_rows for group in groups], has_keys)
        return parquet, [[*names, *folders], *rows], stored

    def parts(self, columns: Sequence[int]) -> list[Part]:
        shares: list[list[int]] = []
        for group in range(len(self.row_groups)):
            if not shares or self._rows(shares[-1]) >= _ROWS_IN_A_PART:
                shares.append([])
            shares[-1].append(group)
        return [Part(_BYTES_IN_A_ROW * self._rows(s), partial(self._batches, columns, s)) for s in shares]

    def _rows(self, groups: Sequence[int]) -> int:
        return sum(self.row_groups[group] for group in groups)

    def _batches(self, columns: Sequence[int], groups: list[int]) -> Iterator[TableBatch]:
        stored = {column: self.names[column] for column in columns if column < len(self.names)}
        in_path = from_text(self.folders.values())
        few_values = [name for name in stored.values() if name == "county_name" or name.endswith("_note")]
        first = 1 + self._rows(range(groups[0]))
        with _open(self.file, read_dictionary=few_values) as source:
            for batch in source.iter_batches(BATCH_ROWS, groups, list(stored.values()), use_threads=False):
                arrays = {column: batch[name] for column, name in stored.items()}
                for column in {*columns} - {*stored}:
                    arrays[column] = in_path.take(from_numpy(np.full(len(batch), column - len(self.names))))
                yield TableBatch(arrays, numbered(f"{self.file.name}, row", range(first, first + len(batch))))
                first += len(batch)
