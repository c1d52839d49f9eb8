"""One run of a job, and `compute`."""

from __future__ import annotations

import datetime as dt
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self, Unpack

from dask.bag import Bag
from dask.base import unpack_collections
from dask.core import flatten
from dask.utils import parse_bytes

from daskmr import counters
from daskmr.cluster.preflight import check_cluster
from daskmr.context import Reject
from daskmr.counters import Tally
from daskmr.errors import locate
from daskmr.run.executors import open_executor
from daskmr.run.options import RunOptions, check_options
from daskmr.run.plan import inputs_of, make_plan
from daskmr.run.result import Result
from daskmr.run.scratch_space import scratch_space
from daskmr.run.task import Counted, Settings
from daskmr.run.watching import Watch
from daskmr.signals import terminating_cleanly
from daskmr.storage.files import InputFile
from daskmr.storage.location import Location
from daskmr.version import __version__

#: The layout of `_report.json`. It changes only if a reader of the old one would misread the new.
REPORT_FORMAT = 1


def compute(collection: Any, **options: Unpack[RunOptions]) -> Result:
    """Run a Bag, an Item or a Delayed, or a list, tuple or dict of them, and return its value and counters.

    >>> import dask.bag as db
    >>> from daskmr import increment
    >>> def is_even(number):
    ...     increment("Numbers", "seen")
    ...     return number % 2 == 0
    >>> result = compute(db.range(10, npartitions=3).filter(is_even).sum(), scheduler="sync")
    >>> result.value, result.counters
    (20, {'Numbers': {'seen': 10}})
    """
    collections, repack = unpack_collections(collection)
    if not collections:
        raise TypeError(f"expected a Bag or another Dask collection, not {type(collection).__name__}")
    graph = {key: task for one in collections for key, task in one.__dask_graph__().items()}
    with Session(options) as session:
        values = session.run(graph, list(flatten([one.__dask_keys__() for one in collections])))
        (value,) = repack([_finalize(one, values) for one in collections])
        return session.result(value)


def _finalize(collection: Any, values: Mapping[Any, Any]) -> Any:
    def nested(keys: Any) -> Any:
        return [nested(key) for key in keys] if isinstance(keys, list) else values[keys]

    finalize, arguments = collection.__dask_postcompute__()
    return finalize(nested(collection.__dask_keys__()), *arguments)


class Session:
    """A scheduler and scratch space, held for one job. Partitions can be read only until it is closed."""

    def __init__(self, options: RunOptions, shared_folder: Location | None = None) -> None:
        """`shared_folder` is one that all workers should see, and that the caller will remove."""
        check_options(options)
        self.job_id = uuid.uuid4().hex
        self.name = options.get("name")
        self._options, self._shared_folder = options, shared_folder
        self._tally = Tally()
        self._inputs: list[InputFile] = []
        self._task_counts: dict[str, int] = {}
        self._started = time.time()
        self._watch = Watch(self.job_id, options.get("quiet"))

    def __enter__(self) -> Self:
        options = self._options
        with ExitStack() as stack:
            stack.enter_context(terminating_cleanly())
            # Entered before the executor and so left after it: an interrupted job's workers end first.
            scratch_stack = stack.enter_context(ExitStack())
            self._executor = stack.enter_context(open_executor(options))
            scratch = scratch_stack.enter_context(
                scratch_space(self._executor, options, self._shared_folder, self.job_id)
            )
            limit = options.get("memory_limit")
            self._settings = Settings(
                self.job_id, scratch, options.get("max_bad_records", 0), parse_bytes(limit) if limit else None
            )
            stack.push(lambda kind, error, traceback: self._watch.end(self._counters(), error))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def run(self, graph: Mapping[Any, Any], keys: Sequence[Any]) -> dict[Any, Any]:
        """Compute some keys of a graph, and keep their counters."""
        plan = make_plan(graph, keys, self.job_id)
        self._inputs += inputs_of(graph)
        check_cluster(self._executor, self._inputs, self._settings.scratch, self._shared_folder)
        self.name = (
            self.name or ", ".join(plan.steps) or (plan.tasks[0].work.label if plan.tasks else "compute")
        )
        for task in plan.tasks:
            self._task_counts[task.work.label] = self._task_counts.get(task.work.label, 0) + 1
        with self._watch.running(self._executor.client, plan, self.name):
            settings = replace(self._settings, live=self._watch.live)
            values = dict(zip(plan.outputs, self._executor.run(plan, settings), strict=True))
        for key, value in values.items():
            if isinstance(value, Counted):  # and not a future's own value
                self._tally.add(value.tally, self._settings.max_bad_records)
                values[key] = value.value
        return values

    def partitions(self, bag: Bag) -> list[Any]:
        """Compute each partition of a Bag."""
        return list(self.run(bag.dask, bag.__dask_keys__()).values())

    def result(self, value: Any = None) -> Result:
        totals = self._counters()
        report = {
            "format": REPORT_FORMAT,
            "daskmr": __version__,
            "name": self.name,
            "started": dt.datetime.fromtimestamp(self._started, dt.UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - self._started, 3),
            "inputs": [{"path": file.name, "bytes": file.size} for file in self._inputs],
            "steps": [
                {"name": label, "tasks": tasks, "task_seconds": round(self._tally.seconds[label], 3)}
                for label, tasks in self._task_counts.items()
            ],
            "counters": totals,
        }
        return Result(value, totals, rejects=self._rejects(), report=report)

    def _counters(self) -> dict[str, dict[str, int]]:
        counts = dict(self._tally.counts)
        if self._settings.max_bad_records:
            counts[counters.FRAMEWORK, counters.REJECTED] = len(self._tally.rejects)
        return counters.by_group(counts)

    def _rejects(self) -> list[Reject]:
        placed = [reject for reject in self._tally.rejects if reject.place]
        places = locate([reject.place for reject in placed if reject.place])
        order = {file.name: number for number, file in enumerate(self._inputs)}
        located = sorted(
            zip(places, placed, strict=True), key=lambda pair: (order.get(pair[0].path, 0), pair[0].number)
        )
        others = sorted(reject for reject in self._tally.rejects if not reject.place)
        return [*(reject._replace(place=place) for place, reject in located), *others]
