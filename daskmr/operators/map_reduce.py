"""`map_reduce`: a mapper, a combiner and a reducer around the sorted shuffle."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dask.bag import Bag

from daskmr import counters
from daskmr.data.batches import AnyBatch, Pairs
from daskmr.data.pickling import chunked
from daskmr.errors import JobError, blame
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.graph import shuffle
from daskmr.shuffle.groups import KEY, VALUE, Groups, Routing, counted_groups
from daskmr.stages import name_of, transform
from daskmr.tasks.combining import combine
from daskmr.tasks.mapping import Chunk, as_generator, map_pairs, map_records, read_pairs, unzip
from daskmr.tasks.reducing import reduce_groups, reduce_output

Function = Callable[..., Any]


def map_reduce(
    bag: Bag,
    mapper: Function | None,
    reducer: Function | None = None,
    *,
    combiner: Function | None = None,
    reducers: int | None = None,
    partitioner: Function | None = None,
    descending: bool = False,
    sort_values: Function | None = None,
    name: str | None = None,
) -> Bag:
    """Map records to `(key, value)` pairs, sort them by key, and reduce each key's values.

    `mapper(record)` yields pairs; with None the records are pairs already. `reducer(key, values)` yields
    the output; with None the sorted pairs are the output. Values are streamed in input order, or in the
    order of `sort_values(value)`. `combiner(key, values)` may run any number of times on the map side.

    By default the partitions, one after another, are in key order. `reducers=N` gives N partitions by
    Hadoop's hash or by `partitioner(key, N)`, each in key order. `reducers=0` only maps.

    >>> import dask.bag as db
    >>> def words(line):
    ...     for word in line.split():
    ...         yield word, 1
    >>> def total(word, counts):
    ...     yield word, sum(counts)
    >>> map_reduce(db.from_sequence(["to be or", "not to be"]), words, total).compute(scheduler="sync")
    [('be', 2), ('not', 1), ('or', 1), ('to', 2)]
    """
    code = Code(mapper, reducer, combiner, partitioner, sort_values)
    step = name or name_of(reducer, name_of(mapper, "map_reduce"))
    return Step(step, code.itself, reducers, descending).apply(bag, code)


@dataclass(frozen=True)
class Code:
    """The user's functions for one task."""

    mapper: Function | None
    reducer: Function | None = None
    combiner: Function | None = None
    partitioner: Function | None = None
    sort_values: Function | None = None
    setup: Function | None = None
    teardown: Function | None = None

    def itself(self) -> Code:
        return self


@dataclass(frozen=True)
class Step:
    """One round of map and reduce. `new_code` is called once in each task."""

    name: str
    new_code: Callable[[], Code]
    reducers: int | None
    descending: bool

    def apply(self, bag: Bag, code: Code) -> Bag:
        """Add the step to a Bag. `code` is only looked at, for settings that contradict each other."""
        if code.partitioner and not self.reducers:
            raise JobError(
                f"{self.name}: a partitioner needs to know the number of reducers. Set reducers=N."
            )
        if self.reducers == 0:
            return transform(bag, self.name, self._map_only)
        return shuffle(self.name, [(bag, self._map)], self._reduce, self.reducers)

    def _map_only(self, partition: Iterable[Any], number: int) -> Iterator[AnyBatch]:
        code = self.new_code()
        counters.count(counters.MAP_OUTPUT, 0)
        records = map_records(self.name, code.mapper or _identity, partition)
        for batch in self._between_hooks(code, chunked(records), list):
            counters.count(counters.MAP_OUTPUT, len(batch))
            yield batch

    def _map(self, partition: Iterable[Any], number: int) -> Iterator[Block]:
        code = self.new_code()
        chunks = (
            map_pairs(self.name, code.mapper, partition) if code.mapper else read_pairs(self.name, partition)
        )
        # A combiner need never run, and it would see values before they are sorted.
        if code.combiner and not code.sort_values:
            chunks = combine(self.name, code.combiner, chunks)
        routing = Routing(self.name, self.reducers, code.partitioner, self.descending, code.sort_values)
        for keys, values in self._between_hooks(code, chunks, self._hook_pairs):
            yield routing.block(keys, values)

    def _reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        code = self.new_code()
        return reduce_output(self._between_hooks(code, self._reduced(code, blocks), list))

    def _reduced(self, code: Code, blocks: Iterator[Block]) -> Iterator[AnyBatch]:
        if code.reducer:
            yield from reduce_groups(f"{self.name}: reducer", code.reducer, Groups(blocks))
        else:
            yield from (
                Pairs(block.columns[KEY], block.columns[VALUE]) for block, _ in counted_groups(blocks)
            )

    def _hook_pairs(self, records: list[Any]) -> Chunk:
        counters.count(counters.MAP_OUTPUT, len(records))
        return unzip(self.name, records)

    def _between_hooks(
        self, code: Code, work: Iterator[Any], convert: Callable[[list[Any]], Any]
    ) -> Iterator[Any]:
        """Do a task's work after `setup` and before `teardown`, either of which may yield records too."""
        yield from map(convert, self._hook("setup", code.setup))
        with self._torn_down_on_failure(code):
            yield from work
        yield from map(convert, self._hook("teardown", code.teardown))

    @contextmanager
    def _torn_down_on_failure(self, code: Code) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            try:
                list(self._hook("teardown", code.teardown))
            except JobError as error:
                failure.add_note(f"Then {error}")
            raise

    def _hook(self, role: str, hook: Function | None) -> Iterator[list[Any]]:
        try:
            yield from chunked(as_generator(hook)() if hook else ())
        except JobError:
            raise
        except Exception as error:
            raise blame(f"{self.name}: {role}", error) from error


def _identity(record: Any) -> Iterator[Any]:
    yield record
