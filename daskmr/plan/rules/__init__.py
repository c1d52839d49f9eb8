"""The rules. Each is a function from a plan to a plan, and they run once, in the order of `RULES`.

A rule never changes records, their types, an order that can be seen, the user's counters, rejects, or how
often a function with effects runs. A job that would fail in a function of the user's still fails.
"""

from collections.abc import Callable

from daskmr.plan.logical import Plan
from daskmr.plan.rules.choose_joins import choose_joins
from daskmr.plan.rules.drop_unseen_order import drop_unseen_order
from daskmr.plan.rules.prune_columns import prune_columns
from daskmr.plan.rules.push_filters import push_filters
from daskmr.plan.rules.push_limits import push_limits
from daskmr.plan.rules.read_for_columns import read_for_columns
from daskmr.plan.rules.separate_scans import separate_scans
from daskmr.plan.rules.share_subplans import share_subplans
from daskmr.plan.rules.size_partitions import size_partitions
from daskmr.plan.rules.split_aggregates import split_aggregates

Rule = Callable[[Plan], Plan]

RULES: tuple[Rule, ...] = (
    share_subplans,
    separate_scans,
    push_limits,
    push_filters,
    split_aggregates,
    drop_unseen_order,
    prune_columns,
    read_for_columns,
    size_partitions,
    choose_joins,
)
