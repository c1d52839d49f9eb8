"""`fold_by_key`: a partitioned `foldby`, record by record or on whole columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from operator import getitem, itemgetter
from typing import Any

import pyarrow.compute as pc
from dask.bag import Bag

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Pairs, Rows, place_in, records_of
from daskmr.data.columns import Column
from daskmr.data.keys import encode
from daskmr.data.pickling import MAX_CHUNK_RECORDS, estimate_bytes, measure_bytes
from daskmr.data.sort_keys import encode_column
from daskmr.errors import JobError, blame, call_each, preview
from daskmr.operators.folds import Columnar, Fold
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.graph import shuffle
from daskmr.shuffle.groups import KEY, Groups, Routing
from daskmr.tasks.accumulators import Grouping, Reduction, merge_sorted, merged
from daskmr.tasks.mapping import Chunk, passed_through, unzip
from daskmr.tasks.reducing import reduce_groups, reduce_output

# A dict entry, and the least that a state takes.
_ENTRY_BYTES = 150


def fold_by_key(
    pairs: Bag,
    fold: Fold,
    *,
    key: str | Sequence[str] | None = None,
    reducers: int | None = None,
    name: str = "fold_by_key",
) -> Bag:
    """Fold each key's values into one, and give `(key, result)` pairs in key order.

    Like `Bag.foldby`, but the result has many partitions, and a task holds only as many keys as fit.
    With `key=`, the records are dicts: the key is that field, or the tuple of those fields, and the value
    is the whole record.

    >>> import dask.bag as db
    >>> from daskmr import folds
    >>> fold_by_key(db.from_sequence([("b", 1), ("a", 2), ("b", 3)]), folds.sum).compute(scheduler="sync")
    [('a', 2), ('b', 4)]
    """
    if not isinstance(fold, Fold):
        raise TypeError(f"expected a Fold, such as daskmr.folds.sum, not {preview(fold)}")
    fields = None if key is None else (key,) if isinstance(key, str) else tuple(key)
    routing = Routing(name, reducers)
    step = (
        _ColumnFolding(routing, fields, fold.columnar)
        if fold.columnar
        else _RecordFolding(routing, fields, fold)
    )
    return shuffle(name, [(pairs, step.map)], step.reduce, reducers)


def _keys_and_values(step: str, fields: tuple[str, ...] | None, batch: AnyBatch) -> Chunk:
    if fields is None:
        return unzip(step, batch)
    records = records_of(batch)
    return call_each(f"{step}: key", itemgetter(*fields), records, place_in(batch)), records


@dataclass(frozen=True)
class _RecordFolding:
    routing: Routing
    fields: tuple[str, ...] | None
    fold: Fold

    def map(self, partition: Iterable[Any], number: int) -> Iterator[Block]:
        step, limit = self.routing.step, context.current().buffer_bytes
        states: dict[Any, Any] = {}
        key_bytes = state_bytes = 0
        for batch in passed_through(partition):
            keys, values = _keys_and_values(step, self.fields, batch)
            known = len(states)
            self._add(states, keys, values)
            key_bytes += (len(states) - known) * (_ENTRY_BYTES + estimate_bytes(keys) // len(keys))
            # The states may keep every value or none, so they are measured when they could be too large.
            state_bytes += measure_bytes(values)
            if key_bytes + state_bytes > limit:
                state_bytes = measure_bytes(list(states.values()))
                if key_bytes + state_bytes > limit * 3 // 4:
                    yield from self._blocks(states)
                    states, key_bytes, state_bytes = {}, 0, 0
        yield from self._blocks(states)

    def _add(self, states: dict[Any, Any], keys: list[Any], values: list[Any]) -> None:
        add, new_state = self.fold.add, self.fold.new_state
        for key, value in zip(keys, values, strict=True):
            try:
                states[key] = add(states[key] if key in states else new_state(), value)
            except JobError:
                raise
            except Exception as error:
                encode(key)  # in case it was the key that the dict refused
                details = [f"key: {preview(key)}", f"value: {preview(value)}"]
                raise blame(f"{self.routing.step}: add", error, details) from error
        counters.count(counters.COMBINE_INPUT, len(keys))

    def _blocks(self, states: dict[Any, Any]) -> Iterator[Block]:
        counters.count(counters.COMBINE_OUTPUT, len(states))
        keys, values = iter(states), iter(states.values())
        while some := list(islice(keys, MAX_CHUNK_RECORDS)):
            yield self.routing.block(some, list(islice(values, len(some))))

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return reduce_output(reduce_groups(f"{self.routing.step}: merge", self._merge, Groups(blocks)))

    def _merge(self, key: Any, states: Iterable[Any]) -> Iterator[Any]:
        yield key, self.fold.finish(reduce(self.fold.merge, states))


@dataclass(frozen=True)
class _ColumnFolding:
    routing: Routing
    fields: tuple[str, ...] | None
    fold: Columnar

    @property
    def _merges(self) -> list[Reduction]:
        return [accumulator.merge for accumulator in self.fold.accumulators]

    def map(self, partition: Iterable[Any], number: int) -> Iterator[Block]:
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
            yield from reduce_output(map(self._finished, merge_sorted(blocks, self._merges)))

    def _gather(self, batch: AnyBatch) -> Block:
        keys, values_at = self._columns(batch)
        encoded = encode_column(keys)
        grouping = Grouping.by_hashing(encoded)
        states = {
            str(number): part.gather(None if part.path is None else values_at(part.path), grouping)
            for number, part in enumerate(self.fold.accumulators)
        }
        firsts = grouping.firsts
        return self.routing.addressed(columns.take(encoded, firsts), columns.take(keys, firsts), states)

    def _columns(self, batch: AnyBatch) -> tuple[Column, Callable[[Any], Column]]:
        """A batch's keys, and a function from a field's path to its values."""
        if isinstance(batch, Rows) and self.fields:
            parts = [_table_column(batch.table, (name,)) for name in self.fields]
            return columns.Tuples(parts) if len(parts) > 1 else parts[0], partial(_table_column, batch.table)
        if not isinstance(batch, Pairs) or self.fields:
            keys, values = _keys_and_values(self.routing.step, self.fields, batch)
            batch = Pairs(columns.pack(keys), columns.pack(values))
        return batch.keys, partial(_field_column, batch.values)

    def _merge(self, blocks: list[Block]) -> Block:
        rows = Block.concat(blocks)
        with self._blamed():
            return merged(rows, Grouping.by_hashing(rows.keys), self._merges)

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
        except (TypeError, ValueError, LookupError, ArithmeticError) as error:
            raise JobError(
                f"{self.routing.step}: the values cannot be folded: {type(error).__name__}: {error}"
            ) from error


def _table_column(table: Any, path: tuple[Any, ...]) -> Column:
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
