"""From a collection's graph to the tasks of one run: culled, fused, labelled, and given keys of their own."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dask._task_spec import convert_legacy_graph
from dask.bag.core import map_chunk, reify
from dask.task_spec import Alias, Task, TaskRef
from dask.utils import key_split

from daskmr.run.task import Work, map_partition
from daskmr.stages import Stage
from daskmr.storage.files import InputFile

_MAX_PREFIX_LENGTH = 100
_NAMES_IN_LABEL = 4
_HALF = re.compile(r"(-part|-aggregate|(?<=^foldby)-[ab])$")


@dataclass(frozen=True)
class PlannedTask:
    key: tuple[str, int]
    work: Work
    #: The keys of the tasks, or of the futures, whose values it takes.
    inputs: list[Any]
    #: The `(step, phase)` of each of our stages that it runs, or `(label, "")` if it runs only Dask's.
    phases: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Plan:
    """Tasks, each after those that it needs."""

    tasks: list[PlannedTask]
    #: From each key that was asked for to the key that holds its value in this run.
    outputs: dict[Any, Any]

    @property
    def steps(self) -> list[str]:
        """The names of the steps that map or reduce, in order."""
        phases = (phase for task in self.tasks for phase in task.phases)
        return list(dict.fromkeys(step for step, phase in phases if phase in ("map", "reduce")))


def inputs_of(graph: Mapping[Any, Any]) -> list[InputFile]:
    """The files that a graph's readers read."""
    stages = dict.fromkeys(filter(None, map(stage_in, graph.values())))
    return [file for stage in stages for file in stage.inputs]


def make_plan(graph: Mapping[Any, Any], wanted: Sequence[Any], job_id: str) -> Plan:
    nodes = convert_legacy_graph(dict(graph))
    nodes = {key: nodes[key] for key in _in_order(nodes, wanted)}
    users = Counter(dependency for node in nodes.values() for dependency in node.dependencies)
    users.update(dict.fromkeys(wanted, 2))  # a value that the driver takes is never fused away

    chains: dict[Any, list[Any]] = {}
    for key, node in nodes.items():
        node = _with_our_map(_under_key(node, key))
        own = [
            dependency for dependency in node.dependencies if users[dependency] == 1 and dependency in nodes
        ]
        own = [dependency for dependency in own if not _is_barrier(nodes[dependency])]
        if len(own) == 1 and not _is_barrier(node):
            chain = chains.pop(own[0])
            if _references(node, own[0]) == 1:
                chain[-1] = _lazy(chain[-1])
            chain.append(node)
        else:
            chain = [node]
        chains[key] = chain

    tasks: list[PlannedTask] = []
    renamed: dict[Any, Any] = {}
    groups: defaultdict[tuple[str, Any], list[Any]] = defaultdict(list)
    numbers: dict[tuple[str, Any], int] = {}
    claimed = set(wanted)
    for key, chain in chains.items():
        label, phases = _describe(chain)
        group = label, key[0] if isinstance(key, tuple) else None
        renamed[key] = (
            f"{_key_prefix(label)}-{numbers.setdefault(group, len(numbers))}{job_id}",
            len(groups[group]),
        )
        groups[group].append(key)
        inside = {node.key for node in chain}
        inputs = list(dict.fromkeys(one for node in chain for one in node.dependencies if one not in inside))
        inherits = [one in chains and one not in claimed for one in inputs]
        claimed.update(inputs)
        work = Work(label, chain, inputs, inherits, len(tasks))
        tasks.append(PlannedTask(renamed[key], work, [renamed.get(one, one) for one in inputs], phases))
    return Plan(tasks, {key: renamed.get(key, key) for key in wanted})


@lru_cache
def _key_prefix(label: str) -> str:
    """A label in a form that Dask can send, and that its panels show whole.

    They cut a key at the first word after a hyphen that is not all letters.

    >>> _key_prefix("WordCount-map"), _key_prefix("read_text-for_sale-topk"), _key_prefix("<b>-map")
    ('WordCount-map', 'read_text_for_sale-topk', '_b_-map')
    """
    words = [re.sub(r"[^\w ]", "_", word) for word in label[-_MAX_PREFIX_LENGTH:].split("-")]
    whole = len(words)
    while whole > 1 and key_split(f"x-{words[whole - 1]}") != "x":
        whole -= 1
    return "-".join(["_".join(words[:whole]) or "_", *words[whole:]])


def _in_order(nodes: Mapping[Any, Any], wanted: Iterable[Any]) -> Iterator[Any]:
    """The keys that `wanted` need, each after its dependencies, with partitions in their own order."""
    seen = set()
    stack: list[tuple[Any, Iterator[Any]]] = [(None, iter(wanted))]
    while stack:
        for key in stack[-1][1]:
            if key not in seen and key in nodes:
                seen.add(key)
                stack.append((key, iter(sorted(nodes[key].dependencies, key=_partition_number))))
                break
        else:
            key, _ = stack.pop()
            if stack:
                yield key


def _partition_number(key: Any) -> int:
    return key[-1] if isinstance(key, tuple) and isinstance(key[-1], int) else -1


def stage_in(node: Any) -> Stage | None:
    """The stage that a node calls, if it is one of ours."""
    function = getattr(node, "func", None) if isinstance(node, Task) else None
    return function if isinstance(function, Stage) else None


def _is_barrier(node: Any) -> bool:
    stage = stage_in(node)
    return stage is not None and stage.phase == "plan"


def _references(node: Any, key: Any) -> int:
    """How many times a node uses a value. A lazy one can be used only once."""
    if isinstance(node, TaskRef):
        return int(node.key == key)
    if isinstance(node, Alias):
        return int(node.target == key)
    if isinstance(node, Task):
        return sum(_references(argument, key) for argument in (*node.args, *node.kwargs.values()))
    return 0


def _under_key(node: Any, key: Any) -> Any:
    if node.key == key:
        return node
    return Alias(key, node.target) if isinstance(node, Alias) else node.substitute({}, key=key)


def _with_our_map(node: Any) -> Any:
    """A node of `Bag.map`, with `map_partition` in place of Dask's function."""
    inner = node.args[0] if isinstance(node, Task) and node.func is reify else None
    if isinstance(inner, Task) and inner.func is map_chunk:
        return Task(node.key, reify, Task(None, map_partition, *inner.args))
    return node


def _lazy(node: Any) -> Any:
    """Bag's methods end by making a list. Inside a chain the next node can take the iterator."""
    if (
        isinstance(node, Task)
        and (node.func is reify or node.func is list)
        and isinstance(node.args[0], Task)
    ):
        return node.args[0].substitute({}, key=node.key)
    return node


def _describe(chain: list[Any]) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A chain's label on the dashboard, and the phases that it counts towards."""
    stages = [stage for stage in map(stage_in, chain) if stage and stage.phase not in ("read", "write")]
    if stages:
        return stages[-1].label, tuple((stage.step, stage.phase) for stage in stages)
    names = [stage.label if (stage := stage_in(node)) else key_split(node.key) for node in chain]
    # Dask's reductions have two halves, which fuse only if there is one partition. The label is the same.
    names = [_HALF.sub("", name) if index else name for index, name in enumerate(names)]
    label = "-".join(list(dict.fromkeys(names))[:_NAMES_IN_LABEL])
    return label, ((label, ""),)
