"""The driver's part: where tasks must end, each task's `Recipe`, and what a run would find in the cache."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef
from dask.typing import Key

from daskmr.base.counters import printable
from daskmr.plan.fusion import PlannedTask, TaskGraph
from daskmr.plan.lowering import Lowering, Role
from daskmr.plan.steps import Gather, Read, Regroup, Shuffle, Step, Transform, in_order
from daskmr.runtime.cache.attempts import (
    AFTER_UNKEPT,
    NOT_THERE,
    JobCache,
    Recipe,
    fingerprint_of,
    usable_entry,
)
from daskmr.runtime.cache.entries import NOTES, CacheEntry
from daskmr.runtime.cache.fingerprints import Fingerprint, NoFingerprintError
from daskmr.runtime.cache.packages import distributions_of
from daskmr.runtime.cache.splits import is_of_files
from daskmr.runtime.cache.stamps import decimal_settings


def checkpoints(last: Sequence[Step], lowering: Lowering) -> list[Key]:
    """Nodes that end their tasks, so that what comes after them can change and they need not run again."""
    kept: list[Key] = []
    for step in in_order(last):
        for before in step.inputs:
            is_written = isinstance(step, Transform) and step.phase == "write"
            ends_mapping = _maps_in_python(before) and not _maps(step)
            if ends_mapping or ((is_written or isinstance(step, Regroup)) and not _is_free(before)):
                kept += lowering.keys(before)
    return kept


def _maps(step: Step) -> bool:
    return isinstance(step, Transform) and (step.phase == "map" or hasattr(step.function, "title"))


def _maps_in_python(step: Step) -> bool:
    """Whether a chain of maps that ends here calls Python. One on columns is as quick as a load."""
    while isinstance(step, Transform) and _maps(step):
        if getattr(step.function, "calls_python", True):
            return True
        step = step.inputs[0]
    return False


def _is_free(step: Step) -> bool:
    """Whether it only moves records that are stored already."""
    return isinstance(step, Regroup) or (isinstance(step, Read) and is_of_files(step.source.latest))


class Recipes:
    """The recipe of each task of a plan. `salt` is whatever else all results depend on."""

    def __init__(self, cache: JobCache, lowering: Lowering, salt: object, *, in_this_process: bool) -> None:
        self._cache, self._lowering, self._in_this_process = cache, lowering, in_this_process
        self._salt = str(Fingerprint(salt, str(cache.folder.location), decimal_settings()))
        self._codes: dict[tuple[object, ...], Fingerprint | NoFingerprintError] = {}
        self._distributions: dict[frozenset[str], tuple[tuple[str, ...], list[str]]] = {}
        self._free: dict[Step, bool] = {}
        #: The digest of each task's code alone, by the task's number.
        self._code_digests: dict[int, str] = {}

    def of(self, task: PlannedTask) -> Recipe | None:
        if any(role.phase == "write" or self._looks_back(role) for role in task.roles):
            return None
        nodes, roles = task.work.nodes, self._lowering.roles
        # Where a split starts inside quotes follows from its file.
        inputs = [n for n, key in enumerate(task.work.inputs) if not self._looks_back(roles.get(key))]
        numbers = {
            key: n
            for n, key in enumerate([*(task.work.inputs[n] for n in inputs), *(one.key for one in nodes)])
        }
        try:
            codes = [self._code(node, roles.get(node.key), numbers) for node in nodes]
            own = Fingerprint(*(self._particulars(node, roles.get(node.key), numbers) for node in nodes))
        except NoFingerprintError as error:
            return Recipe(None, obstacle=str(error))
        code = self._code_digests[task.work.number] = str(Fingerprint(self._salt, *map(str, codes)))
        is_free = len(task.roles) == len(nodes) and all(map(self._is_free, task.roles))
        parts = [*codes, own]
        unseen = list(filter(None, [one.unseen for one in parts]))
        distributions, loose = self._distributions_of(parts)
        unseen += (f"it uses the module {name}, which has no version" for name in loose)
        if self._in_this_process and any(one.has_warm_memo for one in parts):
            unseen.append("it calls a memoized function that has run before, and may have read files then")
        obstacle = self._cache.unless_vouched(unseen[0] if unseen else None)
        needs = frozenset(need for one in parts for need in one.needs)
        return Recipe(f"{code} {own}", distributions, inputs, not is_free, obstacle, needs)

    def attached(self, plan: TaskGraph) -> TaskGraph:
        """The plan, ready to run. Its code is noted, so that `explain` can tell new code from new input."""
        tasks = [replace(task, work=replace(task.work, recipe=self.of(task))) for task in plan.tasks]
        with suppress(OSError):
            for digest in set(self._code_digests.values()):
                (self._cache.folder.location / NOTES / f"code-{digest}").write(b"")
        return replace(plan, tasks=tasks)

    def explain(self, plan: TaskGraph) -> list[str]:
        """A line for each kind of task, with how many would be reused, and why the others would not."""
        identities: dict[Key, str | None] = {}
        outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for task in plan.tasks:
            recipe, inputs = self.of(task), [identities.get(key) for key in task.inputs]
            identities[task.key] = fingerprint = recipe and fingerprint_of(self._cache, recipe, inputs)
            if recipe and recipe.is_worth_keeping:
                found = usable_entry(self._cache, fingerprint, check_data=False) if fingerprint else None
                identities[task.key] = found.header.identity if isinstance(found, CacheEntry) else None
                outcomes[task.work.label][self._reason(task, recipe, found)] += 1
        return [_line(label, counts) for label, counts in outcomes.items()]

    def _reason(self, task: PlannedTask, recipe: Recipe, found: CacheEntry | str | None) -> str:
        if isinstance(found, CacheEntry):
            return ""
        if found and found != NOT_THERE:
            return found
        if recipe.obstacle:
            return recipe.obstacle
        if not (
            self._cache.folder.location / NOTES / f"code-{self._code_digests[task.work.number]}"
        ).exists():
            return "its code or its settings are new"
        return "its input is new, or it did not finish" if found else AFTER_UNKEPT

    def _code(self, node: GraphNode, role: Role | None, numbers: dict[Key, int]) -> Fingerprint:
        """Of what all the tasks of a phase share. That is worked out once, since it may be large."""
        if role is None:
            return Fingerprint(_shape(node, numbers))
        key = role.step, role.phase, id(getattr(node, "func", None))
        if key not in self._codes:
            try:
                self._codes[key] = Fingerprint(type(role.step), role.phase, _code_of(role, node))
            except NoFingerprintError as error:
                self._codes[key] = error
        if isinstance(found := self._codes[key], NoFingerprintError):
            raise found
        return found

    def _particulars(self, node: GraphNode, role: Role | None, numbers: dict[Key, int]) -> object:
        """A node's own arguments, without its place in the job unless its result depends on that."""
        if role is None:
            return None
        assert isinstance(node, Task)
        if isinstance(role.step, Read):
            listing = role.step.source.latest
            return role.split, () if self._is_free(role) else listing.files
        arguments = [_shape(one, numbers) for one in node.args]
        if isinstance(role.step, Shuffle) and role.phase == "map" and not role.step.numbers_maps:
            del arguments[1]
        elif isinstance(role.step, Transform) and not role.step.needs_whole_partitions:
            del arguments[role.step.aligned]
        return arguments

    def _looks_back(self, role: Role | None) -> bool:
        return role is not None and isinstance(role.step, Read) and role.phase != "read"

    def _is_free(self, role: Role) -> bool:
        if role.step not in self._free:
            self._free[role.step] = _is_free(role.step)
        return self._free[role.step]

    def _distributions_of(self, fingerprints: list[Fingerprint]) -> tuple[tuple[str, ...], list[str]]:
        modules = frozenset(name for one in fingerprints for name in one.mentions.modules)
        if modules not in self._distributions:
            self._distributions[modules] = distributions_of(modules)
        return self._distributions[modules]


def _code_of(role: Role, node: GraphNode) -> object:
    match step := role.step:
        case Read():
            return step.source.latest.read
        case Transform():
            return step.function
        case Shuffle() if role.phase == "map":
            return getattr(step.operation, "map_code", step.operation), step.reducers
        case Shuffle() if role.phase == "reduce":
            return getattr(step.operation, "reduce_code", step.operation)
        case Shuffle():
            return step.npartitions, step.reducers
        case Gather():
            return getattr(node, "func", None)
    return None


def _shape(node: object, numbers: dict[Key, int]) -> object:
    """A node with a number in place of each key, since keys differ from run to run."""
    if isinstance(node, TaskRef | Alias):
        return "input", numbers[node.target if isinstance(node, Alias) else node.key]
    if isinstance(node, DataNode):
        return "data", node.value
    if isinstance(node, Task):
        keywords = {name: _shape(one, numbers) for name, one in node.kwargs.items()}
        return "call", node.func, [_shape(one, numbers) for one in node.args], keywords
    return "data", node


def _line(label: str, counts: Counter[str]) -> str:
    total, reused = counts.total(), counts.pop("", 0)
    reasons = "".join(f"; {count:,} to run, since {reason}" for reason, count in counts.most_common())
    return printable(f"{label}: {reused:,} of {total:,} kept{reasons}")
