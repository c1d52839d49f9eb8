"""Stages: the tasks that daskmr adds to a Bag's graph, with what a run needs to know about them."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dask.bag import Bag
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from daskmr.data.batches import AnyBatch
from daskmr.storage.files import InputFile
from daskmr.storage.partitions import stream


@dataclass(frozen=True, eq=False)
class Stage:
    """The function that all tasks of one phase of one step call."""

    #: The user's name for the step, such as "WordCount".
    step: str
    #: "read", "map", "plan", "reduce" or "write".
    phase: str
    function: Callable[..., Any]
    #: The files that it reads. Only the driver needs them.
    inputs: Sequence[InputFile] = ()

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stage, (self.step, self.phase, self.function)

    @property
    def label(self) -> str:
        return self.step if self.phase in ("read", "write") else f"{self.step}-{self.phase}"

    def new_name(self) -> str:
        """A name for a layer of its tasks. User functions need not be pure, so no two layers share one."""
        return f"{self.label}-0{uuid.uuid4().hex}"


def literal(value: Any) -> DataNode:
    """An argument that Dask passes on as it is, without looking inside for tasks or keys."""
    return DataNode(None, value)


def bag_of(stage: Stage, arguments: Iterable[Sequence[Any]], after: Sequence[Any] = ()) -> Bag:
    """A Bag with one partition for each list of arguments, which may refer to the collections in `after`."""
    name = stage.new_name()
    tasks = {(name, index): Task((name, index), stage, *given) for index, given in enumerate(arguments)}
    return Bag(HighLevelGraph.from_collections(name, tasks, dependencies=list(after)), name, len(tasks))


def for_each_partition(bag: Bag, stage: Stage, *shared: Bag) -> Bag:
    """Call `stage(partition, index, *values)`, where each value is the only partition of a `shared` Bag."""
    extra = [TaskRef((one.name, 0)) for one in shared]
    arguments = ([TaskRef(key), index, *extra] for index, key in enumerate(require_bag(bag).__dask_keys__()))
    return bag_of(stage, arguments, [bag, *shared])


def transform(bag: Bag, step: str, function: Callable[..., Iterable[AnyBatch]], *shared: Bag) -> Bag:
    """A step with no shuffle: `function(partition, index, *values)` yields the new partition's batches."""
    return for_each_partition(bag, Stage(step, "map", _Streamed(function)), *shared)


@dataclass(frozen=True)
class _Streamed:
    function: Callable[..., Iterable[AnyBatch]]

    def __call__(self, *arguments: Any) -> Any:
        return stream(self.function(*arguments))


def stage_of(bag: Bag) -> Stage | None:
    """The stage that makes a Bag's partitions, if it is one of ours."""
    function = getattr(bag.dask[bag.name, 0], "func", None)
    return function if isinstance(function, Stage) else None


def require_bag(bag: Any) -> Bag:
    if not isinstance(bag, Bag):
        raise TypeError(
            f"expected a dask Bag, not {type(bag).__name__}. Make one with read_text or from_sequence."
        )
    return bag


def name_of(function: Any, default: str) -> str:
    """A step's name, from the user's function."""
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else default
