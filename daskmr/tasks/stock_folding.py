"""Folding each key's values with a stock fold, on whole columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import starmap
from operator import getitem
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from daskmr import context, counters
from daskmr.data import arrow_compute as pc
from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Pairs, Rows
from daskmr.data.columns import Column
from daskmr.data.sort_keys import encode_column
from daskmr.errors import JobError
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import KEY, Routing
from daskmr.storage.partitions import Records
from daskmr.tasks.accumulators import Grouping, Reduction, merge_sorted, merged
from daskmr.tasks.folds import Columnar
from daskmr.tasks.keying import Keying
from daskmr.tasks.map_side import MapSideTotals
from daskmr.tasks.mapping import as_column, passed_through, sides_of
from daskmr.tasks.reducing import reduce_output
from daskmr.vector.vectors import Constant


@dataclass(frozen=True)
class ColumnFolding:
    """A stock fold, with no Python object for each record."""

    routing: Routing
    keying: Keying
    fold: Columnar
    #: Whether the fold only counts, and may do so in one table for the whole task.
    counts_on_columns: bool = False

    combines: ClassVar = True

    @property
    def _merges(self) -> list[Reduction]:
        return [accumulator.merge for accumulator in self.fold.accumulators]

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        limit = context.current().buffer_bytes // 2
        held: list[Block] = []
        weight = 0
        batches = passed_through(partition)
        if self.counts_on_columns:
            totals = MapSideTotals.of_values("add", is_combiner=True)
            ones = (
                chunk._replace(values=Constant(1, len(chunk.batch))) for chunk in self.keying.chunks(batches)
            )
            rest = yield from totals.take_in(ones, self._of_counts)
            yield from starmap(self._of_counts, totals.drain())
            batches = (Pairs(as_column(chunk.keys), np.ones(len(chunk.batch), np.int64)) for chunk in rest)
        for batch in batches:
            counters.count(counters.COMBINE_INPUT, len(batch))
            with self._blamed():
                held.append(self._gather(batch))
            weight += held[-1].weight
            if weight > limit:
                held = [self._merge(held)]
                weight = held[0].weight
                if weight > limit // 2:
                    weight = 0
                    yield self._emitted(held.pop())
        if held:
            yield self._emitted(self._merge(held))

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        with self._blamed():
            totals = merge_sorted(self.routing.distinguished(blocks), self._merges)
            yield from reduce_output(map(self._finished, totals))

    def _of_counts(self, keys: Column, counts: Column) -> Block:
        return self.routing.addressed(encode_column(keys), keys, {"0": counts})

    def _gather(self, batch: AnyBatch) -> Block:
        keys, values_at = self._columns(batch)
        encoded = encode_column(keys, any_key=self.routing.any_key)
        grouping = self._grouping(encoded, keys)
        states = {
            str(number): part.gather(None if part.path is None else values_at(part.path), grouping)
            for number, part in enumerate(self.fold.accumulators)
        }
        firsts = grouping.firsts
        return self.routing.addressed(columns.take(encoded, firsts), columns.take(keys, firsts), states)

    def _grouping(self, encoded: columns.Strings, keys: Column) -> Grouping:
        return Grouping.of_any_keys(encoded, keys) if self.routing.any_key else Grouping.by_hashing(encoded)

    def _columns(self, batch: AnyBatch) -> tuple[Column, Callable[[Any], Column]]:
        """A batch's keys, and a function from a field's path to its values."""
        fields = self.keying.fields
        if isinstance(batch, Rows) and fields:
            column = partial(_table_column, batch.table)
            if isinstance(fields, str):
                return column((fields,)), column
            return columns.Tuples([column((name,)) for name in fields]), column
        if isinstance(batch, Pairs) and (self.keying.key is None or self.counts_on_columns):
            return batch.keys, partial(_field_column, batch.values)
        keys, values = self.keying.pairs(batch) if self.keying.key else sides_of(self.keying.step, batch)
        return as_column(keys), lambda path: _field_column(as_column(values), path)

    def _merge(self, blocks: list[Block]) -> Block:
        rows = Block.concat(blocks)
        with self._blamed():
            return merged(rows, self._grouping(rows.keys, rows.columns[KEY]), self._merges)

    def _emitted(self, block: Block) -> Block:
        counters.count(counters.COMBINE_OUTPUT, len(block))
        return block

    def _finished(self, block: Block) -> Pairs:
        states = [block.columns[str(number)] for number in range(len(self.fold.accumulators))]
        return Pairs(block.columns[KEY], self.fold.finish(*states))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except JobError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError) as error:
            raise JobError(
                f"{self.routing.step}: the values cannot be folded: {type(error).__name__}: {error}"
            ) from error


def _table_column(table: pa.Table | pa.RecordBatch, path: tuple[Any, ...]) -> Column:
    if not path or path[0] not in table.schema.names:
        wanted = (
            f"there is no field {path[0]!r}" if path else "say which field to fold, as in folds.sum.of(name)"
        )
        raise LookupError(f"{wanted}. The fields are {', '.join(table.schema.names)}")
    column = table.column(path[0])
    return columns.from_arrow(pc.struct_field(column, list(path[1:])) if path[1:] else column)


def _field_column(values: Column, path: tuple[Any, ...]) -> Column:
    while path and isinstance(values, columns.Tuples) and path[0] in range(len(values.fields)):
        values, path = values.fields[path[0]], path[1:]
    return (
        columns.pack([reduce(getitem, path, value) for value in columns.to_list(values)]) if path else values
    )
