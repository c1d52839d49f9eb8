"""`sort`: a stable total order over any number of partitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from dask.bag import Bag

from daskmr.data import columns
from daskmr.data.batches import AnyBatch, place_in, records_of
from daskmr.data.sort_keys import encode_column, inverted
from daskmr.errors import call_each
from daskmr.formats.text.reader import TextBlock
from daskmr.operators.read_text import text_reader_of
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.graph import shuffle
from daskmr.shuffle.groups import VALUE, counted_groups, values_of
from daskmr.tasks.mapping import passed_through
from daskmr.tasks.reducing import reduce_output


def sort(bag: Bag, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> Bag:
    """Sort a Bag of any size: `sorted(bag, key=key, reverse=reverse)`, in many partitions.

    Records with equal keys keep their order. Earlier functions of the Bag run once for each record.
    Lines straight from `read_text` are sorted as bytes, with no Python object for each.

    >>> import dask.bag as db
    >>> sort(db.from_sequence(["pear", "fig", "plum"]), key=len, reverse=True).compute(scheduler="sync")
    ['pear', 'plum', 'fig']
    """
    reader = text_reader_of(bag)
    if reader and key is None and not reverse:
        return shuffle("sort", [(bag, _line_blocks)], partial(_sorted_lines, reader.encoding is None))
    return shuffle("sort", [(bag, partial(_record_blocks, key, reverse))], _sorted_records)


def _record_blocks(
    key: Callable[[Any], Any] | None, reverse: bool, partition: Iterable[Any], number: int
) -> Iterator[Block]:
    for batch in passed_through(partition):
        records = records_of(batch)
        values = columns.pack(records)
        encoded = encode_column(
            values if key is None else columns.pack(call_each("sort: key", key, records, place_in(batch)))
        )
        yield Block.of(inverted(encoded) if reverse else encoded, **{VALUE: values})


def _sorted_records(blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
    return reduce_output(values_of(block) for block, _ in counted_groups(blocks))


def _line_blocks(partition: Iterable[Any], number: int) -> Iterator[Block]:
    for batch in passed_through(partition):
        assert isinstance(batch, TextBlock)
        yield Block.of(batch.lines())


def _sorted_lines(binary: bool, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
    return reduce_output(TextBlock.of(block.keys, binary=binary) for block, _ in counted_groups(blocks))
