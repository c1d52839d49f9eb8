"""Running an aggregate: by key through the shuffle, or over a whole Bag as one group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

from daskmr.columns.batches import AnyBatch, VectorBatch, vector_in
from daskmr.columns.buffers import Array
from daskmr.columns.needs import Needs
from daskmr.columns.sort_keys import keys_of_step
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import concat, pairs
from daskmr.execution.aggregate.protocol import Aggregator, Grouping, UnfitValuesError
from daskmr.execution.aggregate.python_fold import Deferred
from daskmr.execution.aggregate.table import Table, blamed
from daskmr.execution.keying import Keying, pruned
from daskmr.execution.mapping import passed_through
from daskmr.execution.reducing import reduce_output
from daskmr.execution.shuffle.blocks import KEY, VALUE, Block
from daskmr.execution.shuffle.groups import counted_groups, key_runs
from daskmr.execution.shuffle.routing import Routing
from daskmr.execution.shuffle.runs import MIN_BLOCK_BYTES
from daskmr.io.storage.partitions import Records, batches_of


class _Folding:
    """An accumulator that goes on as its aggregator's fallback when it must."""

    def __init__(self, step: str, aggregator: Aggregator, keys: Callable[[], Vector] | None = None) -> None:
        self._aggregator, self._accumulator, self._keys = aggregator, aggregator.merger(), keys
        self._step, self.size = step, 0

    def merge(self, grouping: Grouping, states: Vector) -> _Folding:
        return self._take_in(grouping, lambda: self._accumulator.merge(grouping, states))

    def update(self, grouping: Grouping, values: AnyBatch) -> _Folding:
        return self._take_in(
            grouping, lambda: self._accumulator.update(grouping, self._accumulator.prepare(values))
        )

    def _take_in(self, grouping: Grouping, attempt: Callable[[], None]) -> _Folding:
        with blamed(self._step, self._keys):
            while True:
                with suppress(UnfitValuesError):
                    attempt()
                    break
                earlier, self._aggregator = self._accumulator, cast(Aggregator, self._aggregator.fallback)
                self._accumulator = self._aggregator.merger()
                if self.size:
                    self._accumulator.merge(Grouping.of_each(self.size), earlier.states())
        self.size = grouping.size
        return self

    def states(self) -> Vector:
        with blamed(self._step, self._keys):
            return self._accumulator.states().compact()

    def finish(self) -> Vector:
        with blamed(self._step, self._keys):
            return self._accumulator.finish()


def merged_groups(
    step: str, aggregator: Aggregator, blocks: Iterable[tuple[Block, Array]]
) -> Iterator[AnyBatch]:
    """The `(key, result)` pairs of `group_starts` of states. A key of any size takes one block of memory."""
    results: list[Vector] = []
    for run in key_runs(blocks):
        if isinstance(run, tuple):
            block, starts = run
            keys = block.columns[KEY].gather(starts)
            folding = _Folding(step, aggregator, keys.compact)
            folding.merge(Grouping.of_runs(starts, len(block)), block.columns[VALUE])
        else:
            keys = (first := next(run)).columns[KEY].slice(0, 1)
            folding = _Folding(step, aggregator, keys.compact)
            for block in chain([first], run):
                folding.merge(Grouping.of_one(len(block), is_new=block is first), block.columns[VALUE])
        results.append(pairs(keys, folding.finish()))
        # One key's small result waits for the next batch, since each costs later steps as much as many rows.
        if isinstance(run, tuple) or results[1:] or results[0].nbytes > MIN_BLOCK_BYTES:
            yield VectorBatch(concat(results))
            results = []
    yield from map(VectorBatch, results)


@dataclass(frozen=True)
class ByKey:
    """The operation of a shuffle that gives `(key, result)` pairs."""

    routing: Routing
    keying: Keying
    aggregator: Aggregator
    #: Whether the counters are to show the map side as a combiner.
    is_combiner: bool

    @property
    def map_code(self) -> tuple[object, ...]:
        """For the cache: all that the map side's output depends on."""
        return (
            self.routing,
            self.keying,
            isinstance(self.aggregator, Deferred) or self.aggregator,
            self.is_combiner,
        )

    @property
    def reduce_code(self) -> tuple[object, ...]:
        return self.routing, self.aggregator

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        routing = self.routing
        table = Table(routing.step, self.aggregator, any_key=routing.any_key, is_combiner=self.is_combiner)
        for _, keys, states in table.states(self.keying.of(passed_through(partition))):
            yield routing.block(keys, states)

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        groups = counted_groups(self.routing.distinguished(blocks))
        return reduce_output(merged_groups(self.routing.step, self.aggregator, groups))


@dataclass(frozen=True)
class OfWholeBag:
    """Each partition becomes a state, and those are merged in order. A state is a batch of one, or empty."""

    step: str
    aggregator: Aggregator
    #: What is needed of each record.
    needs: Needs | None

    def of(self, partition: Records, number: int) -> AnyBatch:
        folding = self._folded(partition)
        return VectorBatch(folding.states()) if folding.size else []

    def merge(self, states: list[AnyBatch]) -> AnyBatch:
        some = [state for state in states if len(state)]
        return VectorBatch(self._merged(some).states()) if some[1:] else next(iter(some), [])

    def finish(self, state: AnyBatch) -> Any:
        return self._result(self._merged([state]) if len(state) else None)

    def in_order(self, partition: Records, number: int) -> Any:
        """The result, from a partition that has all the records."""
        return self._result(self._folded(partition))

    def _folded(self, partition: Records) -> _Folding:
        folding = _Folding(self.step, self.aggregator)
        with keys_of_step(self.step):
            for batch in batches_of(partition):
                folding.update(
                    Grouping.of_one(len(batch), is_new=not folding.size), pruned(batch, self.needs)
                )
        return folding

    def _merged(self, states: list[AnyBatch]) -> _Folding:
        # A function may change the states, which Dask keeps in case this task is run again.
        copies = concat(list(map(vector_in, states))).unshared()
        return _Folding(self.step, self.aggregator).merge(Grouping.of_one(len(copies), is_new=True), copies)

    def _result(self, folding: _Folding | None) -> Any:
        return folding.finish().tolist()[0] if folding and folding.size else self.aggregator.of_nothing()
