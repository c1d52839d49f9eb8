"""Making a map task's pairs fewer before the shuffle, on columns, in ways that cannot change the answer."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from typing import Any, TypeVar

import numpy as np

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.batches import AnyBatch
from daskmr.data.buffers import run_starts
from daskmr.data.columns import Array, Column
from daskmr.kernels.folds import find_leaders
from daskmr.shuffle.groups import ValueBundles
from daskmr.tasks.combining import rows_by_group
from daskmr.tasks.mapping import AnyChunk, as_column
from daskmr.vector.batches import TOO_FEW, is_few, vector_of
from daskmr.vector.compiler.analysis import FoldForm, Update
from daskmr.vector.functions import ColumnRunner
from daskmr.vector.numbering import Numbering
from daskmr.vector.totals import KeyedTotals, Totals, as_floats, has_simple_keys, identity_of
from daskmr.vector.vectors import Constant, Fields, Mixed, Vector

ColumnChunk = tuple[Column, Column]
#: Begins with some keys and their values.
SomeChunk = TypeVar("SomeChunk", bound=Sequence[Any])

NOT_NUMBERS = "its keys or its terms are not plain enough"
#: Bundles pay once keys have this many values each. A longer run is cut, so that a row stays small.
_BUNDLED_FROM, _MOST_BUNDLED = 3, 2**13
#: If keys are mostly distinct after this many pairs, they will hardly be bundled.
_TRIAL_PAIRS = 2**17
_BYTES_PER_PAIR = 12


def as_columns(chunk: AnyChunk) -> ColumnChunk:
    return as_column(chunk[0]), as_column(chunk[1])


def count_combined(taken: int, given: int, *, is_combiner: bool) -> None:
    """Where the user has no combiner, the counters are to say that every pair reached the reducer."""
    if is_combiner:
        counters.count(counters.COMBINE_INPUT, taken)
        counters.count(counters.COMBINE_OUTPUT, given)
    else:
        counters.count(counters.REDUCE_INPUT, taken - given)


@dataclass(frozen=True)
class ColumnFold:
    """A user's fold in one task. `start` is a list of one state, or empty."""

    runner: ColumnRunner
    form: FoldForm
    start: Sequence[Any]

    def terms(self, records: Vector) -> Vector | None:
        """What each record adds to its state, or puts up against it."""
        outcome = self.runner.attempt(Constant(identity_of(self.form), len(records)), records)
        return None if outcome is None or len(outcome.unsure) else outcome.values

    def of_groups(self, start: Sequence[Any], records: Vector, bounds: Array) -> Vector | None:
        """The state of each run of records. Run n begins at `bounds[n]`."""
        terms, totals = self.terms(records), Totals(self.form, start)
        if terms is None or (addition := totals.prepare(terms, records)) is None:
            self.runner.note_in_python(len(records), NOT_NUMBERS)
            return None
        totals.add(addition, np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), bounds[:-1])
        self.runner.note_on_columns(len(records))
        return totals.states()

    def of_batch(self, start: Sequence[Any], batch: AnyBatch) -> list[Any] | None:
        records = self.runner.records(batch)
        states = records and self.of_groups(start, records, np.array([0, len(batch)]))
        return states.tolist() if states else None


class MapSideTotals:
    """A state for each key. With no `fold`, the values are themselves the terms."""

    def __init__(
        self, form: FoldForm, start: Sequence[Any], fold: ColumnFold | None, *, is_combiner: bool
    ) -> None:
        self._form, self._start, self._fold, self._is_combiner = form, start, fold, is_combiner
        self._totals: KeyedTotals | None = None
        #: Whether it met pairs that it could not take.
        self.was_stopped = False

    @classmethod
    def of_values(cls, update: Update, *, is_combiner: bool) -> MapSideTotals:
        return cls(FoldForm((update,), False, True), [], None, is_combiner=is_combiner)

    def take_in(
        self, chunks: Iterator[SomeChunk], emit: Callable[[Column, Column], Any] = lambda *chunk: chunk
    ) -> Generator[Any, None, Iterator[SomeChunk]]:
        """Yields the states whenever they fill a buffer.

        Returns the chunks from the first that does not fit.
        """
        limit = context.current().buffer_bytes // 2
        are_many, chunks = _are_many(chunks)
        for chunk in chunks:
            if not (are_many and self._add(chunk[0], chunk[1])):
                self.was_stopped = True
                return self._left(chain([chunk], chunks), NOT_NUMBERS if are_many else TOO_FEW)
            if self._totals is not None and self._totals.nbytes > limit:
                yield from starmap(emit, self.drain())
        return iter(())

    def drain(self) -> Iterator[ColumnChunk]:
        if held := self.hand_over():
            count_combined(0, len(held[0]), is_combiner=self._is_combiner)
            yield held[0], held[1].column()

    def hand_over(self) -> tuple[Column, Vector] | None:
        """Give up the keys and their states, which have not been counted as output."""
        totals, self._totals = self._totals, None
        return totals.result() if totals else None

    def _add(self, some_keys: list[Any] | Vector, some_values: list[Any] | Vector) -> bool:
        if self._fold and self._fold.runner.obstacle:
            return False
        keys, values = as_vector(some_keys), as_vector(some_values)
        if keys is None or values is None:
            return False
        terms = self._fold.terms(values) if self._fold else values
        # Python's `sum` of floats is not the same in every version.
        if terms is None or (not self._fold and self._form.updates == ("add",) and terms.kind is not int):
            return False
        if self._totals is None:
            self._totals = KeyedTotals(self._form, self._start)
        if not self._totals.add(keys, terms, values):
            return False
        count_combined(len(keys), 0, is_combiner=self._is_combiner)
        if self._fold:
            self._fold.runner.note_on_columns(len(keys))
        return True

    def _left(self, chunks: Iterable[SomeChunk], reason: str) -> Iterator[SomeChunk]:
        for chunk in chunks:
            if self._fold:
                self._fold.runner.note_in_python(len(chunk[0]), reason)
            yield chunk


def leaders(chunks: Iterable[AnyChunk], update: Update, *, is_combiner: bool) -> Iterator[AnyChunk]:
    """For `min` or `max` of tuples: leave out each whose first field an earlier one of its key has beaten."""
    limit, numbering, best = context.current().buffer_bytes // 4, Numbering(), np.empty(0)
    for keys, values in chunks:
        if (
            isinstance(keys, list)
            or not (isinstance(values, Fields) and values.kind is tuple and has_simple_keys(keys))
            or (ranks := as_floats(values.item(0))) is None
        ):
            yield keys, values
            continue
        if numbering.nbytes > limit:
            numbering, best = Numbering(), np.empty(0)
        codes, firsts = numbering.number(keys)
        best, rows = np.append(best, np.full(len(firsts), -np.inf)), np.empty(len(codes), np.int64)
        rows = rows[: find_leaders(codes, len(codes), ranks if update == "max" else -ranks, best, rows)]
        count_combined(len(codes) - len(rows), 0, is_combiner=is_combiner)
        if len(rows):
            yield keys.take(rows), values.take(rows)


def bundled(given: Iterator[AnyChunk]) -> Iterator[ColumnChunk]:
    """The same pairs, with each key's in order.

    Where keys repeat much, runs of values become `ValueBundles`.
    """
    limit, held = context.current().buffer_bytes // 3, _HeldPairs()
    are_many, chunks = _are_many(given)
    for chunk in chunks:
        keys = as_vector(chunk[0]) if are_many else None
        if keys is None or not has_simple_keys(keys):
            yield from held.chunks()
            yield from map(as_columns, chain([chunk], chunks))
            return
        held.add(keys, (isinstance(chunk[1], Mixed) and chunk[1].as_numbers()) or as_column(chunk[1]))
        are_many = held.pairs < _TRIAL_PAIRS or held.pairs > 3 * len(held.numbering)
        if held.nbytes + held.numbering.nbytes > limit:
            yield from held.chunks()
            held = _HeldPairs()
    yield from held.chunks()


class _HeldPairs:
    def __init__(self) -> None:
        self.numbering, self.pairs, self.nbytes = Numbering(), 0, 0
        self._keys: list[Column] = []
        self._codes: list[Array] = []
        self._values: list[Column] = []

    def add(self, keys: Vector, values: Column) -> None:
        codes, firsts = self.numbering.number(keys)
        if len(firsts):
            self._keys.append(keys.take(firsts).column())
            self.nbytes += columns.size_of(self._keys[-1])
        self._codes.append(codes.astype(np.int32))
        self._values.append(values)
        self.pairs += len(codes)
        self.nbytes += columns.size_of(values, thorough=True) + _BYTES_PER_PAIR * len(codes)

    def chunks(self) -> Iterator[ColumnChunk]:
        if not self.pairs:
            return
        keys = columns.concat(self._keys)
        if self.pairs < _BUNDLED_FROM * len(keys):
            yield from (
                (columns.take(keys, codes), _unbundled(values))
                for codes, values in zip(self._codes, self._values, strict=True)
            )
            return
        codes, values = np.concatenate(self._codes), columns.concat(self._values)
        self._values.clear()
        order, ends = rows_by_group(codes, len(keys))
        longest = min(max(self.pairs * 2**17 // self.nbytes, 1), _MOST_BUNDLED)
        cuts = np.sort(np.concatenate([ends, np.arange(0, self.pairs, longest)]))
        bounds = cuts[run_starts(cuts)]  # `np.union1d` would wait to import `numpy.ma`
        yield columns.take(keys, codes[order[bounds[:-1]]]), ValueBundles(columns.take(values, order), bounds)


def _unbundled(values: Column) -> Column:
    """Only inside a bundle may a column be `IntsAndFloats`."""
    return columns.objects(values.tolist()) if isinstance(values, columns.IntsAndFloats) else values


def as_vector(side: list[Any] | Vector) -> Vector | None:
    vector = vector_of(side) if isinstance(side, list) else side
    return None if isinstance(vector, str) else vector


def _are_many(chunks: Iterator[SomeChunk]) -> tuple[bool, Iterator[SomeChunk]]:
    """Whether there are enough pairs for kernels to pay, and the same chunks again."""
    seen: list[SomeChunk] = []
    try:
        for chunk in chunks:
            seen.append(chunk)
            if isinstance(chunk[0], Vector) or not is_few(sum(len(one[0]) for one in seen) // 10):
                return True, chain(seen, chunks)
    except Exception as error:  # it is to come after any error in the pairs before it
        return False, chain(seen, _raising(error))
    return False, iter(seen)


def _raising(error: Exception) -> Iterator[Any]:
    raise error
    yield
