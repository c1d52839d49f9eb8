"""A limit goes before the maps that have no effects, and makes a sort into a search for the first few."""

from __future__ import annotations

from dataclasses import replace

from daskmr.execution.aggregate.best import Best, Ranking
from daskmr.expressions.udf import Udf
from daskmr.plan.logical import Plan
from daskmr.plan.nodes import Limit, Map, Sort, Summary
from daskmr.plan.steps import Step

_MOST_KEPT = 100_000


def push_limits(plan: Plan) -> Plan:
    def push(old: Step, step: Step) -> Step:
        if not isinstance(step, Limit) or step.partitions is not None or plan.keeps_rejects:
            return step
        maps: list[Step] = []
        source, before = step.inputs[0], old.inputs[0]
        while type(source) is Map and not source.udf.has_effects and plan.only_reader(before):
            maps.append(source)
            source, before = source.inputs[0], before.inputs[0]
        if isinstance(source, Sort) and plan.only_reader(before) and step.count <= _MOST_KEPT:
            source = _first_few(source, step.count)
        else:
            source = replace(step, inputs=(source,))
        for one in reversed(maps):
            source = replace(one, inputs=(source, *one.inputs[1:]))
        return source

    return plan.rewritten(push)


def _first_few(sort: Sort, count: int) -> Summary:
    key = sort.keying.key if isinstance(sort.keying.key, Udf) else None
    best = Best(Ranking(max(count, 0), greatest=sort.reverse, as_keys=True), sort.name, key)
    return Summary(
        name=sort.name,
        inputs=sort.inputs,
        aggregator=best,
        fan_in=None,
        passes_rows_on=True,
        origin=sort.origin,
        variant=f"first {count}",
        notes=(f"only the first {count:,}",),
    )
