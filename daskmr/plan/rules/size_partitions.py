"""Where only kernels work on some records, a task costs more than megabytes of them do. So they get fewer tasks."""

from __future__ import annotations

import math
from dataclasses import replace

from daskmr.plan.estimates import sizes_of
from daskmr.plan.logical import Plan, relisted
from daskmr.plan.nodes import Aggregate, Node, Sort, Summary
from daskmr.plan.steps import Read, Step
from daskmr.tasks.aggregate.python_fold import Deferred, PythonFold

#: A task is worth its cost from this many bytes of columns on, and a reducer from this many before combining.
_SPLIT_BYTES, _RANGE_BYTES = 2**23, 2**22


def size_partitions(plan: Plan) -> Plan:
    if not plan.vectorize or plan.is_cached:  # whose tasks should stay the same as the input grows
        return plan
    # Python's time for a byte is not known, so any step before a Python one keeps its partitions.
    slow: set[Step] = set(plan.cuts_show)
    for step in reversed(plan.steps):
        is_python = not isinstance(step, Node | Read) or not all(
            udf.is_pure for udf in getattr(step, "udfs", ())
        )
        is_python |= isinstance(step, Aggregate | Summary) and isinstance(
            step.aggregator.chosen, PythonFold | Deferred
        )
        if is_python or (step in slow and not isinstance(step, Summary)):
            slow.update([step, *step.inputs])
    sizes = sizes_of(plan)

    def resize(old: Step, step: Step) -> Step:
        if old in slow:
            return step
        if isinstance(step, Read) and (listing := step.source.latest).parts and listing.schema is not None:
            splits = listing.parts.splits(listing.schema.names, _SPLIT_BYTES)
            return relisted(step, replace(listing, splits=splits), len(splits))
        if isinstance(step, Aggregate | Sort) and not (step.reducers or step.ranges):
            ranges = min(step.npartitions, math.ceil(sizes[old].nbytes / _RANGE_BYTES) or 1)
            return replace(step, ranges=ranges, variant=f"{step.variant} {ranges}")
        return step

    return plan.rewritten(resize)
