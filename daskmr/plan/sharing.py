"""Records that share an object, where a later function changes it. On columns each would have its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from daskmr.columns.classes import is_known_by_identity
from daskmr.expressions.compiler.aliases import ANY, DEEP, Route
from daskmr.expressions.shapes import Display, Several, Shape, class_of
from daskmr.expressions.udf import Udf
from daskmr.plan.logical import Plan
from daskmr.plan.nodes import Aggregate, EachRecord, GroupMap, Map, MapPartitions, Node
from daskmr.plan.steps import Foreign, Regroup, Step

_SHARED = "records may share an object that a function changes or compares"
_READ = "one step changes an object that another reads"


def changed_by(step: Step) -> set[Route]:
    """The parts of its records that the function of a step changes in place."""
    udf = step.operation.udfs.get("mapper") if isinstance(step, GroupMap) else getattr(step, "udf", None)
    if udf is None:
        return set()
    if udf.program:
        return {route for _, route in udf.program.changed}
    return {route[isinstance(step, MapPartitions) :] for route in udf.reuse.changed}


def needing_copies(plan: Plan) -> set[Step]:
    """The steps from which on records are changed that another step reads too, or that are persisted."""
    changing: set[Step] = set()
    for step in reversed(plan.steps):
        is_passed_on = isinstance(step, EachRecord | Regroup) and not changing.isdisjoint(plan.readers[step])
        changing.update([step] * bool(is_passed_on or changed_by(step)))
    return {one for one in changing if plan.readers[one.inputs[0]][1:] or isinstance(one.inputs[0], Foreign)}


def _told_apart(plan: Plan, step: Step) -> set[Route]:
    """Where its records hold objects that equal only themselves, if it may compare those."""
    if isinstance(step, Aggregate):
        may_compare = bool(list(_identities_in(step.keying.shapes(plan.shapes[step.inputs[0]])[0])))
    else:
        may_compare = isinstance(step, EachRecord) and step.udf.program is None
    return set(_identities_in(plan.shapes[step.inputs[0]])) if may_compare else set()


def _identities_in(shape: Shape, route: Route = ()) -> Iterator[Route]:
    for one in shape:
        if (kind := class_of(one)) and is_known_by_identity(kind):
            yield route
        elif isinstance(one, Several):
            yield from _identities_in(one.item, (*route, ANY))
        elif isinstance(one, Display):
            for key, item in one.items:
                yield from _identities_in(item, (*route, getattr(key, "name", key)))


def _sources_in_python(udf: Udf) -> set[Route] | None:
    """As `Udf.sources_of`. Its results may be its records, or any parts of them."""
    return None if udf.reuse.gives_shared else {(DEEP,)}


def _in_python(udf: Udf, changes_shared: bool) -> Udf:
    """If it `changes_shared` records, the next may change what it gave for this one."""
    udf = udf.refused(_SHARED) if udf.program else udf
    return replace(udf, reuse=udf.reuse._replace(changes_results=True)) if changes_shared else udf


def with_changes_seen(plan: Plan) -> Plan:
    """A step that reads what another changes, such as a global set, takes turns with it in Python's loop."""
    each = [step for step in plan.steps if isinstance(step, EachRecord)]
    changed = {one for step in each for one in step.udf.reuse.changed_ids}
    readers = {
        step
        for step in each
        if step.udf.program and any(id(value) in changed for _, value in step.udf.program.bindings)
    }
    if not readers:
        return plan
    from_first: set[Step] = {step for step in each if step in readers or step.udf.reuse.changed_ids}
    to_last = set(from_first)
    for step in each:
        from_first.update([step] * (step.inputs[0] in from_first))
    for step in reversed(each):
        to_last.update(step.inputs[:1] * (step in to_last))

    def refuse(old: Step, step: Step) -> Step:
        if old in from_first and old in to_last:
            return cast(Node, step).with_udfs(lambda udf: udf.refused(_READ) if udf.program else udf)
        return step

    return plan.rewritten(refuse)


def with_sharing_kept(plan: Plan) -> Plan:
    """Python runs the step that may share such an object, and those from there to the change."""
    changed_later: defaultdict[Step, set[Route]] = defaultdict(set)
    refused: set[Step] = set()
    for step in reversed(plan.steps):
        routes = changed_later[step] if isinstance(step, EachRecord) else set()
        if routes and isinstance(step, Map):
            found = step.udf.sources_of(routes) if step.udf.program else _sources_in_python(step.udf)
            refused.update([step] * (found is None))
            routes = found or set()
        if routes := routes | changed_by(step) | _told_apart(plan, step):
            changed_later[step.inputs[0]] |= routes
    if not refused:
        return plan

    def refuse(old: Step, step: Step) -> Step:
        is_between = isinstance(old, EachRecord) and changed_later[old]
        if old in refused or (refused.intersection(old.inputs[:1]) and (is_between or changed_by(old))):
            refused.add(old)
            changes_shared = bool(refused.intersection(old.inputs[:1]) and changed_by(old))
            return cast(Node, step).with_udfs(partial(_in_python, changes_shared=changes_shared))
        return step

    return plan.rewritten(refuse)
