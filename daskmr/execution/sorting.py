"""A stable total order over any number of partitions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from daskmr.columns.batches import AnyBatch, VectorBatch, vector_in
from daskmr.columns.vectors import Fields
from daskmr.execution.keying import Keying
from daskmr.execution.mapping import passed_through
from daskmr.execution.reducing import reduce_output
from daskmr.execution.shuffle.blocks import VALUE, Block
from daskmr.execution.shuffle.groups import counted_groups
from daskmr.execution.shuffle.keys import sort_keys_of
from daskmr.execution.shuffle.phases import Spreading
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.storage.partitions import Records, batches_of


@dataclass(frozen=True)
class SortRecords(Spreading):
    keying: Keying
    reverse: bool

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        for keys, values in self.keying.of(passed_through(partition)):
            yield Block.of(sort_keys_of(keys, descending=self.reverse), **{VALUE: vector_in(values)})

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return _values_of(blocks)


@dataclass(frozen=True)
class SortBack(Spreading):
    """Puts `(position, record)` pairs in the order of their positions, and gives the records."""

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        for positions, records in (cast(Fields, vector_in(batch)).items for batch in batches_of(partition)):
            yield Block.of(sort_keys_of(positions), **{VALUE: records})

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return _values_of(blocks)


def _values_of(blocks: Iterator[Block]) -> Iterator[AnyBatch]:
    return reduce_output(VectorBatch(block.columns[VALUE]) for block, _ in counted_groups(blocks))


@dataclass(frozen=True)
class SortLines(Spreading):
    """Lines straight from a text reader are their own sort keys, and never become Python objects."""

    binary: bool

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        for batch in passed_through(partition):
            assert isinstance(batch, TextBlock)
            yield Block.of(batch.lines())

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        lines = (TextBlock.of(block.keys, binary=self.binary) for block, _ in counted_groups(blocks))
        return reduce_output(lines)
