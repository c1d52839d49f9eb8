"""Finding the lazy collections among the arguments of `map` and `map_partitions`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.bag as db
from dask.base import is_dask_collection
from dask.delayed import Delayed, delayed

from daskmr.plan.dask_graphs import step_of
from daskmr.plan.steps import Step
from daskmr.tasks.calls import Call, FromBag, FromValue


def bound_call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    *,
    starred: bool = False,
) -> tuple[Call, list[Step], list[Step]]:
    """The call, with the steps of the other Bags that it reads alongside, and of the values that it needs."""
    bags: list[Step] = []
    values: list[Step] = []

    def standing_in(argument: Any) -> Any:
        if isinstance(argument, db.Bag):
            bags.append(step_of(argument))
            return FromBag(len(bags))
        if isinstance(argument, db.Item | Delayed):
            values.append(step_of(argument))
        elif is_dask_collection(argument) or (type(argument) in (list, tuple, dict) and _holds_one(argument)):
            values.append(step_of(delayed(argument)))
        else:
            return argument
        return FromValue(len(values) - 1)

    given = (
        [standing_in(one) for one in arguments],
        {name: standing_in(one) for name, one in keywords.items()},
    )
    return Call(function, *given, starred), bags, values


def _holds_one(container: Any) -> bool:
    items = container.values() if type(container) is dict else container
    kinds = set(map(type, items))
    if any(hasattr(kind, "__dask_graph__") for kind in kinds):
        return True
    nested = kinds & {list, tuple, dict}
    return bool(nested) and any(_holds_one(item) for item in items if type(item) in nested)
