"""From the plan that the user built to the one that will run."""

from __future__ import annotations

from daskmr.plan import rules
from daskmr.plan.analysis import analysed, numbered
from daskmr.plan.logical import Plan


def optimised(plan: Plan) -> Plan:
    plan = analysed(plan)
    for rule in rules.RULES:
        plan = rule(plan)
    return numbered(plan)
