"""Decoding a row group in bounded memory, which its stored size says little about.

A dictionary lets a few bytes stand for gigabytes of text. And Arrow holds a page and a dictionary of each
column that it is reading, which for hundreds of columns is the whole row group.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from daskmr.base import context
from daskmr.columns.batches import Rows
from daskmr.columns.sizes import dumps
from daskmr.columns.strings import buffers_of
from daskmr.io.formats.batching import BATCH_BYTES
from daskmr.io.formats.parquet.footers import parquet_file, plain_bytes, with_footer
from daskmr.io.formats.pieces import RowGroup
from daskmr.io.storage.blobs import Blob, BlobWriter
from daskmr.io.storage.files import InputFile

if TYPE_CHECKING:
    import pyarrow.parquet as pq

#: What a batch may take if every row has the longest value of each dictionary.
_WORST_BATCH_BYTES = 2 * BATCH_BYTES
# Writers cut pages and dictionaries at about a megabyte. Arrow holds each as stored, and as decoded.
_PAGES_BYTES, _COPIES_OF_PAGES = 2**21, 3
_FULL_DICTIONARY_BYTES = 2**20
_ALWAYS_ALLOWED_BYTES = 2**25


class Decoder:
    """Reads those of some columns that a file has. Columns in `dictionary` are read as dictionaries."""

    def __init__(
        self,
        file: InputFile,
        source: IO[bytes] | pa.BufferReader,
        names: Sequence[str],
        dictionary: Collection[str],
        batch_bytes: int,
    ) -> None:
        self._source, self._batch_bytes = source, batch_bytes
        self.parquet = with_footer(file, source)
        self._paths: list[list[str]] = self.parquet.reader.column_paths
        present = {path[0] for path in self._paths}
        self.names = [name for name in names if name in present]
        self._coded = [name for name in dictionary if [name] in self._paths]
        if self._coded:
            self.parquet = parquet_file(source, metadata=self.parquet.metadata, read_dictionary=self._coded)

    def batches(self, group: RowGroup, most_rows: int) -> Iterator[tuple[pa.RecordBatch, int]]:
        """The batches of a row group, each with about the bytes that its values take."""
        # The listing counted columns that the plan may have dropped since.
        group = group._replace(
            plain_bytes=max(sum(plain_bytes(chunk) for _, chunk in self._chunks(group)), 1)
        )
        length = min(most_rows, group.rows, group.rows * self._batch_bytes // group.plain_bytes)
        longest = self._longest_row(group) if group.plain_bytes * length > _WORST_BATCH_BYTES else 0
        length = _fitting(length, longest)
        sets = self._column_sets(group)
        for batch in (
            self._in_passes(group, sets, length) if len(sets) > 1 else self._read(group, self.names, length)
        ):
            # A column that stays a dictionary takes little here, but a later step may decode it.
            decoded = sum(_longest_value(batch.column(name)) for name in self._coded)
            step = _fitting(len(batch), longest + decoded)
            row_bytes = max(group.plain_bytes / group.rows, batch.get_total_buffer_size() / len(batch))
            for start in range(0, len(batch), step):
                some = batch if step == len(batch) else batch.slice(start, step)
                yield some, int(max(row_bytes, (longest + decoded) / 2 * bool(self._coded)) * len(some))

    def _read(self, group: RowGroup, names: list[str], length: int) -> Iterator[pa.RecordBatch]:
        return self.parquet.iter_batches(length, [group.number], names, use_threads=False)

    def _chunks(self, group: RowGroup) -> Iterator[tuple[int, pq.ColumnChunkMetaData]]:
        metadata, wanted = self.parquet.metadata.row_group(group.number), set(self.names)
        return ((leaf, metadata.column(leaf)) for leaf, path in enumerate(self._paths) if path[0] in wanted)

    def _longest_row(self, group: RowGroup) -> int:
        """The bytes of a row that had the longest value of each dictionary. One row brings a dictionary."""
        coded = {
            leaf: chunk
            for leaf, chunk in self._chunks(group)
            if chunk.physical_type == "BYTE_ARRAY"
            and self._paths[leaf][0] not in self._coded
            and _keeps_to_its_dictionary(chunk)
        }
        if not coded:
            return 0
        reader = parquet_file(
            self._source, metadata=self.parquet.metadata, read_dictionary=list(coded)
        ).reader
        total = 0
        for leaf, chunk in coded.items():
            # A dictionary comes with the first value, and the rows before that may be null.
            nulls = (chunk.statistics and chunk.statistics.null_count) or 0
            batches = reader.iter_batches(min(nulls + 1, _PAGES_BYTES // 64), [group.number], [leaf], False)
            longest = next(filter(None, (_longest_value(batch.column(0)) for batch in batches)), 0)
            total += longest * -(-chunk.num_values // group.rows)
        return total

    def _column_sets(self, group: RowGroup) -> list[list[str]]:
        """The columns, in as few sets as can each be read within a buffer."""
        limit = max(context.current().buffer_bytes, _ALWAYS_ALLOWED_BYTES) // _COPIES_OF_PAGES
        if group.plain_bytes <= limit:
            return [self.names]
        needs = dict.fromkeys(self.names, 0)
        for leaf, chunk in self._chunks(group):
            needs[self._paths[leaf][0]] += min(chunk.total_uncompressed_size, _PAGES_BYTES)
        sets: list[list[str]] = [[]]
        filled = 0
        for name, size in needs.items():
            if sets[-1] and filled + size > limit:
                sets, filled = [*sets, []], 0
            sets[-1].append(name)
            filled += size
        return sets

    def _in_passes(self, group: RowGroup, sets: list[list[str]], length: int) -> Iterator[pa.RecordBatch]:
        """Decode each set of columns into scratch space, and then put the rows together again."""
        blobs = [_spilled(self._read(group, names, length)) for names in sets]
        request_bytes = 2 * BATCH_BYTES // len(blobs)
        for parts in zip(*(blob.values(0, blob.table_start, request_bytes) for blob in blobs), strict=True):
            fields = [field for rows, _, _ in parts for field in rows.table.schema]
            arrays = [column.chunk(0) for rows, _, _ in parts for column in rows.table.columns]
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
        for blob in blobs:
            blob.delete()


def _fitting(rows: int, longest: int) -> int:
    return max(min(rows, _WORST_BATCH_BYTES // max(longest, 1)), 1)


def _keeps_to_its_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Text that is mostly distinct fills its dictionary and goes on plainly, so its stored size is true."""
    if not any("DICTIONARY" in one for one in chunk.encodings):
        return False
    dictionary_bytes = chunk.data_page_offset - (chunk.dictionary_page_offset or chunk.data_page_offset)
    is_repetitive = chunk.total_compressed_size - dictionary_bytes < chunk.num_values // 8
    return is_repetitive or chunk.total_uncompressed_size < _FULL_DICTIONARY_BYTES + 4 * chunk.num_values


def _spilled(batches: Iterator[pa.RecordBatch]) -> Blob[Rows, None]:
    writer: BlobWriter[Rows, None] = BlobWriter(context.current().scratch)
    for batch in batches:
        writer.append(dumps(Rows(batch)), None)
    return writer.finish()


def _longest_value(array: pa.Array) -> int:
    """Of the dictionary in an array that has one leaf. Any other leaf gives 1."""
    while array.type.num_fields:
        array = array.field(0) if pa.types.is_struct(array.type) else array.values
    if not pa.types.is_dictionary(array.type):
        return 1
    if not len(values := array.dictionary):
        return 0
    return int(np.diff(buffers_of(values)[0]).max()) + 1
