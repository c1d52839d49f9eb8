"""A stable total order over any number of partitions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from daskmr.data.batches import AnyBatch
from daskmr.data.sort_keys import encode_column, inverted
from daskmr.formats.text.blocks import TextBlock
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import VALUE, counted_groups, values_of
from daskmr.shuffle.phases import Spreading
from daskmr.storage.partitions import Records
from daskmr.tasks.keying import Keying, itself
from daskmr.tasks.mapping import as_column, passed_through
from daskmr.tasks.reducing import reduce_output
from daskmr.vector.functions import Translation


@dataclass(frozen=True)
class SortRecords(Spreading):
    key: Callable[[Any], Any] | None
    reverse: bool
    translation: Translation | None = None

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        keying = Keying("sort", self.key or itself, translation=self.translation)
        for keys, records, _ in keying.chunks(passed_through(partition)):
            values = as_column(records)
            encoded = encode_column(values if keys is records else as_column(keys))
            yield Block.of(inverted(encoded) if self.reverse else encoded, **{VALUE: values})

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return reduce_output(values_of(block) for block, _ in counted_groups(blocks))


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
