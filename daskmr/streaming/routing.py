"""Keys and values into the shuffle's rows, and sorted rows back into keys and values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from daskmr import counters
from daskmr.data import columns
from daskmr.data.columns import Array, Column
from daskmr.shuffle.blocks import GROUP, PARTITION, Block
from daskmr.shuffle.groups import KEY, VALUE
from daskmr.shuffle.partitioners import hash_partitions, partitions_of
from daskmr.streaming.lines import Fields, Records, as_text, fixed_width, text_of
from daskmr.streaming.step import Step


def sortable(step: Step, records: Records) -> Block:
    """Rows in which the key is kept apart from the sort key only if the two differ."""
    keys, values = records
    if step.comparator:
        return Block.of(step.comparator.sort_keys(keys), **{KEY: keys, VALUE: values})
    return Block.of(keys, **{VALUE: values})


def routed(step: Step, records: Records) -> Block:
    """Rows that know their reducer."""
    block = sortable(step, records)
    return Block.of(block.keys, **block.columns, **route_of(step, records.keys))


def routed_by_offset(step: Step, offsets: Array, lines: columns.Strings) -> Block:
    """The identity mapper's keys are numbers, and are sorted and hashed as such."""
    named = {KEY: as_text(offsets), VALUE: lines}
    if step.reducers:
        named[PARTITION] = partitions_of(offsets, step.reducers)
    return Block.of(fixed_width(offsets.astype(">u8")), **named)


def route_of(step: Step, keys: columns.Strings) -> dict[str, Column]:
    """The column, if one is needed, that keeps a reducer's rows together."""
    if step.reducers is None:
        if step.map_output.key_fields == 1:
            return {}
        fields = Fields(text_of(keys), step.map_output.separator)
        return {GROUP: fields.between(fields.start_of(1), fields.end_of(1))}
    if step.partitioner and step.reducers > 1:
        return {PARTITION: step.partitioner.partitions(keys, step.reducers)}
    return {PARTITION: hash_partitions(keys, step.reducers)}


def records_in(block: Block) -> Records:
    return Records(block.columns.get(KEY, block.keys), block.columns[VALUE])


def reducer_input(blocks: Iterable[Block]) -> Iterator[Records]:
    """The records of sorted rows, counted. A group is a run of equal keys, whatever the comparator."""
    last = None
    for block in blocks:
        records = records_in(block)
        groups: columns.Strings = block.columns.get(GROUP, records.keys)
        counters.count(counters.REDUCE_GROUPS, len(columns.run_starts(groups)) - (groups[0].as_py() == last))
        counters.count(counters.REDUCE_INPUT, len(block))
        last = groups[-1].as_py()
        yield records
