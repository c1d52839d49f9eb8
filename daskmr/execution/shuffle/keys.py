"""The sort keys of a block's rows. Each is bytes, but numbers and times become bytes only when they must."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

from daskmr.columns import keys, ranks, strings
from daskmr.columns.buffers import Array
from daskmr.columns.sort_keys import encode_vector, inverted
from daskmr.columns.strings import Strings
from daskmr.columns.texts import Bytes
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import concat


@dataclass(frozen=True)
class SortKeys:
    """A vector of bytes."""

    vector: Vector

    def like(self, vector: Vector) -> Self:
        """Some of these keys."""
        return replace(self, vector=vector)

    @property
    def encoded(self) -> Strings:
        return cast(Bytes, self.vector).array

    def at(self, row: int) -> bytes:
        return self.encoded[row].as_py()

    def rows_before(self, key: bytes, *, inclusive: bool = False) -> int:
        """How many of these, which are sorted, come before a key."""
        return (bisect_right if inclusive else bisect_left)(range(len(self.vector)), key, key=self._getter())

    def order(self) -> Array:
        return strings.order_of(self.encoded)

    def run_starts(self) -> Array:
        return strings.run_starts(self.encoded)

    def _getter(self) -> Callable[[int], bytes]:
        offsets, data = (array.data for array in strings.buffers_of(self.encoded))
        return lambda row: data[offsets[row] : offsets[row + 1]].tobytes()


@dataclass(frozen=True)
class RankedKeys(SortKeys):
    """The keys themselves, if they have ranks. Those sort faster than bytes, in a third of the room."""

    descending: bool = False

    @property
    def encoded(self) -> Strings:
        return encoded_keys(self.vector, descending=self.descending)

    def at(self, row: int) -> bytes:
        row %= len(self.vector)
        encoded = keys.encode(self.vector.slice(row, row + 1).tolist()[0])
        return encoded.translate(keys.INVERT) if self.descending else encoded

    def order(self) -> Array:
        return ranks.order_of([~one if self.descending else one for one in ranks.ranks_of(self.vector)])

    def run_starts(self) -> Array:
        return ranks.run_starts(ranks.ranks_of(self.vector))

    def _getter(self) -> Callable[[int], bytes]:
        return self.at


def sort_keys_of(vector: Vector, *, any_key: bool = False, descending: bool = False) -> SortKeys:
    if ranks.has_ranks(vector):
        return RankedKeys(vector.compact(), descending)
    return SortKeys(Bytes(encoded_keys(vector, any_key=any_key, descending=descending)))


def encoded_keys(vector: Vector, *, any_key: bool = False, descending: bool = False) -> Strings:
    encoded = encode_vector(vector, any_key=any_key)
    return inverted(encoded) if descending else encoded


def concat_keys(some: Sequence[SortKeys]) -> SortKeys:
    """Keys end to end. Ranks compare only within one layout, so ints beside floats become bytes."""
    if all(isinstance(one, RankedKeys) for one in some) and ranks.has_ranks(
        whole := concat([one.vector for one in some])
    ):
        return some[0].like(whole)
    return SortKeys(Bytes(strings.concat([one.encoded for one in some])))
