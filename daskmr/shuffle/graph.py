"""The shuffle as a Dask graph of M + 1 + R tasks. Every keyed operator is a pair of functions given to it."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.bag import Bag
from dask.task_spec import TaskRef

from daskmr.data.batches import AnyBatch
from daskmr.data.sort_keys import keys_of_step
from daskmr.errors import JobError
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.merge import merge
from daskmr.shuffle.partitioners import Range, numbered_ranges, sampled_ranges
from daskmr.shuffle.runs import MapOutput, Run, write_runs
from daskmr.stages import Stage, bag_of, require_bag
from daskmr.storage.blobs import settled
from daskmr.storage.partitions import Partition, stream

#: From a partition and its number to rows, in input order.
MapSide = Callable[[Iterable[Any], int], Iterable[Block]]
#: From a reducer's rows, in key order, and its number to its output.
ReduceSide = Callable[[Iterator[Block], int], Iterable[AnyBatch]]

#: Part files have five digits, and must list in order.
MAX_REDUCERS = 100_000
_MAX_CHOSEN_REDUCERS = 1_000
# Small runs travel inside their handles, which all reach every worker.
_INLINE_BYTES_PER_RUN = 2**18
_INLINE_BYTES_IN_ALL = 2**24


def shuffle(
    step: str, sides: Sequence[tuple[Bag, MapSide]], reduce: ReduceSide, reducers: int | None = None
) -> Bag:
    """Sort the rows of one or more Bags together. Equal keys keep the order of the sides, then of the input.

    With no `reducers`, partitions are consecutive ranges of keys. With a number, every block must have a
    `PARTITION` column that says where its rows go.
    """
    if reducers is not None and not (isinstance(reducers, int) and 1 <= reducers <= MAX_REDUCERS):
        raise JobError(
            f"{step}: reducers must be a whole number from 1 to {MAX_REDUCERS:,}, not {reducers!r}"
        )
    inputs = [(key, side) for side, (bag, _) in enumerate(sides) for key in require_bag(bag).__dask_keys__()]
    count = reducers or min(len(inputs), _MAX_CHOSEN_REDUCERS)
    inline_bytes = min(_INLINE_BYTES_PER_RUN, _INLINE_BYTES_IN_ALL // len(inputs))
    maps = bag_of(
        Stage(step, "map", partial(_map, step, [function for _, function in sides], count, inline_bytes)),
        ([TaskRef(key), side, number] for number, (key, side) in enumerate(inputs)),
        [bag for bag, _ in sides],
    )
    plan = bag_of(
        Stage(step, "plan", partial(_plan, f"ranges-{uuid.uuid4().hex}", count, reducers is None)),
        [list(map(TaskRef, maps.__dask_keys__()))],
        [maps],
    )
    return bag_of(
        Stage(step, "reduce", partial(_reduce, reduce)),
        ([TaskRef((plan.name, 0)), number] for number in range(count)),
        [plan],
    )


@dataclass
class _Plan:
    runs: list[Run]
    ranges: list[Range]

    def __sizeof__(self) -> int:
        return MapOutput(self.runs).__sizeof__() + 200 * len(self.ranges)


def _map(
    step: str,
    sides: list[MapSide],
    reducers: int,
    inline_bytes: int,
    partition: Iterable[Any],
    side: int,
    number: int,
) -> MapOutput:
    with keys_of_step(step):
        return write_runs(sides[side](partition, number), reducers, inline_bytes)


def _plan(name: str, reducers: int, by_range: bool, *outputs: MapOutput) -> _Plan:
    """The barrier. Ranges are cut from samples of the sorted runs, so no mapper runs twice."""
    ranges = numbered_ranges(reducers)
    if by_range and reducers > 1:
        samples = (sample for output in outputs for sample in output.samples)
        # After a lost worker, maps may spill otherwise and give other samples. Reducers must not disagree.
        ranges = settled(name, sampled_ranges(samples, reducers))
    return _Plan([run for output in outputs for run in output.runs], ranges)


def _reduce(reduce: ReduceSide, plan: _Plan, number: int) -> Partition:
    return stream(reduce(merge(plan.runs, plan.ranges[number]), number))
