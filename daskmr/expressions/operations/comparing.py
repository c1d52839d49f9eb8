"""Comparing tuples, and asking whether a value is in a constant container."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import Any, cast

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import groups
from daskmr.columns.kernels.table import HashTable
from daskmr.columns.packing import pack
from daskmr.columns.texts import Texts
from daskmr.columns.vector import (
    Decimals,
    Numbers,
    Times,
    Vector,
)
from daskmr.columns.vectors import Constant, Fields, spread
from daskmr.expressions.operations import text
from daskmr.expressions.operations.dispatch import PureFunction, Result

# Comparing with each of a few texts is faster than hashing.
_FEW = 3
# Ints up to this are looked up in an array of flags.
_MOST_FLAGS = 2**22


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


def is_among(container: Constant, item: Texts | Numbers, /) -> Result:
    """The container is read anew for each batch, since a function that was not translated may change it."""
    members: Collection[Any] = container.value
    if container.kind not in (set, frozenset, dict, tuple, list) or len(members) > max(len(item), _FEW):
        return None
    known = pack(list(members))
    if isinstance(item, Numbers):
        is_alike = isinstance(known, Numbers) and known.kind is item.kind
        return Numbers(_are_among(item.values, cast(Numbers, known).values)) if is_alike else None
    if not isinstance(known, Texts):
        return None
    if len(members) <= _FEW:
        return Numbers(np.logical_or.reduce([text.equals(item, member) for member in members]))
    table = HashTable()
    groups.number(table, known.data, known.starts, known.ends)
    return Numbers(groups.number(table, item.data, item.starts, item.ends, add=False)[0] >= 0)


def _are_among(values: Array, members: Array) -> Array:
    if len(members) <= _FEW:
        return np.logical_or.reduce([values == member for member in members])
    if values.dtype.kind != "i" or max(int(members.max()), -int(members.min())) > _MOST_FLAGS:
        return np.isin(values, members)
    before = int(members.min()) - 1
    flags = np.zeros(int(members.max()) + 2 - before, np.bool_)
    flags[members - before] = True
    return flags.take(values - before, mode="clip")
