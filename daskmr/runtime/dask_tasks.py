"""The tasks of a graph that Dask runs itself, as in `dask.compute(bag)`.

They have no job around them, so each carries the driver's decimal context and the seed of its random numbers.
"""

from __future__ import annotations

import decimal
import itertools
import uuid
from collections.abc import Callable
from typing import Any

from dask.task_spec import DataNode, Task
from dask.typing import Key

from daskmr.base import context
from daskmr.base.shipping.generators import generators_of
from daskmr.base.threads import owning_threads
from daskmr.io.storage.partitions import Partition
from daskmr.runtime.random_streams import Streams, drawn_seeds, running_job


class DaskTasks:
    """Makes the tasks of one graph. Each step advances the generators that it reaches once."""

    def __init__(self) -> None:
        self._decimals = decimal.getcontext().copy()
        self._decimals.clear_flags()  # Dask expects equal tasks under equal keys
        self._seeds: dict[int, int | None] = {}
        self._numbers = itertools.count()

    def __call__(self, key: Key, function: Callable[..., object], *arguments: object) -> Task:
        if id(function) not in self._seeds:  # its tasks keep it alive
            seeds = drawn_seeds(generators_of([function]))
            self._seeds[id(function)] = sum(seeds.values()) if seeds else None
        decimals, own = DataNode(None, self._decimals), DataNode(None, function)
        if (seed := self._seeds[id(function)]) is None:
            return Task(key, _under, decimals, own, *arguments)
        return Task(key, _under, decimals, _seeded, seed, next(self._numbers), own, *arguments)


def _under(decimals: decimal.Context, function: Callable[..., object], *arguments: object) -> object:
    with decimal.localcontext(decimals):
        return function(*arguments)


def _seeded(seed: int, number: int, function: Callable[..., object], *arguments: Any) -> object:
    # Dask's pickles copy some generators and import others, so only here is it known which ones are used.
    seeds = [(generator, seed << 32 | index) for index, generator in enumerate(generators_of([function]))]
    # A job that this task starts must not wait for the turn that this task holds.
    streams, task = Streams(seeds, number, running_job()), context.TaskContext(job_id=uuid.uuid4().hex)
    with streams.seeded(), context.entered(task), owning_threads(task, has_siblings=True):
        value = function(*arguments)
        return value.stored() if isinstance(value, Partition) else value
