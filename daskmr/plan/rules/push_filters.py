"""Files and row groups are skipped where their folders and statistics show that a filter drops every row."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from daskmr.expressions.compiler.program import Program
from daskmr.expressions.ranges import RowFilter
from daskmr.expressions.symbolic import TooComplexError
from daskmr.plan.logical import Plan, counted, relisted
from daskmr.plan.nodes import EachRecord, Filter, Map
from daskmr.plan.steps import Read, Step

_MOST_STEPS = 16


def push_filters(plan: Plan) -> Plan:
    def push(old: Step, step: Step) -> Step:
        if not isinstance(step, Read) or (parts := (listing := step.source.latest).parts) is None:
            return step
        if (row_filter := _filter_after(plan, old)) is None:
            return step
        kept = parts.kept(row_filter.columns, row_filter.drops_all)
        note = f"filter on {', '.join(row_filter.columns)} pushed down"
        before, after = parts.counts(), kept.counts()
        skipped = [
            f"{count - after[noun]:,} of {counted(count, noun)}"
            for noun, count in before.items()
            if after[noun] < count
        ]
        if not skipped:
            return replace(step, notes=(*step.notes, note)) if row_filter.columns else step
        splits = kept.in_place_of(listing.splits)
        splits = splits if old in plan.cuts_show else list(filter(None, splits))
        return relisted(
            step,
            replace(listing, splits=splits, parts=kept, recut=listing.recut and kept.recut),
            list(map(repr, splits)),
            f"{note}, skipping {' and '.join(skipped)}",
        )

    return plan.rewritten(push)


def _filter_after(plan: Plan, read: Step) -> RowFilter | None:
    """Of as many of the steps that follow as are known to do nothing but give a result."""
    steps: list[tuple[Program, bool | None]] = []
    found, step = None, plan.only_reader(read)
    with suppress(TooComplexError):
        while type(step) in (Map, Filter) and isinstance(step, EachRecord) and len(steps) < _MOST_STEPS:
            if step.udf.program is None or step.inputs[1:]:
                break
            steps.append((step.udf.program, step.keeps if isinstance(step, Filter) else None))
            found = RowFilter(steps) if isinstance(step, Filter) else found
            step = plan.only_reader(step)
    return found
