"""A join hashes its smaller side if that should fit in a worker's memory, and otherwise shuffles both.

The side is measured before it is hashed. If it proves too large, it is sorted and spilled instead.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from daskmr.execution.join.hashing import INDEX_BYTES_PER_ROW
from daskmr.execution.keying import Keying
from daskmr.plan.estimates import Size, sizes_of
from daskmr.plan.logical import Plan
from daskmr.plan.nodes import Join
from daskmr.plan.steps import Step

#: The left side is hashed only if it is this much the smaller. If its order is seen, matches need a sort.
_SMALLER, _SMALLER_TO_SORT = 1.5, 16


def choose_joins(plan: Plan) -> Plan:
    sizes = sizes_of(plan)

    def choose(old: Step, step: Step) -> Step:
        if not isinstance(step, Join):
            return step
        sides = step.matching.left, step.matching.right
        left, right = (
            _table_bytes(sizes[one], keying) for one, keying in zip(old.inputs, sides, strict=True)
        )
        hashed = _side_to_hash(step, left, right, plan.room, may_move=old not in plan.cuts_show)
        return replace(step, hashed=hashed, variant=f"{step.variant} {hashed} {step.order}")

    return plan.rewritten(choose)


def _table_bytes(size: Size, keying: Keying) -> float:
    return size.of(keying.needs).nbytes + size.rows * (8 + INDEX_BYTES_PER_ROW)


def _side_to_hash(
    join: Join, left: float, right: float, room: int, *, may_move: bool
) -> Literal["left", "right", ""]:
    if not join.may_hash:
        return ""
    may_hash_left = may_move and left <= room and join.matching.how == "inner" and not join.matching.counts
    if may_hash_left and (
        right > room or (not join.broadcast and right > left * (_SMALLER_TO_SORT if join.order else _SMALLER))
    ):
        return "left"
    return "right" if right <= room or not may_move else ""
