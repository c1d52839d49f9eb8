"""How a user's function is called: with which lazy collections, and with a record or with its items."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

import dask.bag as db
from dask.base import is_dask_collection
from dask.delayed import Delayed, delayed

from daskmr.base.shipping.annotations import signature_of
from daskmr.execution.calls import Call, FromBag, FromValue
from daskmr.plan.dask_graphs import step_of
from daskmr.plan.steps import Step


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


def takes_items(function: Callable[..., Any]) -> bool:
    """Whether a key is called as `function(*record)`: it needs several arguments, or is written with `*args`.

    `(*args, **kwargs)` says nothing. A decorator has it, and so does `itemgetter` in some versions of Python.

    >>> from operator import itemgetter
    >>> takes_items(lambda word, count: count), takes_items(itemgetter(1))
    (True, False)
    """
    parameters = _parameters(function, follow_wrapped=False)
    if not parameters or any(one.kind is Parameter.VAR_POSITIONAL for one in parameters):
        parameters = _parameters(function, follow_wrapped=True)
    required = [one.kind for one in parameters if one.default is Parameter.empty]
    if required.count(Parameter.POSITIONAL_ONLY) + required.count(Parameter.POSITIONAL_OR_KEYWORD) > 1:
        return True
    # Whether a built-in shows its `*args` depends on the version of Python.
    is_built_in = isinstance(function, BuiltinFunctionType | MethodDescriptorType | type)
    return Parameter.VAR_POSITIONAL in required and Parameter.VAR_KEYWORD not in required and not is_built_in


def _parameters(function: Callable[..., Any], *, follow_wrapped: bool) -> list[Parameter]:
    try:
        return list(signature_of(function, follow_wrapped=follow_wrapped).parameters.values())
    except (TypeError, ValueError):  # many built-ins have no signature
        return []
