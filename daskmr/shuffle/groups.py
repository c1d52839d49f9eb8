"""Python keys and values into blocks, and sorted blocks back into groups."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import length_hint
from typing import Any, NoReturn, Self

import numpy as np

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.columns import Column, CustomColumn, Strings
from daskmr.data.keys import BadKeyError
from daskmr.data.sort_keys import encode_column, identities, inverted, may_collide
from daskmr.errors import JobError, call_each, preview
from daskmr.shuffle.blocks import GROUP, PARTITION, Block
from daskmr.shuffle.partitioners import hash_partitions

KEY, VALUE = "key", "value"


@dataclass(frozen=True)
class Routing:
    """Where a step's pairs go, and in what order they arrive."""

    step: str
    reducers: int | None = None
    partitioner: Callable[[Any, int], int] | None = None
    descending: bool = False
    sort_values: Callable[[Any], Any] | None = None
    #: Whether a key may be anything hashable.
    any_key: bool = False
    #: Stands in for `partitioner` where that is None, and takes a whole column of keys.
    column_partitioner: Callable[[Column, int], columns.Array] = hash_partitions

    def block(self, keys: list[Any], values: list[Any]) -> Block:
        """The rows of some pairs."""
        return self.of_columns(columns.pack(keys), columns.pack(values))

    def of_columns(self, key_column: Column, values: Column) -> Block:
        encoded = encode_column(key_column, any_key=self.any_key)
        if self.descending:
            encoded = inverted(encoded)
        named = {VALUE: values}
        if self.sort_values is not None:
            order = call_each(f"{self.step}: sort_values", self.sort_values, columns.to_list(values))
            named[GROUP], encoded = encoded, columns.join(encoded, encode_column(columns.pack(order)))
        return self.addressed(encoded, key_column, named)

    def distinguished(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """A reducer's blocks, ready to be grouped by their bytes."""
        return told_apart(blocks) if self.any_key else blocks

    def addressed(self, encoded: Strings, keys: Column, named: dict[str, Column]) -> Block:
        """Rows with their keys, and with their reducers if those are not chosen by range."""
        return self.routed(encoded, keys, {KEY: keys, **named})

    def routed(self, encoded: Strings, keys: Column, named: dict[str, Column]) -> Block:
        """Like `addressed`, but the keys are not stored."""
        if self.reducers:
            named = {**named, PARTITION: self._partitions(keys, self.reducers)}
        return Block.of(encoded, **named)

    def _partitions(self, keys: Column, reducers: int) -> columns.Array:
        partitioner = self.partitioner
        if partitioner is None:
            return self.column_partitioner(keys, reducers)

        def checked(key: Any) -> int:
            number = partitioner(key, reducers)
            if not (isinstance(number, int | np.integer) and 0 <= number < reducers):
                raise BadKeyError(
                    f"the partitioner gave {preview(number)} for key {preview(key)}, "
                    f"not a whole number from 0 to {reducers - 1}"
                )
            return number

        return np.array(call_each(f"{self.step}: partitioner", checked, columns.to_list(keys)), np.int32)


def told_apart(blocks: Iterable[Block]) -> Iterator[Block]:
    """Sorted blocks in which rows have the same bytes only if their keys are equal.

    Of the keys that share their bytes, the first keeps them. The rows of any others are held back until the
    end, and come with bytes of their own.
    """
    latest: tuple[bytes, Hashable] = b"", None
    numbers: dict[Hashable, int] = {}
    held: list[Block] = []
    for block in blocks:
        if not may_collide(block.columns[KEY]):
            yield block
            continue
        suffixes = np.zeros(len(block), np.int64)
        rows = zip(block.keys.to_pylist(), identities(block.columns[KEY], any_key=True), strict=True)
        for row, (code, identity) in enumerate(rows):
            if code != latest[0]:
                latest = code, identity
            elif identity != latest[1]:
                suffixes[row] = numbers.setdefault(identity, len(numbers) + 1)
        if suffixes.any():
            held.append(block.take(np.flatnonzero(suffixes)))
            held[-1].keys = columns.join(held[-1].keys, encode_column(suffixes[suffixes > 0]))
            block = block.take(np.flatnonzero(suffixes == 0))
        if len(block):
            yield block
    if held:
        others = Block.concat(held)
        yield others.take(others.order())


class Values:
    """The values of one key, streamed. They can be looped over once."""

    __slots__ = ("_started", "_values")

    def __init__(self, values: Iterable[Any]) -> None:
        self._values = iter(values)
        self._started = False

    def __iter__(self) -> Iterator[Any]:
        if self._started:
            raise RuntimeError(
                "a key's values are streamed, so there is no second pass over them. "
                "If they fit in memory, begin with values = list(values)."
            )
        self._started = True
        return self._values

    def __next__(self) -> Any:
        return next(self._values)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a key's values are streamed. To keep them, yield list(values).")


def counted_groups(blocks: Iterable[Block]) -> Iterator[tuple[Block, columns.Array]]:
    """Each sorted block, with the rows at which groups begin. Its first rows may end an earlier group."""
    last = None
    for block in blocks:
        groups = block.groups
        starts = columns.run_starts(groups)[int(groups[0].as_py() == last) :]
        last = groups[-1].as_py()
        counters.count(counters.REDUCE_GROUPS, len(starts))
        values = block.columns.get(VALUE)
        counters.count(
            counters.REDUCE_INPUT, values.total if isinstance(values, ValueBundles) else len(block)
        )
        yield block, starts


class ValueBundles(CustomColumn):
    """Runs of one key's values, each as one row of the shuffle: `values[offsets[i]:offsets[i + 1]]`."""

    holds_columns = True

    def __init__(self, values: Column, offsets: columns.Array) -> None:
        self.values, self.offsets = values, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def total(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])

    def __getitem__(self, rows: slice) -> Self:
        start, stop, _ = rows.indices(len(self))
        offsets = self.offsets[start : stop + 1]
        return type(self)(self.values[int(offsets[0]) : int(offsets[-1])], offsets - offsets[0])

    def take(self, rows: columns.Array) -> Self:
        starts = self.offsets[rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        taken = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return type(self)(columns.take(self.values, taken), offsets)

    @property
    def nbytes(self) -> int:
        return columns.size_of(self.values, thorough=True) + self.offsets.nbytes

    @classmethod
    def concat(cls, given: Sequence[Column]) -> Self:
        """Some may be plain columns, from tasks that bundled nothing."""
        each = [one if isinstance(one, cls) else cls(one, np.arange(len(one) + 1)) for one in given]
        lengths = np.concatenate([[0], *(np.diff(one.offsets) for one in each)])
        return cls(columns.concat([one.values for one in each]), np.cumsum(lengths))


def _unbundled(block: Block) -> Column:
    values = block.columns[VALUE]
    return values.values if isinstance(values, ValueBundles) else values


def values_of(block: Block) -> list[Any]:
    return columns.to_list(_unbundled(block))


def _values_before(block: Block, rows: Any) -> Any:
    values = block.columns[VALUE]
    return values.offsets[rows] if isinstance(values, ValueBundles) else rows


@dataclass(frozen=True)
class WholeGroups:
    """The rows of some keys that end in the block in which they begin. Group n begins at `rows[n]`."""

    block: Block
    rows: columns.Array

    @property
    def keys(self) -> Column:
        return columns.take(self.block.columns[KEY], self.rows[:-1])

    @property
    def values(self) -> Column:
        return _unbundled(self.block)

    @property
    def bounds(self) -> columns.Array:
        """Where each group begins in `values`, and where the last one ends."""
        return _values_before(self.block, self.rows)


class Groups:
    """Each key of some sorted blocks with its values. A key of any size takes one block of memory."""

    def __init__(self, blocks: Iterator[Block], values_of: Callable[[Block], list[Any]] = values_of) -> None:
        self._blocks, self._values_of = counted_groups(blocks), values_of
        #: The key that was handed out last.
        self.key: Any = None
        #: For progress bars: the values loaded so far, and those in hand with the count at which they end.
        self._loaded = self._end = 0
        self._unread: Iterator[Any] = iter(())
        self._advance()

    def __iter__(self) -> Iterator[tuple[Any, Values]]:
        for run in self.runs():
            yield from self.each_of(run) if isinstance(run, WholeGroups) else run

    def runs(self) -> Iterator[WholeGroups | Iterator[tuple[Any, Values]]]:
        """Each block's whole groups, and then its last key, which may go on in the blocks that follow."""
        with context.current().metering(lambda: (self._end - length_hint(self._unread) - 1, self._loaded)):
            while self._next:
                block, starts = self._next
                if len(starts) > 1:
                    self._end = self._count_at(block, int(starts[0]))
                    yield WholeGroups(block.slice(int(starts[0]), int(starts[-1])), starts - starts[0])
                yield self._streamed(block.slice(int(starts[-1]), len(block)))

    def each_of(self, whole: WholeGroups) -> Iterator[tuple[Any, Values]]:
        values = self._values_of(whole.block)
        bounds, before = whole.bounds.tolist(), self._end
        for self.key, start, end in zip(columns.to_list(whole.keys), bounds, bounds[1:], strict=False):
            self._unread, self._end = iter(values[start:end]), before + end
            yield self.key, Values(self._unread)

    def _streamed(self, first: Block) -> Iterator[tuple[Any, Values]]:
        (self.key,) = columns.to_list(first.columns[KEY][:1])
        pieces = self._pieces(first)
        skipped: list[bool] = []
        yield self.key, Values(chain.from_iterable(_while_current(pieces, skipped)))
        skipped += (True for _ in pieces)

    def _pieces(self, first: Block) -> Iterator[Iterator[Any]]:
        yield self._piece(first, self._loaded)
        while loaded := self._advance():
            block, starts = loaded
            end = int(starts[0]) if len(starts) else len(block)
            yield self._piece(block.slice(0, end), self._count_at(block, end))
            if len(starts):
                return

    def _piece(self, block: Block, end: int) -> Iterator[Any]:
        self._unread, self._end = iter(self._values_of(block)), end
        return self._unread

    def _count_at(self, latest: Block, row: int) -> int:
        return int(self._loaded - _values_before(latest, len(latest)) + _values_before(latest, row))

    def _advance(self) -> tuple[Block, columns.Array] | None:
        self._next = next(self._blocks, None)
        self._loaded += int(_values_before(self._next[0], len(self._next[0]))) if self._next else 0
        return self._next


def _while_current(pieces: Iterator[Iterable[Any]], skipped: list[bool]) -> Iterator[Iterable[Any]]:
    for piece in pieces:  # noqa: UP028 ("yield from" would close `pieces` if the reducer stops early)
        yield piece
    if skipped:
        raise JobError("a key's values were read after its reducer had ended. Read them inside the reducer.")
