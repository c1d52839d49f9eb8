"""Joining two keyed Bags: through the shuffle, or against a small side that every worker holds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from daskmr import context
from daskmr.counters import increment
from daskmr.data import columns
from daskmr.data.batches import AnyBatch
from daskmr.data.keys import BYTES, NONE, NUMBER, TEXT, UNORDERED
from daskmr.data.pickling import chunked, deep_size
from daskmr.data.sort_keys import identities, keys_of_step
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.groups import Groups, Routing, values_of
from daskmr.shuffle.phases import Spreading
from daskmr.storage.partitions import Records, Stored
from daskmr.tasks.keying import Keying
from daskmr.tasks.mapping import as_column, passed_through
from daskmr.tasks.reducing import reduce_output

How = Literal["inner", "left", "right", "full"]

GROUP = "Join"
MATCHED, LEFT_ONLY, RIGHT_ONLY = "Matched keys", "Unmatched left keys", "Unmatched right keys"
LEFT_ONLY_RECORDS = "Unmatched left records"

_IS_LEFT = "is_left"
_PLAIN_KEYS = (NONE, NUMBER, TEXT, BYTES)


@dataclass(frozen=True)
class Join(Spreading):
    """The step's first input is the right side, whose values are then at hand as the left ones stream by."""

    routing: Routing
    how: How
    left: Keying
    right: Keying

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        for keys, values, _ in (self.left if side else self.right).chunks(passed_through(partition)):
            block = self.routing.of_columns(as_column(keys), as_column(values))
            block.columns[_IS_LEFT] = np.full(len(block), bool(side))
            yield block

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        return reduce_output(chunked(_joined(self.how, self.routing.distinguished(blocks))))

    def can_spread(self, key: bytes) -> bool:
        """Not if several keys may have these bytes, since each reducer would count some of them."""
        return not self.routing.any_key or key.startswith(_PLAIN_KEYS) or UNORDERED not in key

    def uncount(self, rows: Sequence[int]) -> None:
        rights, lefts = rows
        increment(GROUP, MATCHED if rights and lefts else LEFT_ONLY if lefts else RIGHT_ONLY, -1)

    def table(self, partitions: list[Records]) -> Lookup:
        """The whole right side, for a broadcast join."""
        table = Lookup()
        for partition in partitions:
            for found, _, values in self._pairs(self.right, partition):
                for identity, value in zip(found, values, strict=True):
                    table.setdefault(identity, []).append(value)
        return table

    def look_up(self, partition: Records, number: int, table: Lookup) -> Iterator[AnyBatch]:
        no_match = (None,) if self.how == "left" else ()
        increment(GROUP, LEFT_ONLY_RECORDS, 0)
        for wanted, keys, values in self._pairs(self.left, partition):
            matches = list(map(table.get, wanted))
            increment(GROUP, LEFT_ONLY_RECORDS, matches.count(None))
            rows = zip(keys, values, matches, strict=True)
            yield from chunked(
                (key, (left, right)) for key, left, rights in rows for right in rights or no_match
            )

    def _pairs(
        self, keying: Keying, partition: Records
    ) -> Iterator[tuple[list[Hashable], list[Any], list[Any]]]:
        """Keys and values, after what stands for each key, so that they match as in the shuffle."""
        with keys_of_step(self.routing.step):
            for batch in passed_through(partition):
                keys, values = keying.pairs(batch)
                yield identities(columns.pack(keys), any_key=self.routing.any_key), keys, values


class Lookup(dict[Hashable, list[Any]]):
    """The values of the small side, by key."""

    def __sizeof__(self) -> int:
        return deep_size(dict(self))


def _joined(how: How, blocks: Iterator[Block]) -> Iterator[Any]:
    loaded = 0

    def tagged_values(block: Block) -> list[Any]:
        nonlocal loaded
        loaded += block.weight
        return list(zip(block.columns[_IS_LEFT].tolist(), values_of(block), strict=True))

    # As Python objects, values may take several times what their blocks did.
    room = context.current().buffer_bytes // 4
    no_match = (None,) if how in ("left", "full") else ()
    side_of, value_of = itemgetter(0), itemgetter(1)
    for name in (MATCHED, LEFT_ONLY, RIGHT_ONLY):
        increment(GROUP, name, 0)
    for key, tagged in Groups(blocks, tagged_values):
        rights: Iterable[Any] = no_match
        outcome = None
        for is_left, side in groupby(tagged, side_of):
            if is_left:
                outcome = MATCHED if outcome else LEFT_ONLY
                for _, left in side:
                    for right in rights:
                        yield key, (left, right)
            else:
                outcome, values, full = RIGHT_ONLY, map(value_of, side), loaded + room
                rights = held = []
                for right in values:
                    held.append(right)
                    if loaded > full:
                        rights = Stored(chunked(chain(held, values)))
                        held.clear()
        assert outcome is not None
        increment(GROUP, outcome)
        if outcome is RIGHT_ONLY and how in ("right", "full"):
            yield from ((key, (None, right)) for right in rights)
