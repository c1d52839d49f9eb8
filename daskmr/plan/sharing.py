"""Records that share an object, where a later function changes it. On columns each would have its own."""

from __future__ import annotations

from collections import defaultdict
from typing import cast

from daskmr.expressions.compiler.aliases import Route
from daskmr.plan.logical import Plan
from daskmr.plan.nodes import EachRecord, GroupMap, Map, Node
from daskmr.plan.steps import Step

_SHARED = "records may share an object that a function changes"


def changed_by(step: Step) -> set[Route]:
    """The parts of its records that a translated function of a step changes in place."""
    udf = step.operation.udfs.get("mapper") if isinstance(step, GroupMap) else getattr(step, "udf", None)
    return {route for _, route in udf.program.changed} if udf and udf.program else set()


def with_sharing_kept(plan: Plan) -> Plan:
    """Python runs the step that may share such an object, and those from there to the change."""
    changed_later: defaultdict[Step, set[Route]] = defaultdict(set)
    refused: set[Step] = set()
    for step in reversed(plan.steps):
        routes = changed_later[step] if isinstance(step, EachRecord) else set()
        if routes and isinstance(step, Map):
            found = step.udf.sources_of(routes) if step.udf.program else set()
            refused.update([step] * (found is None))
            routes = found or set()
        if routes := routes | changed_by(step):
            changed_later[step.inputs[0]] |= routes
    if not refused:
        return plan

    def refuse(old: Step, step: Step) -> Step:
        is_between = isinstance(old, EachRecord) and changed_later[old]
        if old in refused or (refused.intersection(old.inputs[:1]) and (is_between or changed_by(old))):
            refused.add(old)
            return cast(Node, step).with_udfs(lambda udf: udf.refused(_SHARED) if udf.program else udf)
        return step

    return plan.rewritten(refuse)
