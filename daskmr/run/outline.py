"""A plan as the dashboard and the progress bar see it: steps, their phases, and what each task reads."""

from __future__ import annotations

from collections import Counter
from typing import Any

from dask.task_spec import DataNode

from daskmr.dashboard.messages import Outline, TaskOutline, shortened
from daskmr.run.plan import Plan, stage_in
from daskmr.stages import Stage
from daskmr.storage.splits import Split

_MAX_NAME_LENGTH = 200


def outline_of(plan: Plan, job_id: str, name: str) -> Outline:
    steps = _Steps()
    phases: dict[tuple[str, str], int] = {}
    tasks = []
    for task in plan.tasks:
        own, partition, split = [], None, None
        for node in task.work.nodes:
            stage = stage_in(node)
            if stage and stage.phase == "read":
                split = node.args[0].value if isinstance(node.args[0], DataNode) else None
            elif stage and (step := steps.name(stage, node)) and stage.phase in ("map", "reduce"):
                own.append((step, stage.phase))
                partition = node.key[1] if stage.phase == "reduce" else partition
        if not own:  # a barrier is too brief for a bar of its own
            own = [(shortened(step, _MAX_NAME_LENGTH), "") for step, phase in task.phases if not phase]
        indexes = [phases.setdefault(phase, len(phases)) for phase in own]
        title = f"{task.work.label} {task.key[1] if partition is None else partition}"
        tasks.append(
            TaskOutline(task.key, shortened(title, _MAX_NAME_LENGTH), indexes, partition, *_input(split))
        )
    return Outline(job_id, shortened(name, _MAX_NAME_LENGTH), list(phases), tasks)


class _Steps:
    """Tells steps of one name apart, as "WordCount" and "WordCount (2)". Give it nodes in order."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def name(self, stage: Stage, node: Any) -> str | None:
        layer = node.key[0]
        if layer not in self._names and stage.phase == "map":
            step = shortened(stage.step, _MAX_NAME_LENGTH)
            self._uses[step] += 1
            self._names[layer] = step if self._uses[step] == 1 else f"{step} ({self._uses[step]})"
        elif layer not in self._names and stage.phase in ("plan", "reduce"):
            # A reducer follows its step's barrier, and that follows its maps.
            before = (self._names.get(key[0]) for key in node.dependencies if isinstance(key, tuple))
            self._names[layer] = next(before, None) or stage.step
        return self._names.get(layer)


def _input(split: Any) -> tuple[str | None, int]:
    """A split's name, and its size if `Bytes Read` tells how much of it has been read."""
    if not isinstance(split, Split):
        return None, 0  # the task will say what it reads
    size = sum((span.file.size if span.end is None else span.end) - span.start for span in split)
    # A compressed file is counted whole when it is opened, which says little unless there are several.
    return str(split), size if len(split) > 1 or all(span.file.splittable for span in split) else 0
