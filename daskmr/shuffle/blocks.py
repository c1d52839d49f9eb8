"""Blocks: rows on their way through the shuffle.

The shuffle knows a row by its sort key alone, which is bytes. What else a row holds, and how a key became
bytes, is the business of the operator at either end.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa

from daskmr.data import arrow_compute as pc
from daskmr.data import columns
from daskmr.data.columns import Array, Column, Strings

#: A column of bytes that sort keys begin with. Rows that share them go to one reducer, as one group.
GROUP = "group"
#: A column of reducer numbers, for a shuffle that does not partition by range.
PARTITION = "partition"

# What sorting takes for each row: its number and its prefix, twice over.
_SORT_BYTES_PER_ROW = 24
_STRING_TYPES = (pa.large_binary(), pa.large_string())


@dataclass
class Block:
    """Sort keys, with named columns of the same length."""

    keys: Strings
    columns: dict[str, Column]
    #: Bytes of memory. Python objects are measured once, and after that shared out by row.
    weight: int

    @classmethod
    def of(cls, keys: Strings, **named: Column) -> Block:
        payload = sum(columns.size_of(column, thorough=True) for column in named.values())
        return cls(keys, named, keys.nbytes + payload + _SORT_BYTES_PER_ROW * len(keys))

    @classmethod
    def concat(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        return cls(
            columns.concat([block.keys for block in blocks]),
            {name: columns.concat([block.columns[name] for block in blocks]) for name in blocks[0].columns},
            sum(block.weight for block in blocks),
        )

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def groups(self) -> Strings:
        return self.columns.get(GROUP, self.keys)

    def slice(self, start: int, end: int) -> Block:
        """A view of some rows. It keeps the whole block alive, and pickles as the whole."""
        if end - start == len(self):
            return self
        named = {name: column[start:end] for name, column in self.columns.items()}
        return self._part(self.keys[start:end], named)

    def take(self, rows: Array) -> Block:
        """A copy of some rows."""
        named = {name: columns.take(column, rows) for name, column in self.columns.items()}
        return self._part(columns.take(self.keys, rows), named)

    def pieces(self, order: Array, size: int) -> Iterator[Block]:
        """Copies of the rows in this order, in blocks of about `size` bytes. No block is empty."""
        count = min(-(-self.weight // size), len(order))
        ends = np.arange(1, count + 1) * len(order) // max(count, 1)
        if count > 1 and (lengths := self._uneven_lengths(size)) is not None:
            others = max(self.weight - int(lengths.sum()), 0) // len(self)
            filled = np.cumsum(lengths[order] + others)
            ends = np.searchsorted(filled, np.arange(1, count + 1) * filled[-1] // count) + 1
        for start, end in pairwise([0, *ends.tolist()]):
            if start < end:
                yield self.take(order[start:end])

    def rows_in(self, size: int) -> int:
        """How many rows, at least one, take about `size` bytes."""
        return max(size * len(self) // max(self.weight, 1), 1)

    def key(self, row: int) -> bytes:
        return self.keys[row].as_py()

    def rows_before(self, key: bytes, *, inclusive: bool = False) -> int:
        """How many rows of a sorted block come before a key."""
        offsets, data = (array.data for array in columns.buffers_of(self.keys))
        search = bisect_right if inclusive else bisect_left
        return search(range(len(self)), key, key=lambda row: data[offsets[row] : offsets[row + 1]].tobytes())

    def order(self) -> Array:
        """The rows in key order. Rows with equal keys keep the order that they have."""
        size = len(self)
        if size < columns.KERNEL_ROWS:
            return columns.numbers_of(pc.call("sort_indices", self.keys), np.int64)
        from daskmr.kernels.strings import argsort

        order = np.arange(size, dtype=np.uint32)
        spare = np.empty(size, np.uint64), np.empty(size, np.uint32), np.empty(size, np.uint64)
        argsort(*columns.buffers_of(self.keys), order, *spare)
        return order

    def _part(self, keys: Strings, named: dict[str, Column]) -> Block:
        """Some of its rows. They weigh their share, or more if they have more than their share of text."""
        text = sum(array.nbytes for array in _strings_in([keys, *named.values()]))
        return Block(keys, named, max(self.weight * len(keys) // max(len(self), 1), text))

    def _uneven_lengths(self, size: int) -> Array | None:
        """The bytes of text in each row, if as many long rows as a piece has could be far over `size`."""
        arrays = _strings_in([self.keys, *self.columns.values()])
        offsets = [columns.buffers_of(array)[0] for array in arrays]
        longest = sum(int(np.diff(one).max()) for one in offsets)
        if longest * self.rows_in(size) <= 4 * size:
            return None
        return reduce(np.add, map(np.diff, offsets))


def _strings_in(some: Iterable[Column]) -> Iterator[Strings]:
    for column in some:
        if isinstance(column, columns.Tuples):
            yield from _strings_in(column.fields)
        elif columns.is_arrow(column) and column.type in _STRING_TYPES:
            yield column
