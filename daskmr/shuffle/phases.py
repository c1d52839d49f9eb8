"""The shuffle's M + 1 + R tasks. Every keyed operator is an `Operation` that they call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from daskmr.dask_internals import first_writer_wins
from daskmr.data.batches import AnyBatch
from daskmr.data.sort_keys import keys_of_step
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.merge import merge
from daskmr.shuffle.partitioners import Range, numbered_ranges, sampled_ranges
from daskmr.shuffle.runs import MapOutput, Run, write_runs
from daskmr.storage.partitions import Partition, Records, stream

#: Part files have five digits, and must list in order.
MAX_REDUCERS = 100_000
# Small runs travel inside their handles, which all reach every worker.
_INLINE_BYTES_PER_RUN = 2**18
_INLINE_BYTES_IN_ALL = 2**24


class Operation(Protocol):
    """What an operator does on either side of the sort."""

    def map(self, partition: Records, number: int, side: int) -> Iterable[Block]:
        """The rows of map task `number`, in input order. `side` says which of the step's inputs it reads."""

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterable[AnyBatch]:
        """The output of reducer `number`. Equal keys come in the order of the sides, then of the input."""


@dataclass
class Assignment:
    """All the runs of a shuffle, and the range of them that each reducer takes."""

    runs: list[Run]
    ranges: list[Range]

    def __sizeof__(self) -> int:
        return MapOutput(self.runs).__sizeof__() + 200 * len(self.ranges)


@dataclass(frozen=True)
class Phases:
    """The three functions that the tasks of one shuffle call."""

    step: str
    operation: Operation
    maps: int
    reducers: int
    #: Whether reducers take consecutive ranges of keys. If not, every block has a `PARTITION` column.
    by_range: bool

    def map(self, partition: Records, number: int, side: int) -> MapOutput:
        inline_bytes = min(_INLINE_BYTES_PER_RUN, _INLINE_BYTES_IN_ALL // self.maps)
        with keys_of_step(self.step):
            return write_runs(self.operation.map(partition, number, side), self.reducers, inline_bytes)

    def assign(self, *outputs: MapOutput) -> Assignment:
        """The barrier. Ranges are cut from samples of the sorted runs, so no mapper runs twice."""
        ranges = numbered_ranges(self.reducers)
        if self.by_range and self.reducers > 1:
            samples = (sample for output in outputs for sample in output.samples)
            # After a lost worker, maps may spill otherwise and give other samples. Reducers must agree.
            ranges = first_writer_wins("ranges", sampled_ranges(samples, self.reducers))
        return Assignment([run for output in outputs for run in output.runs], ranges)

    def reduce(self, assignment: Assignment, number: int) -> Partition:
        return stream(self.operation.reduce(merge(assignment.runs, assignment.ranges[number]), number))
