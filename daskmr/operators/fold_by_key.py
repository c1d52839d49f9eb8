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

from daskmr import columns, context, counters
from daskmr.columns import Column, Strings
from daskmr.errors import JobError, blame, call_each, preview
from daskmr.formats.batches import AnyBatch, Pairs, Rows, place_in, records_of
from daskmr.operators.accumulators import Grouping, Reduction, merge_sorted, merged
from daskmr.operators.combining import check_hashable, combine
from daskmr.operators.folds import Columnar, Fold
from daskmr.operators.mapping import Chunk, passed_through, unzip
from daskmr.operators.reducing import reduce_groups, reduce_output
from daskmr.pickling import MAX_CHUNK_RECORDS, measure_bytes
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.graph import shuffle
from daskmr.shuffle.groups import KEY, Groups, Routing
from daskmr.shuffle.sort_keys import encode_column, encode_fields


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
        step = self.routing.step
        chunks = (_keys_and_values(step, self.fields, batch) for batch in passed_through(partition))
        for keys, states in combine(chunks, _StateTable(step, self.fold)):
            yield self.routing.block(keys, states)

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return reduce_output(reduce_groups(f"{self.routing.step}: merge", self._merge, Groups(blocks)))

    def _merge(self, key: Any, states: Iterable[Any]) -> Iterator[Any]:
        yield key, self.fold.finish(reduce(self.fold.merge, states))


class _StateTable:
    def __init__(self, step: str, fold: Fold) -> None:
        self._step, self._fold = step, fold
        self._states: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self._states)

    def add(self, keys: list[Any], values: list[Any]) -> None:
        states, add, new_state = self._states, self._fold.add, self._fold.new_state
        for key, value in zip(keys, values, strict=True):
            try:
                states[key] = add(states[key] if key in states else new_state(), value)
            except JobError:
                raise
            except Exception as error:
                check_hashable([key])
                raise blame(
                    f"{self._step}: add", error, [f"key: {preview(key)}", f"value: {preview(value)}"]
                ) from error
        counters.count(counters.COMBINE_INPUT, len(keys))

    def shrink(self) -> int:
        return measure_bytes(list(self._states.values()))

    def drain(self) -> Iterator[Chunk]:
        states, self._states = self._states, {}
        counters.count(counters.COMBINE_OUTPUT, len(states))
        keys, values = iter(states), iter(states.values())
        while some := list(islice(keys, MAX_CHUNK_RECORDS)):
            yield some, list(islice(values, len(some)))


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
        encoded, keys_at, values_at = self._columns(batch)
        grouping = Grouping.by_hashing(encoded)
        states = {
            str(number): part.gather(None if part.path is None else values_at(part.path), grouping)
            for number, part in enumerate(self.fold.accumulators)
        }
        return self.routing.addressed(
            columns.take(encoded, grouping.firsts), keys_at(grouping.firsts), states
        )

    def _columns(self, batch: AnyBatch) -> tuple[Strings, Callable[[Any], Column], Callable[[Any], Column]]:
        """A batch's sort keys, a function from rows to keys, and one from a field's path to values."""
        if isinstance(batch, Rows) and self.fields:
            parts = [_table_column(batch.table, (name,)) for name in self.fields]
            values_at = partial(_table_column, batch.table)
            if len(parts) > 1:
                return encode_fields(parts), partial(_tuples_at, parts), values_at
            return encode_column(parts[0]), partial(columns.take, parts[0]), values_at
        if not isinstance(batch, Pairs) or self.fields:
            batch = Pairs(*map(columns.pack, _keys_and_values(self.routing.step, self.fields, batch)))
        return (
            encode_column(batch.keys),
            partial(columns.take, batch.keys),
            partial(_field_column, batch.values),
        )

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


def _tuples_at(parts: list[Column], rows: columns.Array) -> Column:
    return columns.objects(
        list(zip(*(columns.to_list(columns.take(part, rows)) for part in parts), strict=True))
    )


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
