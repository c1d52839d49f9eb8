"""Folding whole columns by key, with no Python object for each record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from daskmr import counters
from daskmr.data import columns
from daskmr.data.columns import Array, Column, Strings
from daskmr.shuffle.blocks import Block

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
        codes = columns.numbers_of(pc.dictionary_encode(keys).indices, np.int32)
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
    np.add.at(totals, grouping.codes, values)
    return totals


def size(values: Column, grouping: Grouping) -> Array:
    return np.bincount(grouping.codes).astype(np.int64, copy=False)


def extreme(pick: np.ufunc, values: Column, grouping: Grouping) -> Array:
    values = _as_numpy(values)
    if (values != values).any():
        raise ValueError("NaN is neither smaller nor larger than any value")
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
    cells, cell_of = np.unique(
        grouping.codes.astype(np.int64) << 12 | exponents + (EXACT_SCALE - 53), return_inverse=True
    )
    high, low = np.zeros((2, len(cells)), np.int64)
    np.add.at(high, cell_of, mantissas >> _LIMB_BITS)
    np.add.at(low, cell_of, mantissas & 2**_LIMB_BITS - 1)
    scaled = ((high.astype(object) << _LIMB_BITS) + low.astype(object)) << (cells & 4095).astype(object)
    return total(scaled, Grouping(cells >> 12, grouping.firsts))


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
    """The reduce side of a fold: one row for each key."""
    unfinished: list[Block] = []
    for block in blocks:
        counters.count(counters.REDUCE_INPUT, len(block))
        rows = Block.concat([*unfinished, block])
        rows = merged(rows, Grouping.of_sorted(rows.keys), merges)
        unfinished = [rows.slice(len(rows) - 1, len(rows))]  # its key may go on in the next block
        if len(rows) > 1:
            counters.count(counters.REDUCE_GROUPS, len(rows) - 1)
            yield rows.slice(0, len(rows) - 1)
    counters.count(counters.REDUCE_GROUPS, len(unfinished))
    yield from unfinished


def _as_numpy(values: Column) -> Array:
    return values if isinstance(values, np.ndarray) else columns.objects(columns.to_list(values))
