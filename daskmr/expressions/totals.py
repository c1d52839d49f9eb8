"""Running sums, least values and greatest values, exactly as a Python loop gets them from values in order."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import folds as kernels
from daskmr.columns.vector import Numbers, Vector
from daskmr.columns.vectors import Constant, from_floats, pack, replaced
from daskmr.expressions.compiler.program import Update

_KERNEL_CODES = {
    "add": kernels.ADD, "min": kernels.LESS, "max": kernels.GREATER,
    "late min": kernels.NOT_GREATER, "late max": kernels.NOT_LESS,
}  # fmt: skip


#: The total from which an update gives the term that it takes in.
IDENTITIES = {
    "add": 0,
    "min": math.inf,
    "late min": math.inf,
    "max": -math.inf,
    "late max": -math.inf,
}


UPDATES: dict[Update, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "min": min,
    "max": max,
    "late min": lambda total, term: min(term, total),
    "late max": lambda total, term: max(term, total),
}


def can_start(totals: Vector) -> bool:
    return _terms(totals) is not None


def can_update(totals: Vector, update: Update, terms: Vector) -> bool:
    """Whether `updated` would be exact."""
    starts, given = _terms(totals), _terms(terms)
    if starts is None or given is None or (update == "add" and _has_minus_zero(starts)):
        return False
    # Ints and floats mix as floats, for as long as those hold the ints exactly.
    is_mixed = starts.are_floats is not None or given.are_floats is not None
    return starts.largest + given.largest * (len(terms) if update == "add" else 1) < (
        2**53 if is_mixed else 2**63
    )


def updated(totals: Vector, update: Update, rows: Array, terms: Vector) -> Vector:
    """Each total after it takes in the terms of its row, in order."""
    starts, given = _terms(totals), _terms(terms)
    assert starts is not None and given is not None
    how, step = _KERNEL_CODES[update], int(len(given.values) > 1)
    if starts.are_floats is None and given.are_floats is None:
        values = np.broadcast_to(starts.values, len(totals)).copy()
        kernels.fold_ints(how, rows, len(rows), given.values, step, values)
        return Numbers(values)
    values, are_floats = (np.broadcast_to(array, len(totals)).copy() for array in starts.as_floats())
    kernels.fold_floats(how, rows, len(rows), *given.as_floats(), step, values, are_floats)
    return replaced(from_floats(values), are_floats == 0, lambda ints: Numbers(values[ints].astype(np.int64)))


class _Terms(NamedTuple):
    """Ints, or else floats with a flag for those that are floats in Python. One value may stand for all."""

    values: Array
    are_floats: Array | None
    #: The size of the largest int.
    largest: int

    def as_floats(self) -> tuple[Array, Array]:
        if self.are_floats is not None:
            return self.values, self.are_floats
        return self.values.astype(np.float64), np.zeros(len(self.values), np.uint8)


def _terms(vector: Vector) -> _Terms | None:
    vector = pack([vector.value]) if isinstance(vector, Constant) else vector
    parts = list(vector.parts())
    if not all(isinstance(part, Numbers) and part.kind is not bool for _, part in parts):
        return None
    largest = max(
        (part.magnitude for _, part in parts if isinstance(part, Numbers) and part.kind is int),
        default=0,
    )
    if isinstance(vector, Numbers):
        flags = np.ones(len(vector), np.uint8) if vector.kind is float else None
        return _Terms(np.ascontiguousarray(vector.values), flags, largest)
    values, are_floats = np.empty(len(vector), np.float64), np.empty(len(vector), np.uint8)
    for rows, part in parts:
        assert isinstance(part, Numbers)
        values[rows], are_floats[rows] = part.values, part.kind is float
    return _Terms(values, are_floats, largest)


def _has_minus_zero(totals: _Terms) -> bool:
    """A term is found by adding it to 0, which loses the sign of a zero. Only a total of -0.0 shows that."""
    return totals.are_floats is not None and bool((np.signbit(totals.values) & (totals.values == 0)).any())
