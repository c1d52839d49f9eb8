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
from typing import cast

import numpy as np

from daskmr.columns import strings
from daskmr.columns.buffers import Array
from daskmr.columns.strings import Strings, order_of
from daskmr.columns.texts import Bytes, PackedTexts
from daskmr.columns.vector import Flat, Vector
from daskmr.columns.vectors import Lists, Struct, concat

KEY, VALUE = "key", "value"
#: A column of bytes that sort keys begin with. Rows that share them go to one reducer, as one group.
GROUP = "group"
#: A column of reducer numbers, for a shuffle that does not partition by range.
PARTITION = "partition"

# What sorting takes for each row: its number and its prefix, twice over.
_SORT_BYTES_PER_ROW = 24


@dataclass
class Block:
    """Sort keys, with named columns of the same length."""

    keys: Strings
    columns: dict[str, Vector]
    #: Bytes of memory. Python objects are measured once, and after that shared out by row.
    weight: int

    @classmethod
    def of(cls, keys: Strings, **named: Vector) -> Block:
        compact = {name: vector.compact() for name, vector in named.items()}
        payload = sum(vector.nbytes for vector in compact.values())
        return cls(keys, compact, keys.nbytes + payload + _SORT_BYTES_PER_ROW * len(keys))

    @classmethod
    def concat(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        return cls(
            strings.concat([block.keys for block in blocks]),
            {name: concat([block.columns[name] for block in blocks]) for name in blocks[0].columns},
            sum(block.weight for block in blocks),
        )

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def groups(self) -> Strings:
        return self.strings(GROUP) if GROUP in self.columns else self.keys

    def strings(self, name: str) -> Strings:
        """A column of bytes."""
        return cast(Bytes, self.columns[name]).array

    def numbers(self, name: str) -> Array:
        return cast(Flat, self.columns[name]).values

    def slice(self, start: int, end: int) -> Block:
        """A view of some rows. It keeps the whole block alive, and pickles as the whole."""
        if end - start == len(self):
            return self
        named = {name: column.slice(start, end) for name, column in self.columns.items()}
        return self._part(self.keys[start:end], named)

    def take(self, rows: Array) -> Block:
        """A copy of some rows."""
        named = {name: column.gather(rows) for name, column in self.columns.items()}
        return self._part(strings.take(self.keys, rows), named)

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
        offsets, data = (array.data for array in strings.buffers_of(self.keys))
        search = bisect_right if inclusive else bisect_left
        return search(range(len(self)), key, key=lambda row: data[offsets[row] : offsets[row + 1]].tobytes())

    def order(self) -> Array:
        return order_of(self.keys)

    def _part(self, keys: Strings, named: dict[str, Vector]) -> Block:
        """Some of its rows. They weigh their share, or more if they have more than their share of text."""
        text = keys.nbytes + sum(
            vector.nbytes for vector in _uneven(named.values()) if not isinstance(vector, Lists)
        )
        return Block(keys, named, max(self.weight * len(keys) // max(len(self), 1), text))

    def _uneven_lengths(self, size: int) -> Array | None:
        """The bytes of text and lists in each row, if a piece of long rows could be far over `size`."""
        lengths = list(map(_lengths, _uneven([Bytes(self.keys), *self.columns.values()])))
        if sum(int(one.max()) for one in lengths) * self.rows_in(size) <= 4 * size:
            return None
        return reduce(np.add, lengths)


def _uneven(vectors: Iterable[Vector]) -> Iterator[Bytes | PackedTexts | Lists]:
    """The vectors, at any depth of structs, whose rows differ in size."""
    for vector in vectors:
        if isinstance(vector, Struct):
            yield from _uneven(vector.items)
        elif isinstance(vector, Bytes | PackedTexts | Lists):
            yield vector


def _lengths(vector: Bytes | PackedTexts | Lists) -> Array:
    if isinstance(vector, Lists):
        return 8 * vector.sizes
    return np.diff(strings.buffers_of(vector.array)[0])
