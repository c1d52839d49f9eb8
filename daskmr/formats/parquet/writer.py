"""One partition's tables as Parquet files, in bounded memory and with few files open."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from daskmr import context
from daskmr.data.tables import gathered, weight_of
from daskmr.errors import OutputError
from daskmr.formats.parquet.hive import by_folder

if TYPE_CHECKING:
    import pyarrow.parquet as pq

#: From a suffix and a folder to the stream of a part file.
Opener = Callable[[str, str], AbstractContextManager[IO[bytes]]]

_ROW_GROUP_BYTES = 64 * 2**20
_GROUPING_BYTES = 8 * 2**20
_MAX_OPEN_FILES = 64


def write_tables(
    tables: Iterable[pa.Table],
    opener: Opener,
    schema: pa.Schema,
    partition_by: Sequence[str],
    compression: str | None,
) -> None:
    """Write tables of one schema: to one file, or to one in each folder that `partition_by` gives."""
    stored = pa.schema([field for field in schema if field.name not in partition_by], schema.metadata)
    limit = min(context.current().buffer_bytes // 2, _ROW_GROUP_BYTES)
    held: defaultdict[str, list[pa.Table]] = defaultdict(list, {} if partition_by else {"": []})
    weight = 0
    with _Files(opener, stored, compression) as files:
        for table in gathered(tables, min(limit, _GROUPING_BYTES)) if partition_by else tables:
            for folder, rows in by_folder(table, partition_by) if partition_by else [("", table)]:
                held[folder].append(rows)
                weight += weight_of(rows)
            if weight > limit:
                for folder in list(held):
                    files.write(folder, held.pop(folder), last=False)
                weight = 0
        for folder in list(held):
            files.write(folder, held.pop(folder), last=True)


class _Files(ExitStack):
    """A writer for each folder. A folder past the limit of open ones gets a new file for each row group."""

    def __init__(self, opener: Opener, schema: pa.Schema, compression: str | None) -> None:
        super().__init__()
        self._opener, self._schema, self._compression = opener, schema, compression
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._made: Counter[str] = Counter()

    def write(self, folder: str, tables: list[pa.Table], *, last: bool) -> None:
        with ExitStack() as briefly:
            writer = self._writers.get(folder)
            if writer is None and (last or len(self._writers) == _MAX_OPEN_FILES):
                writer = self._open(briefly, folder)
            elif writer is None:
                writer = self._writers[folder] = self._open(self, folder)
            if tables:
                writer.write_table(pa.concat_tables([table.cast(self._schema) for table in tables]))

    def _open(self, stack: ExitStack, folder: str) -> pq.ParquetWriter:
        import pyarrow.parquet as pq

        earlier = self._made[folder]
        self._made[folder] += 1
        stream = stack.enter_context(
            self._opener(f"_{earlier:05}.parquet" if earlier else ".parquet", folder)
        )
        try:
            writer = pq.ParquetWriter(
                stream, self._schema, compression=self._compression, write_page_checksum=True
            )
        except pa.ArrowNotImplementedError as error:
            raise OutputError(f"write_parquet: {error}") from None
        return stack.enter_context(writer)
