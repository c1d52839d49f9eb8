"""A mapper, a combiner and a reducer around the sorted shuffle."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from daskmr import counters
from daskmr.data.batches import AnyBatch, Pairs
from daskmr.data.pickling import chunked
from daskmr.data.snapshots import snapshots
from daskmr.errors import JobError, blame
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import KEY, VALUE, Groups, Routing, counted_groups
from daskmr.storage.partitions import Records
from daskmr.tasks.combining import combine
from daskmr.tasks.map_side import ColumnChunk, MapSideTotals, as_columns, bundled, leaders
from daskmr.tasks.mapping import (
    AnyChunk,
    as_generator,
    map_pairs,
    map_pairs_on_columns,
    map_records,
    mapped_on_columns,
    read_pairs,
    unzip,
)
from daskmr.tasks.reducing import given_counts, reduce_groups, reduce_output, reducer_on_columns
from daskmr.vector.compiler.analysis import Update
from daskmr.vector.functions import Translation
from daskmr.vector.vectors import Constant

Function = Callable[..., Any]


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
class MapReduce:
    """One round of map and reduce. `new_code` is called once in each task."""

    name: str
    #: The functions as the driver has them, for whoever reads the plan.
    code: Code
    new_code: Callable[[], Code]
    reducers: int | None
    descending: bool
    mapper_translation: Translation | None = None
    reducer_translation: Translation | None = None
    combiner_translation: Translation | None = None
    #: How the map side may make one value of a run of a key's, in place of any combiner.
    update: Update | Literal["count"] | None = None
    #: Whether a run of a key's values may be shuffled as one row.
    bundles: bool = False

    @property
    def combines(self) -> bool:
        # A combiner need never run, and it would see values before they are sorted.
        return bool(self.code.combiner and not self.code.sort_values)

    @property
    def map_code(self) -> tuple[object, ...]:
        """For the cache: all that the map side's output depends on."""
        code, how = self.code, (self.reducers, self.descending, self.update, self.bundles)
        return code.mapper, code.combiner, code.partitioner, code.sort_values, code.setup, code.teardown, how

    @property
    def reduce_code(self) -> tuple[object, ...]:
        return self.code.reducer, self.code.setup, self.code.teardown

    def __fingerprint__(self) -> object:
        """Only `map_only` is fingerprinted through the whole operation."""
        return self.map_code

    def map_only(self, partition: Records, number: int) -> Iterator[AnyBatch]:
        code = self.new_code()
        counters.count(counters.MAP_OUTPUT, 0)
        mapper = code.mapper or _identity

        def in_python(records: Records) -> Iterator[AnyBatch]:
            return chunked(map_records(self.name, mapper, records))

        translation = self.mapper_translation
        made = (
            mapped_on_columns(self.name, mapper, translation, partition, in_python)
            if translation
            else in_python(partition)
        )
        for batch in self._between_hooks(code, made, list):
            counters.count(counters.MAP_OUTPUT, len(batch))
            yield batch

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        code = self.new_code()
        routing = Routing(self.name, self.reducers, code.partitioner, self.descending, code.sort_values)
        for keys, values in self._between_hooks(code, self._combined(code, partition), self._hook_pairs):
            yield routing.of_columns(keys, values)

    def _pairs(self, code: Code, partition: Records) -> Iterator[AnyChunk]:
        if code.mapper and self.mapper_translation:
            return map_pairs_on_columns(self.name, code.mapper, self.mapper_translation, partition)
        return (
            map_pairs(self.name, code.mapper, partition) if code.mapper else read_pairs(self.name, partition)
        )

    def _combined(self, code: Code, partition: Records) -> Iterator[ColumnChunk]:
        chunks = self._pairs(code, partition)
        if self.update == "count":
            chunks = ((keys, Constant(1, len(keys))) for keys, _ in chunks)
        if self.update:
            update = "add" if self.update == "count" else self.update
            totals = MapSideTotals.of_values(update, is_combiner=self.combines)
            chunks = yield from totals.take_in(chunks)
            yield from totals.drain()
            if update != "add":
                chunks = leaders(chunks, update, is_combiner=self.combines)
        if code.combiner and self.combines:
            chunks = combine(self.name, code.combiner, chunks, self.combiner_translation)
        yield from bundled(chunks) if self.bundles else map(as_columns, chunks)

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        code = self.new_code()
        return reduce_output(self._between_hooks(code, self._reduced(code, blocks), list))

    def _reduced(self, code: Code, blocks: Iterator[Block]) -> Iterator[AnyBatch]:
        if code.reducer:
            role, translation = f"{self.name}: reducer", self.reducer_translation
            reducer, are_counts, on_columns = code.reducer, self.update == "count", None
            if translation:
                runner = translation.start(reducer)
                on_columns = partial(reducer_on_columns, role, reducer, runner, are_counts=are_counts)
            reducer = given_counts(reducer) if are_counts else reducer
            yield from reduce_groups(role, reducer, Groups(blocks), on_columns=on_columns)
        else:
            yield from (
                Pairs(block.columns[KEY], block.columns[VALUE]) for block, _ in counted_groups(blocks)
            )

    def _hook_pairs(self, records: list[Any]) -> ColumnChunk:
        counters.count(counters.MAP_OUTPUT, len(records))
        return as_columns(unzip(self.name, records))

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
            yield from chunked(snapshots(as_generator(hook)() if hook else ()))
        except JobError:
            raise
        except Exception as error:
            raise blame(f"{self.name}: {role}", error) from error


def _identity(record: Any) -> Iterator[Any]:
    yield record
