"""A partition's tables, kept in scratch space until the columns of all partitions are known."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa

from daskmr.data.tables import common_schema, of_step
from daskmr.storage.blobs import Blob, BlobWriter

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@dataclass(frozen=True)
class Spool:
    """A handle to some tables, with their common schema. It can be read any number of times."""

    blob: Blob
    ends: list[int]
    schema: Any

    @classmethod
    def of(cls, step: str, tables: Iterable[Any]) -> Spool:
        writer, ends = BlobWriter(), [0]
        schemas: list[Any] = []
        try:
            for table in tables:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, table.schema, options=_OPTIONS) as stream:
                    stream.write(table)
                ends.append(writer.append(sink.getvalue()))
                with of_step(step):
                    schemas = [common_schema([*schemas, table.schema])]
        finally:
            blob = writer.finish()
        return cls(blob, ends, common_schema(schemas))

    def __iter__(self) -> Iterator[Any]:
        for start, end in pairwise(self.ends):
            yield pa.ipc.open_stream(pa.py_buffer(self.blob.read(start, end))).read_all()

    def __sizeof__(self) -> int:
        return self.blob.held_bytes + 8 * len(self.ends)
