"""A plan as text."""

from __future__ import annotations

from collections.abc import Sequence

from dask.utils import format_bytes

from daskmr.counters import printable
from daskmr.plan.rewrites import RewrittenPlan, title_of
from daskmr.plan.steps import Foreign, Gather, Read, Regroup, Shuffle, Step, Write, in_order

_MOST_COLUMNS = 20


def explain(last: Sequence[Step], plan: RewrittenPlan) -> str:
    """A numbered line for each step. It names its inputs unless it follows from the line above."""
    numbers = {step: number for number, step in enumerate(in_order(last), 1)}
    lines = []
    for step, number in numbers.items():
        inputs = [numbers[one] for one in step.inputs]
        after = f" of {' and '.join(map(str, inputs))}" if inputs not in ([], [number - 1]) else ""
        details = "; ".join([*_details(plan.steps[step]), *plan.notes[step]])
        lines.append(printable(f"{number}. {title_of(step)}{after}{f': {details}' if details else ''}"))
    return "\n".join(lines)


def _details(step: Step) -> list[str]:
    partitions = _counted(step.npartitions, "partition")
    match step:
        case Read():
            listing = step.source.latest
            size = format_bytes(sum(file.size for file in listing.files))
            details = [f"{_counted(len(listing.files), 'file')} of {size}"] if listing.files else []
            details.append(_counted(len(listing.splits), "split"))
            if listing.schema is not None:
                names = listing.schema.names
                more = f" and {len(names) - _MOST_COLUMNS:,} more" if len(names) > _MOST_COLUMNS else ""
                details.append(f"columns {', '.join(names[:_MOST_COLUMNS])}{more}" if names else "no columns")
            return details
        case Shuffle():
            combining = ["combined on the map side"] if getattr(step.operation, "combines", False) else []
            return [f"shuffle by {'hash' if step.reducers else 'range'} into {partitions}", *combining]
        case Gather():
            return ["gathered into one task"]
        case Regroup():
            return [partitions]
        case Write():
            return [f"committed to {step.location}"]
        case Foreign():
            return [f"a Dask graph with {partitions}"]
    return []


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
