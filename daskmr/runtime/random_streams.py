"""A stream of random numbers for each task.

A run draws one seed from each generator that its code reaches, so two runs differ and a seeded script
repeats. While a task runs, those generators give the stream of that seed and the task's number. They are
seeded in place, since `from random import random` can be redirected in no other way. So tasks of one process
that share a generator take turns.
"""

from __future__ import annotations

import os
import pkgutil
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task
from dask.typing import Key

from daskmr.base import context
from daskmr.base.dask_internals import give_dask_its_own_generator
from daskmr.base.shipping.generators import generator_in, generators_of
from daskmr.base.threads import task_of_thread
from daskmr.plan.fusion import PlannedTask, TaskGraph

#: A waiting thread can be stopped only when it wakes.
_WAKE_SECONDS = 0.2


@dataclass(frozen=True)
class Streams:
    """One task's."""

    #: Each generator, or its name in an installed module, with the run's seed for it.
    seeds: Sequence[tuple[Any, int]]
    number: int
    #: The job whose task started this one's. That task keeps its turn while it waits for this one.
    outer_job: str

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Afterwards each generator is as it was, whatever the task did to it."""
        give_dask_its_own_generator()
        context.current().is_seeded = True
        generators = [_generator(one) for one, _ in self.seeds]
        with _turns.taken(generators, self.outer_job), ExitStack() as restore:
            for generator, (_, seed) in zip(generators, self.seeds, strict=True):
                _seed(generator, seed << 64 | self.number, restore)
            yield


def with_streams(plan: TaskGraph) -> TaskGraph:
    """The plan, with `Streams` for each task that reaches a generator. Each generator advances once."""
    reached = _reached(plan.tasks)
    if not reached:
        return plan
    outer_job, seeds = running_job(), drawn_seeds(one for some in reached.values() for one in some)
    streams = {
        key: Streams([(one, seeds[id(_generator(one))]) for one in reached[key]], number, outer_job)
        for number, key in enumerate(key for key in _in_stable_order(plan) if key in reached)
    }
    tasks = [replace(task, work=replace(task.work, streams=streams.get(task.key))) for task in plan.tasks]
    return replace(plan, tasks=tasks)


def running_job() -> str:
    """The id of the job whose task this thread works for, if any."""
    task = context.CURRENT.get() or task_of_thread(must_tell=False)
    return task.job_id if task else ""


def drawn_seeds(generators_or_names: Iterable[Any]) -> dict[int, int]:
    """A seed from each generator, by the generator's id."""
    generators = {id(one): one for one in map(_generator, generators_or_names)}
    with _turns.taken(generators.values(), running_job()):
        return {identity: _draw_seed(generator) for identity, generator in generators.items()}


def _reached(tasks: Sequence[PlannedTask]) -> dict[Key, list[Any]]:
    """Each task's generators, if it has any. One in a record, or given to one task alone, is data."""
    callables: defaultdict[str, dict[int, object]] = defaultdict(dict)
    given: dict[Key, dict[int, Any]] = {}
    for task in tasks:
        parts = [part for node in task.work.nodes if isinstance(node, Task) for part in _parts(node)]
        callables[task.work.label].update((id(part), part) for part in parts if callable(part))
        given[task.key] = {id(one): one for one in map(generator_in, parts) if one is not None}
    # Most jobs have none, and then their side data is searched only once.
    has_any = generators_of(one for some in callables.values() for one in some.values())
    held = {label: generators_of(some.values()) if has_any else [] for label, some in callables.items()}
    users = Counter(identity for some in given.values() for identity in some)
    reached: dict[Key, list[Any]] = {}
    for task in tasks:
        shared = [one for identity, one in given[task.key].items() if users[identity] > 1]
        if generators := held[task.work.label] + shared:
            reached[task.key] = generators
    return reached


def _parts(node: object) -> Iterator[object]:
    """A node's functions and arguments."""
    if isinstance(node, Task):
        for part in (node.func, *node.args, *node.kwargs.values()):
            yield from _parts(part)
    elif type(node) is dict:  # keywords, or the nodes that Dask has fused
        for part in node.values():
            yield from _parts(part)
    else:
        yield node.value if isinstance(node, DataNode) else node


def _in_stable_order(plan: TaskGraph) -> Iterable[Key]:
    """The tasks' keys, from the outputs back. The plan's own order depends on the hashes of random names."""
    inputs: dict[Key, list[Key]] = {task.key: task.inputs for task in plan.tasks}
    ordered = list(dict.fromkeys(plan.outputs.values()))
    for key in ordered:  # which grows
        ordered += inputs.pop(key, ())
    return dict.fromkeys(ordered)


def _generator(generator_or_name: Any) -> Any:
    if isinstance(generator_or_name, str):
        return generator_in(pkgutil.resolve_name(generator_or_name))
    return generator_or_name


def _draw_seed(generator: Any) -> int:
    if isinstance(generator, random.Random):
        return generator.getrandbits(128)
    is_legacy = isinstance(generator, np.random.RandomState)
    return int.from_bytes((generator if is_legacy else np.random.Generator(generator)).bytes(16))


def _seed(generator: Any, seed: int, restore: ExitStack) -> None:
    if isinstance(generator, random.Random):
        restore.callback(generator.setstate, generator.getstate())
        generator.seed(seed)
    elif isinstance(generator, np.random.RandomState):
        restore.callback(generator.set_state, generator.get_state(legacy=False))
        generator.set_state(dict(type(generator._bit_generator)(seed).state))
    else:  # this state includes the seed sequence, from which `spawn` makes other generators
        restore.callback(generator.__setstate__, generator.__getstate__())
        generator.__setstate__(type(generator)(seed).__getstate__())


class _Turns:
    """Which generators are in use in this process."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._changed = threading.Condition()
        self._held: dict[object, set[tuple[int, str]]] = {}

    @contextmanager
    def taken(self, generators: Iterable[object], outer_job: str) -> Iterator[None]:
        turn, wanted = object(), {(id(generator), outer_job) for generator in generators}
        try:
            with self._changed:
                while not all(map(wanted.isdisjoint, self._held.values())):
                    self._changed.wait(_WAKE_SECONDS)
                self._held[turn] = wanted
            yield
        finally:
            with self._changed:
                self._held.pop(turn, None)
                self._changed.notify_all()


_turns = _Turns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_turns.clear)
