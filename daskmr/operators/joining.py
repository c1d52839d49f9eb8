"""`join` of two keyed Bags: through the shuffle, or against a small side that every worker holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from dask.bag import Bag
from dask.task_spec import TaskRef

from daskmr.counters import increment
from daskmr.data import columns
from daskmr.data.batches import AnyBatch
from daskmr.data.pickling import chunked, deep_size
from daskmr.data.sort_keys import encode_column, keys_of_step
from daskmr.errors import JobError
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.graph import shuffle
from daskmr.shuffle.groups import Groups, Routing, values_of
from daskmr.stages import Stage, bag_of, require_bag, transform
from daskmr.storage.partitions import Stored
from daskmr.tasks.mapping import read_pairs
from daskmr.tasks.reducing import reduce_output

How = Literal["inner", "left", "right", "full"]

GROUP = "Join"
MATCHED, LEFT_ONLY, RIGHT_ONLY = "Matched keys", "Unmatched left keys", "Unmatched right keys"
LEFT_ONLY_RECORDS = "Unmatched left records"

_IS_LEFT = "is_left"
# A key with more right values than this keeps them where they can spill.
_FEW = 64


def join(
    left: Bag, right: Bag, how: How = "inner", *, broadcast: bool = False, reducers: int | None = None
) -> Bag:
    """Join two Bags of pairs into `(key, (left_value, right_value))`, for every two values that share a key.

    "left", "right" and "full" also keep the unmatched pairs of that side, with None for the other value.
    The output is in key order, then left order, then right order. Neither side need fit in memory.
    The counter group "Join" has the numbers of matched keys, and of each side's unmatched keys.

    With `broadcast=True` the right side must be small. It is sent once to each worker, and the left side is
    not shuffled, so it keeps its order. That allows "inner" and "left", and counts unmatched left records.

    >>> import dask.bag as db
    >>> names, sales = db.from_sequence([(1, "Ada"), (2, "Bo")]), db.from_sequence([(1, 9.5), (3, 2.0)])
    >>> join(names, sales, "left").compute(scheduler="sync")
    [(1, ('Ada', 9.5)), (2, ('Bo', None))]
    """
    if how not in ("inner", "left", "right", "full"):
        raise JobError(f"join: how must be inner, left, right or full, not {how!r}")
    if not broadcast:
        routing = Routing("join", reducers)
        # The right side goes first, so that its values are at hand when the left ones stream by.
        sides = [(right, partial(_tagged, routing, False)), (left, partial(_tagged, routing, True))]
        return shuffle("join", sides, partial(_reduce, how), reducers)
    if how in ("right", "full") or reducers is not None:
        raise JobError('join: a broadcast join has no reducers, so it can only be "inner" or "left"')
    keys = require_bag(right).__dask_keys__()
    table = bag_of(Stage("join", "plan", _Table), [list(map(TaskRef, keys))], [right])
    return transform(left, "join", partial(_look_up, how == "left"), table)


def _tagged(routing: Routing, is_left: bool, partition: Iterable[Any], number: int) -> Iterator[Block]:
    for keys, values in read_pairs("join", partition):
        block = routing.block(keys, values)
        block.columns[_IS_LEFT] = np.full(len(block), is_left)
        yield block


def _tagged_values(block: Block) -> list[Any]:
    return list(zip(block.columns[_IS_LEFT].tolist(), values_of(block), strict=True))


def _reduce(how: How, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
    return reduce_output(chunked(_joined(how, Groups(blocks, _tagged_values))))


def _joined(how: How, groups: Groups) -> Iterator[Any]:
    no_match = (None,) if how in ("left", "full") else ()
    side_of, value_of = itemgetter(0), itemgetter(1)
    for name in (MATCHED, LEFT_ONLY, RIGHT_ONLY):
        increment(GROUP, name, 0)
    for key, tagged in groups:
        rights: Iterable[Any] = no_match
        outcome = None
        for is_left, side in groupby(tagged, side_of):
            if is_left:
                outcome = MATCHED if outcome else LEFT_ONLY
                for _, left in side:
                    for right in rights:
                        yield key, (left, right)
            else:
                outcome, values = RIGHT_ONLY, map(value_of, side)
                rights = list(islice(values, _FEW))
                if len(rights) == _FEW:
                    rights = Stored(chunked(chain(rights, values)))
        assert outcome is not None
        increment(GROUP, outcome)
        if outcome is RIGHT_ONLY and how in ("right", "full"):
            yield from ((key, (None, right)) for right in rights)


class _Table:
    """The values of the small side, by key."""

    def __init__(self, *partitions: Iterable[Any]) -> None:
        self.values: dict[Any, list[Any]] = {}
        for partition in partitions:
            for keys, values in _checked_pairs(partition):
                for key, value in zip(keys, values, strict=True):
                    self.values.setdefault(key, []).append(value)

    def __sizeof__(self) -> int:
        return deep_size(self.values)


def _checked_pairs(partition: Iterable[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
    """Pairs, with the keys that a shuffled join would refuse refused here too."""
    with keys_of_step("join"):
        for keys, values in read_pairs("join", partition):
            encode_column(columns.pack(keys))
            yield keys, values


def _look_up(
    keep_unmatched: bool, partition: Iterable[Any], number: int, table: _Table
) -> Iterator[AnyBatch]:
    no_match = (None,) if keep_unmatched else ()
    increment(GROUP, LEFT_ONLY_RECORDS, 0)
    for keys, values in _checked_pairs(partition):
        matches = list(map(table.values.get, keys))
        increment(GROUP, LEFT_ONLY_RECORDS, matches.count(None))
        rows = zip(keys, values, matches, strict=True)
        yield from chunked((key, (left, right)) for key, left, rights in rows for right in rights or no_match)
