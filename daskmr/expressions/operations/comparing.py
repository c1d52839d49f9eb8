"""Comparing tuples, and asking whether a value is in a constant container."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from daskmr.columns.texts import Texts
from daskmr.columns.vector import (
    Decimals,
    Numbers,
    Times,
    Vector,
)
from daskmr.columns.vectors import Fields, spread
from daskmr.expressions.operations.dispatch import PureFunction, Result


def tuple_comparison(name: str, operation_for: Callable[[Any], PureFunction]) -> Callable[..., Result]:
    """Of tuples of one length, field by field."""

    hows = ["eq"] if name == "eq" else ["eq", name]

    def kernel(left: Fields, right: Fields, /) -> Result:
        if left.kind is not right.kind or left.width != right.width:
            return None
        answer = np.full(len(left), name in ("eq", "le", "ge"))
        for one, other in reversed(list(zip(left.items, right.items, strict=True))):
            if not (_is_simple(one) and _is_simple(other)):
                return None
            found = [spread(operation_for(getattr(operator, how))(one, other)) for how in hows]
            if not all(isinstance(mask, Numbers) for mask in found):
                return None
            answer = np.where(cast(Numbers, found[0]).values, answer, cast(Numbers, found[-1]).values)
        return Numbers(answer)

    return kernel


def _is_simple(vector: Vector) -> bool:
    """Whether its values each equal themselves, as tuples take for granted."""
    return isinstance(spread(vector), Numbers | Decimals | Times | Texts)
