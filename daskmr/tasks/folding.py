"""Folding each key's values with the user's function, before the shuffle or after it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, starmap
from operator import call
from typing import Any, ClassVar

from daskmr import context
from daskmr.data import columns
from daskmr.data.batches import AnyBatch, place_in
from daskmr.data.pickling import MAX_CHUNK_RECORDS, dumps, estimate_bytes, measure_bytes
from daskmr.data.snapshots import snapshot
from daskmr.data.sort_keys import identities
from daskmr.errors import JobError, blame, describe, preview
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import Groups, Routing, WholeGroups
from daskmr.storage.partitions import Records
from daskmr.tasks.keying import Keyed, Keying
from daskmr.tasks.map_side import (
    NOT_NUMBERS,
    ColumnFold,
    MapSideTotals,
    as_columns,
    as_vector,
    bundled,
    count_combined,
)
from daskmr.tasks.mapping import AnyChunk, as_list, passed_through
from daskmr.tasks.reducing import reduce_groups, reduce_output, vectors_of
from daskmr.vector.batches import is_few, without_places
from daskmr.vector.compiler.analysis import FoldForm
from daskmr.vector.functions import Translation
from daskmr.vector.totals import UPDATES, Totals
from daskmr.vector.vectors import Fields, Vector

Binary = Callable[[Any, Any], Any]

# Two dict entries, a key's bytes, and the least that a state takes.
_ENTRY_BYTES = 250
_ABSENT = object()


@dataclass(frozen=True)
class LeftFold:
    """`functools.reduce(add, values, start())`. With no `start`, the first value is the first state."""

    add: Binary
    start: Callable[[], Any] | None = None
    translation: Translation | None = None
    #: What `add` does to its state, if that can be done on columns.
    form: FoldForm | None = None
    #: Whether the fold of a run of values can stand for that run.
    is_associative: bool = False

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


def is_neutral(start: Callable[[], Any], combine: Binary) -> bool:
    """Whether every partition may start from its own `start()`. A sum that starts from 10 may not."""
    try:
        once, twice = start(), combine(start(), start())
        return dumps(once) == dumps(twice) or bool(once == twice)
    except Exception:
        return True  # `combine` takes only states that have seen a record, so the start is in none of them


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
        elif (
            isinstance(self.fold, LeftFold) and self.fold.is_associative and (fold := self.fold.on_columns())
        ):
            totals = MapSideTotals(fold.form, [], fold, is_combiner=False)
            chunks = yield from totals.take_in(chunks, self.routing.of_columns)
            yield from starmap(self.routing.of_columns, totals.drain())
        yield from starmap(
            self.routing.of_columns, bundled(chunks) if self.bundles else map(as_columns, chunks)
        )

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
            role = f"{self.routing.step}: add" if self.is_combiner else self.routing.step
            raise blame(role, error, details) from error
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
    states = fold.of_groups(fold.start, found[1], groups.bounds)
    return None if states is None else [without_places(Fields(tuple, [found[0], states]))]
