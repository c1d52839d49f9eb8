"""Folding whole columns by key, with no Python object for each record."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskmr.data import arrow_compute as pc
from daskmr.data import columns
from daskmr.data.columns import Array, Column, Strings
from daskmr.data.sort_keys import identities, may_collide
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import counted_groups
from daskmr.tasks.top import NAN_HAS_NO_ORDER

#: Every float is a whole multiple of 2 ** -EXACT_SCALE, even as a 53-bit integer times a power of two.
EXACT_SCALE = 1126
_LIMB_BITS = 27


class Grouping(NamedTuple):
    """Each row's group, and each group's first row."""

    codes: Array
    firsts: Array

    @classmethod
    def by_hashing(cls, keys: Strings) -> Grouping:
        """Groups are numbered in the order that they first appear."""
        if len(keys) >= columns.KERNEL_ROWS:
            from daskmr.kernels.groups import number_groups

            return cls(*number_groups(*columns.buffers_of(keys)))
        return cls._of_codes(columns.numbers_of(pc.call("dictionary_encode", keys).indices, np.int32))

    @classmethod
    def of_any_keys(cls, encoded: Strings, keys: Column) -> Grouping:
        """`by_hashing`, where unequal keys may have the same bytes."""
        if not may_collide(keys):
            return cls.by_hashing(encoded)
        numbers: dict[Hashable, int] = {}
        codes = [numbers.setdefault(key, len(numbers)) for key in identities(keys, any_key=True)]
        return cls._of_codes(np.array(codes, np.int64))

    @classmethod
    def _of_codes(cls, codes: Array) -> Grouping:
        return cls(codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)))

    @classmethod
    def of_sorted(cls, keys: Strings) -> Grouping:
        firsts = columns.run_starts(keys)
        return cls(np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(keys))), firsts)


#: From a column to one value for each group.
Reduction = Callable[[Column, Grouping], Array]


@dataclass(frozen=True)
class Accumulator:
    """One column of a fold's state."""

    gather: Reduction
    merge: Reduction
    #: The fields that lead from a record's value to what is gathered, or None if only rows are counted.
    path: tuple[Any, ...] | None = ()


def total(values: Column, grouping: Grouping) -> Array:
    values = _as_numpy(values)
    if values.dtype == np.int64 and max(int(values.max()), -int(values.min())) * len(values) >= 2**63:
        values = values.astype(object)  # Python's ints do not overflow
    totals = np.zeros(len(grouping.firsts), values.dtype)
    with np.errstate(invalid="ignore"):  # infinities of both signs make NaN, silently in Python
        np.add.at(totals, grouping.codes, values)
    return totals


class ExactSum:
    """A sum of floats that has not been rounded yet."""

    __slots__ = ("not_finite", "scaled")

    def __init__(self, scaled: int, not_finite: float = 0.0) -> None:
        #: The finite values, in units of `2 ** -EXACT_SCALE`, and the sum of any infinities and NaNs.
        self.scaled, self.not_finite = scaled, not_finite

    @classmethod
    def of(cls, value: float) -> ExactSum:
        if not math.isfinite(value):
            return cls(0, value)
        numerator, denominator = value.as_integer_ratio()
        return cls((numerator << EXACT_SCALE) // denominator)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, ExactSum):
            return ExactSum(self.scaled + other.scaled, self.not_finite + other.not_finite)
        if isinstance(other, int):
            return ExactSum(self.scaled + (other << EXACT_SCALE), self.not_finite)
        return addend(self.divided_by(1) + other)

    __radd__ = __add__

    def __reduce__(self) -> tuple[object, ...]:
        return ExactSum, (self.scaled, self.not_finite)

    def divided_by(self, count: int) -> float:
        """The quotient, rounded once."""
        try:
            return self.not_finite or self.scaled / (count << EXACT_SCALE)
        except OverflowError:
            return math.inf if self.scaled > 0 else -math.inf


def addend(value: Any) -> Any:
    """A value in a form whose sums neither round nor wrap round."""
    value = value.item() if isinstance(value, np.integer | np.floating | np.bool_) else value
    return ExactSum.of(value) if isinstance(value, float) else value


def rounded(total: Any) -> Any:
    return total.divided_by(1) if isinstance(total, ExactSum) else total


def exact_sums(values: Column, grouping: Grouping) -> Array:
    """Each group's sum of `addend`s."""
    values = _as_numpy(values)
    if values.dtype == np.float64:
        finite = np.isfinite(values)
        scaled = exact_total(np.where(finite, values, 0), grouping)
        others = total(np.where(finite, 0, values), grouping)
        return columns.objects(list(map(ExactSum, scaled.tolist(), others.tolist())))
    return total(columns.objects(list(map(addend, values))) if values.dtype == object else values, grouping)


def size(values: Column, grouping: Grouping) -> Array:
    return np.bincount(grouping.codes).astype(np.int64, copy=False)


def extreme(pick: np.ufunc, values: Column, grouping: Grouping) -> Array:
    values = _as_numpy(values)
    if (values != values).any():
        raise ValueError(NAN_HAS_NO_ORDER)
    extremes = values[grouping.firsts]
    pick.at(extremes, grouping.codes, values)
    return extremes


def exact_total(values: Column, grouping: Grouping) -> Array:
    """Sums of floats with no rounding, as Python ints in units of `2 ** -EXACT_SCALE`."""
    if columns.is_arrow(values) or values.dtype == object:
        values = np.fromiter(map(as_float, columns.to_list(values)), np.float64, len(values))
    if not np.isfinite(values).all():
        raise ValueError("NaN and infinity have no exact sum")
    fractions, exponents = np.frexp(values.astype(np.float64))
    mantissas = (fractions * 2.0**53).astype(np.int64)
    # Mantissas of one group and one exponent add up as integers, in two halves so that they cannot overflow.
    lowest = int(exponents.min())
    width = int(exponents.max()) - lowest + 1
    numbers = grouping.codes.astype(np.int64) * width + (exponents - lowest)
    is_dense = len(grouping.firsts) * width <= len(values)
    cells, cell_of = (
        (np.arange(len(grouping.firsts) * width), numbers)
        if is_dense
        else np.unique(numbers, return_inverse=True)
    )
    high, low = np.zeros((2, len(cells)), np.int64)
    np.add.at(high, cell_of, mantissas >> _LIMB_BITS)
    np.add.at(low, cell_of, mantissas & 2**_LIMB_BITS - 1)
    scaled = ((high.astype(object) << _LIMB_BITS) + low.astype(object)) << (
        cells % width + (lowest + EXACT_SCALE - 53)
    ).astype(object)
    return total(scaled, Grouping(cells // width, grouping.firsts))


def as_float(value: Any) -> float:
    if isinstance(value, str | bytes):  # which float() would parse
        raise TypeError(f"a sum needs numbers, not {type(value).__name__}")
    return float(value)


def merged(block: Block, grouping: Grouping, merges: Sequence[Reduction]) -> Block:
    """One row for each group. States are the columns "0", "1", ...; any other keeps its first row."""
    states = {str(number): merge(block.columns[str(number)], grouping) for number, merge in enumerate(merges)}
    others = {name: column for name, column in block.columns.items() if name not in states}
    firsts = Block(block.keys, others, block.weight).take(grouping.firsts)
    firsts.columns.update(states)
    return firsts


def merge_sorted(blocks: Iterable[Block], merges: Sequence[Reduction]) -> Iterator[Block]:
    """The reduce side of a fold: one row for each key, with its input counted."""
    return merge_adjacent((block for block, _ in counted_groups(blocks)), merges)


def merge_adjacent(blocks: Iterable[Block], merges: Sequence[Reduction]) -> Iterator[Block]:
    """One row for each key of some sorted blocks."""
    unfinished: list[Block] = []
    for block in blocks:
        rows = Block.concat([*unfinished, block])
        rows = merged(rows, Grouping.of_sorted(rows.keys), merges)
        unfinished = [rows.slice(len(rows) - 1, len(rows))]  # its key may go on in the next block
        if len(rows) > 1:
            yield rows.slice(0, len(rows) - 1)
    yield from unfinished


def _as_numpy(values: Column) -> Array:
    return values if isinstance(values, np.ndarray) else columns.objects(columns.to_list(values))
