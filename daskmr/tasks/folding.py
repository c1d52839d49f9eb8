"""Folding each key's values: record by record or on whole columns, before the shuffle or after it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from operator import getitem
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Pairs, Rows, place_in, records_of
from daskmr.data.columns import Column
from daskmr.data.pickling import MAX_CHUNK_RECORDS, estimate_bytes, measure_bytes
from daskmr.data.snapshots import snapshot
from daskmr.data.sort_keys import encode_column, identities
from daskmr.errors import JobError, blame, call_each, describe, preview
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import KEY, Groups, Routing
from daskmr.storage.partitions import Records
from daskmr.tasks.accumulators import Grouping, Reduction, merge_sorted, merged
from daskmr.tasks.folds import Columnar
from daskmr.tasks.mapping import Chunk, passed_through, unzip
from daskmr.tasks.reducing import reduce_groups, reduce_output

Binary = Callable[[Any, Any], Any]

# Two dict entries, a key's bytes, and the least that a state takes.
_ENTRY_BYTES = 250
_ABSENT = object()


@dataclass(frozen=True)
class Keying:
    """Where a step finds its keys. By default the records are pairs. Otherwise each is its own value."""

    step: str
    key: Callable[[Any], Any] | None = None
    #: The name of a field, or a tuple of names, if that is what `key` takes from a row.
    fields: str | tuple[str, ...] | None = None

    def pairs(self, batch: AnyBatch) -> Chunk:
        if self.key is None:
            return unzip(self.step, batch)
        records = records_of(batch)
        if self.key is itself:
            return records, records
        return call_each(f"{self.step}: key", self.key, records, place_in(batch)), records


def itself(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class LeftFold:
    """`functools.reduce(add, values, start())`. With no `start`, the first value is the first state."""

    add: Binary
    start: Callable[[], Any] | None = None

    def begin(self, value: Any) -> Any:
        return self.add(self.start(), value) if self.start else snapshot(value)

    def __call__(self, values: Iterable[Any]) -> Any:
        values = iter(values)
        return reduce(self.add, values, self.begin(next(values)))


@dataclass(frozen=True)
class GroupFolding:
    """Every value is shuffled, and `fold(values)` sees all of a key's, in input order."""

    routing: Routing
    keying: Keying
    fold: Callable[[Iterable[Any]], Any]

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        return (self.routing.block(*self.keying.pairs(batch)) for batch in passed_through(partition))

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return _folded_groups(self.routing.step, self.routing, self.fold, blocks)


@dataclass(frozen=True)
class RecordFolding:
    """Each map task folds its values to a state for each key, and `merge(states)` gives the key's result."""

    routing: Routing
    keying: Keying
    fold: LeftFold
    merge: Callable[[Iterable[Any]], Any]

    combines: ClassVar = True

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        limit = context.current().buffer_bytes
        states: dict[Hashable, Any] = {}
        keys: list[Any] = []
        key_bytes = state_bytes = 0
        for batch in passed_through(partition):
            known = len(keys)
            values = self._add(states, keys, batch)
            key_bytes += (len(keys) - known) * _ENTRY_BYTES + 2 * estimate_bytes(keys[known:])
            # The states may keep every value or none, so they are measured when they could be too large.
            state_bytes += measure_bytes(values)
            if key_bytes + state_bytes > limit:
                state_bytes = measure_bytes(list(states.values()))
                if key_bytes + state_bytes > limit * 3 // 4:
                    yield from self._blocks(keys, states.values())
                    states, keys, key_bytes, state_bytes = {}, [], 0, 0
        yield from self._blocks(keys, states.values())

    def _add(self, states: dict[Hashable, Any], known: list[Any], batch: AnyBatch) -> list[Any]:
        """Fold a batch in, and give its values. `known` has the key of each state."""
        keys, values = self.keying.pairs(batch)
        add, begin, state_of = self.fold.add, self.fold.begin, states.get
        rows = enumerate(identities(columns.pack(keys), any_key=self.routing.any_key))
        row = 0
        try:
            for row, identity in rows:
                if (state := state_of(identity, _ABSENT)) is _ABSENT:
                    states[identity] = begin(values[row])
                    known.append(keys[row])
                else:
                    states[identity] = add(state, values[row])
        except JobError:
            raise
        except Exception as error:
            details = [f"key: {preview(keys[row])}", *describe(place_in(batch)(row), values[row], "value")]
            raise blame(f"{self.routing.step}: add", error, details) from error
        counters.count(counters.COMBINE_INPUT, len(keys))
        return values

    def _blocks(self, keys: list[Any], states: Iterable[Any]) -> Iterator[Block]:
        counters.count(counters.COMBINE_OUTPUT, len(keys))
        states = iter(states)
        for start in range(0, len(keys), MAX_CHUNK_RECORDS):
            some = keys[start : start + MAX_CHUNK_RECORDS]
            yield self.routing.block(some, list(islice(states, len(some))))

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return _folded_groups(f"{self.routing.step}: merge", self.routing, self.merge, blocks)


def _folded_groups(
    role: str, routing: Routing, fold: Callable[[Iterable[Any]], Any], blocks: Iterator[Block]
) -> Iterator[AnyBatch]:
    def reducer(key: Any, values: Iterable[Any]) -> Iterator[Any]:
        yield key, fold(values)

    yield from reduce_output(reduce_groups(role, reducer, Groups(routing.distinguished(blocks)), copy=False))


@dataclass(frozen=True)
class ColumnFolding:
    """A stock fold, with no Python object for each record."""

    routing: Routing
    keying: Keying
    fold: Columnar

    combines: ClassVar = True

    @property
    def _merges(self) -> list[Reduction]:
        return [accumulator.merge for accumulator in self.fold.accumulators]

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        limit = context.current().buffer_bytes // 2
        held: list[Block] = []
        weight = 0
        for batch in passed_through(partition):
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
        if isinstance(batch, Pairs) and self.keying.key is None:
            return batch.keys, partial(_field_column, batch.values)
        keys, values = self.keying.pairs(batch)
        return columns.pack(keys), lambda path: _field_column(columns.pack(values), path)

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
    return (
        columns.pack([reduce(getitem, path, value) for value in columns.to_list(values)]) if path else values
    )
