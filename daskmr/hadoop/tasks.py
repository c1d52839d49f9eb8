"""A step as Dask tasks: the two sides of a shuffle, each with a child process in the middle."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import dask.bag as db

from daskmr.api.bag import Bag, plan_of
from daskmr.base import context, counters
from daskmr.columns import strings
from daskmr.columns.batches import AnyBatch
from daskmr.columns.texts import Bytes
from daskmr.columns.vector import Numbers, Vector
from daskmr.execution.reducing import reduce_output
from daskmr.execution.shuffle.blocks import GROUP, KEY, VALUE, Block
from daskmr.execution.shuffle.groups import counted_groups
from daskmr.execution.shuffle.routing import Routing
from daskmr.execution.shuffle.runs import MAX_BLOCK_BYTES, bufferfuls
from daskmr.hadoop import aggregate
from daskmr.hadoop.attempt import Attempt, attempt_at
from daskmr.hadoop.child import Command
from daskmr.hadoop.inputs import line_offsets
from daskmr.hadoop.lines import LineFields, Records, as_text, text_of
from daskmr.hadoop.step import BuiltIn, StreamingStep
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.formats.text.reader import TextReader
from daskmr.io.storage.partitions import batches_of
from daskmr.io.storage.splits import Span
from daskmr.plan.steps import Shuffle, Transform


def run_step(step: StreamingStep, source: db.Bag, *, first: bool = True) -> Bag[bytes]:
    """A step's output lines. The `first` step reads `MapTask`s, and a later one the step before."""
    name, inputs = step.name, (plan_of(source),)
    if step.reducers == 0:
        return Bag.of(
            Transform(name=name, inputs=inputs, function=partial(_map_only, step, first), phase="map")
        )
    return Bag.of(Shuffle(name=name, inputs=inputs, operation=_Sides(step, first), reducers=step.reducers))


@dataclass(frozen=True)
class _Sides:
    step: StreamingStep
    first: bool

    def map(self, partition: Iterable[Any], number: int, side: int) -> Iterator[Block]:
        return _map_side(self.step, self.first, partition, number)

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return _reduce_side(self.step, blocks, number)


def _map_only(step: StreamingStep, first: bool, partition: Iterable[Any], number: int) -> Iterator[AnyBatch]:
    for task, span, lines in _map_inputs(first, partition, number):
        with attempt_at(step, "m", task, span) as attempt:
            for records in _combined(attempt, _mapped(attempt, span, lines)):
                yield records.joined(step.output_separator)


def _map_side(step: StreamingStep, first: bool, partition: Iterable[Any], number: int) -> Iterator[Block]:
    for task, span, lines in _map_inputs(first, partition, number):
        with attempt_at(step, "m", task, span) as attempt:
            if step.reducer is BuiltIn.AGGREGATE:
                yield from aggregate.tallied(step, _mapped(attempt, span, lines))
            elif step.mapper is BuiltIn.IDENTITY and not (step.input or step.combiner or step.comparator):
                for block in _counted(counters.MAP_OUTPUT, lines):
                    yield _rows_by_offset(step, block)
            else:
                yield from (_rows(step, some) for some in _combined(attempt, _mapped(attempt, span, lines)))


def _rows(step: StreamingStep, records: Records, *, routed: bool = True) -> Block:
    """Rows for the shuffle. The key is stored apart from the sort key only if the two differ."""
    keys, values = records
    order = step.comparator.sort_keys(keys) if step.comparator else keys
    named: dict[str, Vector] = {VALUE: Bytes(values), **({KEY: Bytes(keys)} if step.comparator else {})}
    if not routed:
        return Block.of(order, **named)
    if step.reducers is None and step.map_output.key_fields > 1:  # no range may end within a first field
        fields = LineFields(text_of(keys), step.map_output.separator)
        named[GROUP] = Bytes(fields.between(fields.start_of(1), fields.end_of(1)))
    return step.routing.routed(order, Bytes(keys), named)


def _rows_by_offset(step: StreamingStep, block: TextBlock) -> Block:
    """The identity mapper's keys are numbers, and are sorted and hashed as such."""
    offsets = line_offsets(block)
    named: dict[str, Vector] = {KEY: Bytes(as_text(offsets)), VALUE: Bytes(block.lines())}
    return Routing(step.name, step.reducers).routed(
        strings.of_fixed_width(offsets.astype(">u8")), Numbers(offsets), named
    )


def _records_in(block: Block) -> Records:
    return Records(block.strings(KEY) if KEY in block.columns else block.keys, block.strings(VALUE))


def _map_inputs(
    first: bool, partition: Iterable[Any], number: int
) -> Iterator[tuple[int, Span | None, Iterator[TextBlock]]]:
    """The number, source and lines of each run of the mapper."""
    for name in (counters.MAP_INPUT, counters.MAP_OUTPUT):
        counters.count(name, 0)
    if not first:
        lines: Any = batches_of(partition)
        yield number, None, _counted(counters.MAP_INPUT, lines)
        return
    for task, span in partition:
        context.current().split = str(span)
        yield task, span, _counted(counters.MAP_INPUT, TextReader(None).read_span(span))


def _counted(name: str, blocks: Iterable[TextBlock]) -> Iterator[TextBlock]:
    for block in filter(len, blocks):
        counters.count(name, len(block))
        yield block


def _mapped(attempt: Attempt, span: Span | None, lines: Iterator[TextBlock]) -> Iterator[Records]:
    step, mapper = attempt.step, attempt.step.mapper
    if mapper is BuiltIn.IDENTITY:
        return (_input_records(step, block) for block in _counted(counters.MAP_OUTPUT, lines))
    lines = (_as_mapper_input(step, block) for block in lines)
    if isinstance(mapper, Command):
        if step.takes_whole_files and span:
            counters.count(counters.MAP_INPUT, 1)
            mapper, lines = attempt.given_file(mapper, span.file), iter(())
        lines = attempt.pipe("mapper", mapper, lines)
    return map(step.map_output.cut, _counted(counters.MAP_OUTPUT, lines))


def _input_records(step: StreamingStep, block: TextBlock) -> Records:
    return step.input.cut(block) if step.input else Records(as_text(line_offsets(block)), block.lines())


def _as_mapper_input(step: StreamingStep, block: TextBlock) -> TextBlock:
    if step.map_input_separator is not None:
        return _input_records(step, block).joined(step.map_input_separator)
    return TextBlock.of(step.input.cut(block).values, binary=True) if step.input else block


def _combined(attempt: Attempt, mapped: Iterator[Records]) -> Iterator[Records]:
    """Each bufferful of the mapper's output goes, sorted, through a new run of the combiner."""
    step = attempt.step
    if step.combiner is None:
        yield from mapped
        return
    rows = (_rows(step, records, routed=False) for records in mapped)
    for buffer in bufferfuls(rows, context.current().buffer_bytes):
        counters.count(counters.COMBINE_INPUT, len(buffer))
        output = attempt.pipe("combiner", step.combiner, _sorted_lines(step, buffer))
        del buffer  # or it would live on while the next one fills
        yield from map(step.combiner_output.cut, _counted(counters.COMBINE_OUTPUT, output))


def _sorted_lines(step: StreamingStep, buffer: Block) -> Iterator[TextBlock]:
    order, rows = buffer.order(), buffer.rows_in(2 * MAX_BLOCK_BYTES)
    for start in range(0, len(order), rows):
        yield _records_in(buffer.take(order[start : start + rows])).joined(step.reduce_input_separator)


def _reduce_side(step: StreamingStep, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
    blocks = (block for block, _ in counted_groups(map(_grouped_by_key, blocks)))
    if isinstance(step.reducer, Command):
        return reduce_output(_reduced(step, step.reducer, map(_records_in, blocks), number))
    output = aggregate.reported(blocks) if step.reducer is BuiltIn.AGGREGATE else map(_records_in, blocks)
    return reduce_output(records.joined(step.output_separator) for records in output)


def _grouped_by_key(block: Block) -> Block:
    """A group is a run of equal keys, whatever they were sorted by."""
    return Block(
        block.sort_keys, {GROUP: block.columns.get(KEY) or Bytes(block.keys), **block.columns}, block.weight
    )


def _reduced(
    step: StreamingStep, reducer: Command, records: Iterator[Records], number: int
) -> Iterator[TextBlock]:
    lines = (some.joined(step.reduce_input_separator) for some in records)
    head = [] if (block := next(lines, None)) is None else [block]
    if not head and step.reducers is None:
        return  # an empty range is of our making, and no task of the job's
    with attempt_at(step, "r", number) as attempt:
        output = attempt.pipe("reducer", reducer, chain(head, lines))
        if head or step.keeps_idle_output:
            for block in output:
                yield (
                    step.reduce_output.cut(block).joined(step.output_separator)
                    if step.reduce_output
                    else block
                )
        else:
            with context.current().set_aside():  # Hadoop starts an idle reducer, but does not listen to it
                for _ in output:
                    pass
