"""A partition's tables, kept in scratch space until the columns of all partitions are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from daskmr.data.batches import AnyBatch, Rows, records_of
from daskmr.data.tables import Fields, common_schema, converted, of_step
from daskmr.storage.partitions import Records, Stored, batches_of


@dataclass(frozen=True)
class Spool:
    """Some tables, with their common schema."""

    tables: Stored
    schema: pa.Schema

    def __iter__(self) -> Iterator[pa.Table]:
        return (batch.table for batch in self.tables.batches() if isinstance(batch, Rows))

    def __sizeof__(self) -> int:
        return self.tables.__sizeof__()


def spool(step: str, convert: Callable[[Fields], pa.Table], partition: Records, number: int) -> list[Spool]:
    schema = pa.schema([])

    def widening() -> Iterator[Rows]:
        nonlocal schema
        for table in converted(step, convert, (), batches_of(partition)):
            with of_step(step):
                schema = common_schema([schema, table.schema])
            yield Rows(table)

    return [Spool(Stored(widening()), schema)]


def schema_of_spools(step: str, if_empty: pa.Schema, partitions: list[list[Spool]]) -> pa.Schema:
    with of_step(step):
        return common_schema(spool.schema for (spool,) in partitions) or if_empty


def write_spool(
    write: Callable[..., object], batches: Iterator[AnyBatch], files: object, schema: pa.Schema
) -> object:
    (tables,) = (record for batch in batches for record in records_of(batch))
    return write(tables, files, schema)
