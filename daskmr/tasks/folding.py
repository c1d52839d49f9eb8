"""Folding each key's values: record by record or on whole columns, before the shuffle or after it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, starmap
from operator import call, getitem
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from daskmr import context, counters
from daskmr.data import arrow_compute as pc
from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Pairs, Rows, place_in, records_of
from daskmr.data.columns import Column
from daskmr.data.pickling import MAX_CHUNK_RECORDS, estimate_bytes, measure_bytes
from daskmr.data.snapshots import snapshot
from daskmr.data.sort_keys import encode_column, identities
from daskmr.errors import JobError, blame, call_each, describe, preview
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import KEY, Groups, Routing, WholeGroups
from daskmr.storage.partitions import Records
from daskmr.tasks.accumulators import Grouping, Reduction, merge_sorted, merged
from daskmr.tasks.folds import Columnar
from daskmr.tasks.map_side import (
    NOT_NUMBERS,
    ColumnFold,
    MapSideTotals,
    as_columns,
    as_vector,
    bundled,
    count_combined,
)
from daskmr.tasks.mapping import AnyChunk, Chunk, as_column, as_list, passed_through, sides_of, unzip
from daskmr.tasks.reducing import reduce_groups, reduce_output, vectors_of
from daskmr.vector.batches import VectorBatch, is_few, without_places
from daskmr.vector.compiler.analysis import FoldForm
from daskmr.vector.functions import Translation, completed
from daskmr.vector.totals import UPDATES, Totals
from daskmr.vector.vectors import Constant, Fields, Vector

Binary = Callable[[Any, Any], Any]

# Two dict entries, a key's bytes, and the least that a state takes.
_ENTRY_BYTES = 250
_ABSENT = object()


class Keyed(NamedTuple):
    """The keys and the values of a batch."""

    keys: list[Any] | Vector
    values: list[Any] | Vector
    batch: AnyBatch


@dataclass(frozen=True)
class Keying:
    """Where a step finds its keys. By default the records are pairs. Otherwise each is its own value."""

    step: str
    key: Callable[[Any], Any] | None = None
    #: The name of a field, or a tuple of names, if that is what `key` takes from a row.
    fields: str | tuple[str, ...] | None = None
    translation: Translation | None = None

    def chunks(self, batches: Iterable[AnyBatch]) -> Iterator[Keyed]:
        """Like `pairs` of each batch, but on columns where they can be."""
        runner = self.translation.start(self.key) if self.translation and self.key else None
        for batch in batches:
            if runner and (found := runner.on(batch)):
                (keys,) = completed(batch, *found, partial(self._key_of, batch))
                yield Keyed(
                    keys.vector if isinstance(keys, VectorBatch) else records_of(keys), found[0], batch
                )
            elif self.key is itself and isinstance(batch, VectorBatch):
                yield Keyed(batch.vector, batch.vector, batch)
            else:
                yield Keyed(*(self.pairs(batch) if self.key else sides_of(self.step, batch)), batch)

    def _key_of(self, batch: AnyBatch, record: Any, row: int) -> list[Any]:
        assert self.key is not None
        return call_each(f"{self.step}: key", self.key, [record], lambda _: place_in(batch)(row))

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
    translation: Translation | None = None
    #: What `add` does to its state, if that can be done on columns.
    form: FoldForm | None = None

    def on_columns(self) -> ColumnFold | None:
        if self.translation is None:
            return None
        start = [self.start()] if self.start and self.form else []
        return ColumnFold(self.translation.start(self.add), self.form or FoldForm((), False, False), start)

    def begin(self, value: Any) -> Any:
        return self.add(self.start(), value) if self.start else snapshot(value)

    def __call__(self, values: Iterable[Any]) -> Any:
        values = iter(values)
        return reduce(self.add, values, self.begin(next(values)))


@dataclass(slots=True)
class _WholeRecord:
    record: Any


@dataclass(frozen=True)
class TermFold:
    """A `LeftFold` of numbers, given each record's term in place of the record wherever that is a number."""

    of_records: LeftFold

    def __call__(self, values: Iterable[Any]) -> Any:
        fold = self.of_records
        assert fold.form is not None and fold.start is not None
        updates = [UPDATES[update] for update in fold.form.updates if update]
        state, take_in = fold.start(), partial(_each_slot, updates) if fold.form.is_tuple else updates[0]
        for value in values:
            state = fold.add(state, value.record) if type(value) is _WholeRecord else take_in(state, value)
        return state


def _each_slot(updates: list[Binary], state: tuple[Any, ...], terms: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(call, updates, state, terms))


def _terms_or_records(fold: ColumnFold, records: list[Any] | Vector) -> list[Any] | Vector:
    vector = None if isinstance(records, list) and is_few(len(records)) else as_vector(records)
    terms = None if vector is None else fold.terms(vector)
    if terms is not None and Totals(fold.form, fold.start).prepare(terms, terms):
        fold.runner.note_on_columns(len(records))
        return terms
    fold.runner.note_in_python(len(records), NOT_NUMBERS)
    return list(map(_WholeRecord, as_list(records)))


@dataclass(frozen=True)
class GroupFolding:
    """Every value is shuffled, and `fold(values)` sees all of a key's, in input order."""

    routing: Routing
    keying: Keying
    fold: Callable[[Iterable[Any]], Any]
    #: Whether a run of a key's values may be shuffled as one row.
    bundles: bool = False

    @property
    def map_code(self) -> tuple[object, ...]:
        """For the cache: all that the map side's output depends on."""
        return self.routing, self.keying, self.bundles

    @property
    def reduce_code(self) -> tuple[object, ...]:
        return self.routing, self.fold

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        chunks: Iterator[AnyChunk] = (chunk[:2] for chunk in self.keying.chunks(passed_through(partition)))
        if isinstance(self.fold, TermFold) and (fold := self.fold.of_records.on_columns()):
            chunks = ((keys, _terms_or_records(fold, records)) for keys, records in chunks)
        return starmap(self.routing.of_columns, bundled(chunks) if self.bundles else map(as_columns, chunks))

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return _folded_groups(self.routing.step, self.routing, self.fold, blocks)


@dataclass(frozen=True)
class RecordFolding:
    """Each map task folds its values to a state for each key, and `merge(states)` gives the key's result."""

    routing: Routing
    keying: Keying
    fold: LeftFold
    merge: Callable[[Iterable[Any]], Any]

    #: False where the user gave no way to merge, and `merge` is our own. The counters then show no combining.
    is_combiner: bool = True

    combines: ClassVar = True

    @property
    def map_code(self) -> tuple[object, ...]:
        """For the cache: all that the map side's output depends on."""
        return self.routing, self.keying, self.fold, self.is_combiner

    @property
    def reduce_code(self) -> tuple[object, ...]:
        return self.routing, self.merge

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        chunks = self.keying.chunks(passed_through(partition))
        states: dict[Hashable, Any] = {}
        keys: list[Any] = []
        if fold := self.fold.on_columns():
            totals = MapSideTotals(fold.form, fold.start, fold, is_combiner=self.is_combiner)
            chunks = yield from totals.take_in(chunks, self.routing.of_columns)
            if not totals.was_stopped:
                yield from starmap(self.routing.of_columns, totals.drain())
            elif held := totals.hand_over():  # the fold goes on from these, so that floats add up in order
                keys = columns.to_list(held[0])
                states = dict(zip(identities(held[0]), held[1].tolist(), strict=True))
        yield from self._in_python(chunks, states, keys)

    def _in_python(
        self, chunks: Iterable[Keyed], states: dict[Hashable, Any], keys: list[Any]
    ) -> Iterator[Block]:
        limit = context.current().buffer_bytes
        key_bytes, state_bytes = len(keys) * _ENTRY_BYTES, 0
        for chunk in chunks:
            known = len(keys)
            values = self._add(states, keys, chunk)
            key_bytes += (len(keys) - known) * _ENTRY_BYTES + 2 * estimate_bytes(keys[known:])
            # The states may keep every value or none, so they are measured when they could be too large.
            state_bytes += measure_bytes(values)
            if key_bytes + state_bytes > limit:
                state_bytes = measure_bytes(list(states.values()))
                if key_bytes + state_bytes > limit * 3 // 4:
                    yield from self._blocks(keys, states.values())
                    states, keys, key_bytes, state_bytes = {}, [], 0, 0
        yield from self._blocks(keys, states.values())

    def _add(self, states: dict[Hashable, Any], known: list[Any], chunk: Keyed) -> list[Any]:
        """Fold a batch in, and give its values. `known` has the key of each state."""
        keys, values, batch = as_list(chunk.keys), as_list(chunk.values), chunk.batch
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
        count_combined(len(keys), 0, is_combiner=self.is_combiner)
        return values

    def _blocks(self, keys: list[Any], states: Iterable[Any]) -> Iterator[Block]:
        count_combined(0, len(keys), is_combiner=self.is_combiner)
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

    column_fold = fold.on_columns() if isinstance(fold, LeftFold) else None
    groups = Groups(routing.distinguished(blocks))
    on_columns = partial(_folded_on_columns, column_fold) if column_fold else None
    yield from reduce_output(reduce_groups(role, reducer, groups, copy=False, on_columns=on_columns))


def _folded_on_columns(fold: ColumnFold, groups: WholeGroups) -> list[AnyBatch] | None:
    if (found := vectors_of(groups, fold.runner)) is None:
        return None
    (keys, values), totals = found, Totals(fold.form, fold.start)
    terms = fold.terms(values)
    if terms is None or (addition := totals.prepare(terms, values)) is None:
        fold.runner.note_in_python(len(values), NOT_NUMBERS)
        return None
    totals.add(addition, np.repeat(np.arange(len(keys)), np.diff(groups.bounds)), groups.bounds[:-1])
    fold.runner.note_on_columns(len(values))
    return [without_places(Fields(tuple, [keys, totals.states()]))]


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
