"""A plan as the dashboard and the progress bar see it: steps, their phases, and what each task reads."""

from __future__ import annotations

from collections import Counter

from daskmr.dashboard.messages import Outline, TaskOutline, shortened
from daskmr.plan.fusion import Plan
from daskmr.plan.steps import Step
from daskmr.storage.splits import Split

_MAX_NAME_LENGTH = 200


def outline_of(plan: Plan, job_id: str, name: str) -> Outline:
    names = _StepNames()
    phases: dict[tuple[str, str], int] = {}
    tasks = []
    for task in plan.tasks:
        own: list[tuple[str, str]] = [
            (names[role.step], role.phase) for role in task.roles if role.phase in ("map", "reduce")
        ]
        if not own and not task.is_barrier:  # a barrier is too brief for a bar of its own
            own = [(shortened(task.work.label, _MAX_NAME_LENGTH), "")]
        indexes = [phases.setdefault(phase, len(phases)) for phase in own]
        partition = next((role.number for role in task.roles if role.phase == "reduce"), None)
        split = next((role.split for role in task.roles if role.phase == "read"), None)
        title = f"{task.work.label} {task.key[1] if partition is None else partition}"
        tasks.append(
            TaskOutline(task.key, shortened(title, _MAX_NAME_LENGTH), indexes, partition, *_input(split))
        )
    return Outline(job_id, shortened(name, _MAX_NAME_LENGTH), list(phases), tasks)


class _StepNames(dict[Step, str]):
    """Tells steps of one name apart, as "WordCount" and "WordCount (2)"."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __missing__(self, step: Step) -> str:
        name = shortened(step.name, _MAX_NAME_LENGTH)
        self._uses[name] += 1
        self[step] = name if self._uses[name] == 1 else f"{name} ({self._uses[name]})"
        return self[step]


def _input(split: object) -> tuple[str | None, int]:
    """A split's name, and its size if `Bytes Read` tells how much of it has been read."""
    if not isinstance(split, Split):
        return None, 0  # the task will say what it reads
    size = sum((span.file.size if span.end is None else span.end) - span.start for span in split)
    # A compressed file is counted whole when it is opened, which says little unless there are several.
    return str(split), size if len(split) > 1 or all(span.file.splittable for span in split) else 0
