"""A fold with no `combine`, or a reducer, does part of its work before the shuffle where that is exact."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from daskmr.execution.aggregate.user_folds import UserFold
from daskmr.expressions.compiler.program import Update
from daskmr.expressions.reducers import use_of_values
from daskmr.expressions.shapes import Shape, has_only_ints, part_of
from daskmr.plan.logical import Plan
from daskmr.plan.nodes import Aggregate, GroupMap, Summary
from daskmr.plan.steps import Step


def split_aggregates(plan: Plan) -> Plan:
    def split(old: Step, step: Step) -> Step:
        if (
            isinstance(step, Aggregate | Summary)
            and isinstance(step.aggregator, UserFold)
            and not plan.is_cached
        ):
            return replace(step, aggregator=replace(step.aggregator, may_move=True))
        if isinstance(step, GroupMap) and (update := _update(plan, step, plan.shapes[old.inputs[0]])):
            return replace(
                step, operation=replace(step.operation, update=update), variant=f"{step.variant} {update}"
            )
        return step

    return plan.rewritten(split) if plan.vectorize else plan


def _update(plan: Plan, node: GroupMap, record: Shape) -> Update | Literal["count"] | None:
    """How a run of a key's values can be made one, without calling the combiner or changing the result."""
    operation = node.operation
    udf = operation.udfs.get("combiner" if operation.combines else "reducer")
    if udf is None or udf.program is None or (use := use_of_values(udf.program)) is None:
        return None
    if operation.combines:
        return use.update if use.is_all_it_does else None
    is_exact = use.update != "add" or has_only_ints(part_of(node.pairs(record), 1))
    return use.update if operation.may_merge and is_exact and not plan.is_cached else None
