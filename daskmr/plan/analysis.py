"""Analysing each function of a plan, once. Everything that the rules know of one comes from here."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from daskmr.base.errors import blame
from daskmr.execution.aggregate.user_folds import UserFold
from daskmr.expressions.compiler.identity import tests_identity
from daskmr.expressions.compiler.lengths import Lengths, lengths_of
from daskmr.expressions.compiler.source import Sources
from daskmr.expressions.shapes import Display, Shape, part_of
from daskmr.plan.logical import Plan
from daskmr.plan.nodes import Aggregate, EachRecord, Flatten, Map, Node, Summary, shape_of
from daskmr.plan.steps import Step

_IDENTITY = "a later function tests its result with `is`"


def analysed(plan: Plan) -> Plan:
    sources: Sources = {}
    shapes: dict[Step, Shape] = {}

    def analyse(old: Step, step: Step) -> Step:
        inputs = [shapes[one] for one in step.inputs]
        if isinstance(step, Node):
            step = _analysed(plan, old, step, inputs[0], sources)
        shapes[step] = shape_of(step, inputs)
        return step

    return _with_identities_kept(plan.rewritten(analyse))


def _analysed(plan: Plan, old: Step, node: Node, record: Shape, sources: Sources) -> Node:
    label = "not numbered yet" * plan.vectorize
    if type(node) is Map and isinstance(plan.only_reader(old), Flatten):
        node = replace(node, udf=replace(node.udf, usage="items"))
    if not (isinstance(node, Aggregate | Summary) and isinstance(fold := node.aggregator, UserFold)):
        return node.with_udfs(lambda udf: replace(udf.analysed(sources), label=label))
    if isinstance(node, Aggregate):
        node = replace(
            node, keying=node.keying.with_udfs(lambda udf: replace(udf.analysed(sources), label=label))
        )
    initial = _initial(fold)
    state = lengths_of(initial[0]) if initial else _lengths(record)
    binop = replace(fold.binop.analysed(sources, [state, _lengths(record)]), label=label)
    combine = fold.combine and replace(fold.combine.analysed(sources, [state, state]), label=label)
    return replace(
        node, aggregator=replace(fold, binop=binop, combine=combine, initial=initial, value=record)
    )


def _initial(fold: UserFold) -> tuple[Any, ...]:
    try:
        return (fold.start_state(),) if fold.start_state else ()
    except Exception as error:
        raise blame(f"{fold.step}: initial", error) from error


def _lengths(shape: Shape) -> Lengths:
    counts = {len(one.items) if isinstance(one, Display) and one.kind is not dict else 0 for one in shape}
    return tuple(_lengths(part_of(shape, at)) for at in range(counts.pop())) if len(counts) == 1 else ()


def _with_identities_kept(plan: Plan) -> Plan:
    """On columns a text or a number is equal to the one that a function gave, but is another object."""
    tested: set[Step] = set()
    for step in reversed(plan.steps):
        is_python = isinstance(step, Node) and any(
            udf.program is None and tests_identity(udf.function) for udf in step.udfs
        )
        if is_python or (step in tested and isinstance(step, EachRecord)):
            tested.add(step.inputs[0])

    def refuse(old: Step, step: Step) -> Step:
        is_tested = old in tested and isinstance(step, EachRecord) and step.udf.program is not None
        return cast(Node, step).with_udfs(lambda udf: udf.refused(_IDENTITY)) if is_tested else step

    return plan.rewritten(refuse) if tested else plan


def numbered(plan: Plan) -> Plan:
    """With each function under the name that the report gives it: its line of `explain`."""
    numbers = {step: number for number, step in enumerate(plan.steps, 1)}

    def label(old: Step, step: Step) -> Step:
        if not (isinstance(step, Node) and plan.vectorize):
            return step
        name = f"{numbers[old]}. {title_of(step)}"
        return step.with_udfs(lambda udf: replace(udf, label=f"{name}: {udf.role}" if udf.role else name))

    return plan.rewritten(label)


def title_of(step: Step) -> str:
    return (
        step.title
        if isinstance(step, EachRecord)
        else getattr(getattr(step, "function", None), "title", step.name)
    )
