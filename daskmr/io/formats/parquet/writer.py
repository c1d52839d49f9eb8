"""Records as Parquet files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from daskmr.base.errors import OutputError
from daskmr.columns.batches import AnyBatch
from daskmr.columns.frames import frame_of_table
from daskmr.columns.tables import concat, conform, converted, of_step, table_like, table_of
from daskmr.columns.uneven import as_rows
from daskmr.io.formats.encoder import Append, Encoder, Notes
from daskmr.io.formats.parquet.footers import Piece
from daskmr.io.formats.parquet.reader import read_pieces
from daskmr.io.storage.files import InputFile

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class ParquetEncoder(Encoder):
    step = "write_parquet"
    extension = ".parquet"
    wants_large_writes = True  # each is a row group

    #: The caller's schema, and that of the table reader whose rows these are, which is empty if none is.
    given: pa.Schema | None
    model: pa.Schema
    metadata: Mapping[bytes, bytes]
    compression: str | None

    def known_schema(self) -> pa.Schema | None:
        return self.given

    def schema_for(self, common: pa.Schema) -> pa.Schema:
        return self.given or common or self.model

    def tables(self, batches: Iterable[AnyBatch], notes: Notes) -> Iterator[pa.Table]:
        known = self.model if self.given is None else self.given
        if not any(
            kind in str(one) for one in known.types for kind in ("map<", "extension<")
        ):  # made of objects
            batches = map(as_rows, batches)
        if self.given is None:
            return converted(self.step, partial(table_like, self.model), (), batches)
        return converted(self.step, partial(table_of, schema=self.given), self.given.names, batches)

    @contextmanager
    def open(self, stream: IO[bytes], schema: pa.Schema) -> Iterator[Append]:
        import pyarrow.parquet as pq

        stored = self.stored(schema).with_metadata({**(schema.metadata or {}), **self.metadata})

        def append(tables: list[pa.Table]) -> None:
            with of_step(self.step):
                rows = pa.concat_tables([conform(table, schema) for table in tables]).select(stored.names)
            writer.write_table(pa.Table.from_arrays(rows.columns, schema=stored))

        try:
            writer = pq.ParquetWriter(stream, stored, compression=self.compression, write_page_checksum=True)
        except pa.ArrowNotImplementedError as error:
            raise OutputError(f"{self.step}: {error}") from None
        with writer:
            yield append

    def frame(self, files: Sequence[InputFile], schema: pa.Schema, notes: Notes) -> pd.DataFrame:
        tables = [
            self.with_folder_columns(rows.table, file, schema)
            for file in files
            for rows in read_pieces(self.stored(schema), [Piece(file, {}, None)])
        ]
        return frame_of_table(concat(tables) if tables else schema.empty_table())
