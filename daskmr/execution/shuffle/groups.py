"""Sorted blocks back into groups: each key with its values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter, length_hint
from typing import Any, NoReturn, cast

from daskmr.base import context, counters
from daskmr.base.errors import JobError
from daskmr.columns.buffers import Array, bounds_of
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Lists
from daskmr.execution.shuffle.blocks import KEY, VALUE, Block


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


def group_starts(blocks: Iterable[Block]) -> Iterator[tuple[Block, Array]]:
    """Each sorted block, with the rows at which groups begin. Its first rows may end an earlier group."""
    last = None
    for block in blocks:
        groups = block.groups
        yield block, groups.run_starts()[int(groups.at(0) == last) :]
        last = groups.at(-1)


def counted_groups(blocks: Iterable[Block]) -> Iterator[tuple[Block, Array]]:
    """`group_starts`, counted as a reducer's input."""
    for block, starts in group_starts(blocks):
        counters.count(counters.REDUCE_GROUPS, len(starts))
        counters.count(counters.REDUCE_INPUT, len(block))
        yield block, starts


def key_runs(blocks: Iterable[tuple[Block, Array]]) -> Iterator[tuple[Block, Array] | Iterator[Block]]:
    """From `group_starts`: blocks of whole keys with their starts, and pieces of keys that span blocks."""
    for _, alike in groupby(_cut_at_keys(blocks), itemgetter(0)):
        _, block, starts = next(alike)
        yield (block, starts) if len(starts) else chain([block], map(itemgetter(1), alike))  # noqa: B031


def _cut_at_keys(blocks: Iterable[tuple[Block, Array]]) -> Iterator[tuple[object, Block, Array]]:
    """The pieces of one key have the same mark, and no starts."""
    mark: object = None
    for (block, starts), following in pairwise(chain(blocks, [None])):  # type: ignore[misc]
        first = int(starts[0]) if len(starts) else len(block)
        goes_on = following is not None and not (len(following[1]) and following[1][0] == 0)
        whole, end = (starts[:-1], int(starts[-1])) if goes_on and len(starts) else (starts, len(block))
        if first:
            yield mark, block.slice(0, first), starts[:0]
        if len(whole):
            yield object(), block.slice(first, end), whole - first
        if end < len(block):
            yield (mark := object()), block.slice(end, len(block)), starts[:0]


@dataclass(frozen=True)
class WholeGroups:
    """Some keys that end in the block in which they begin, with the list of each one's values."""

    keys: Vector
    values: Lists


class Groups:
    """Each key of some sorted blocks with its values. A key of any size takes one block of memory.

    If the rows are `bundled`, each has a list of its key's values.
    """

    def __init__(self, blocks: Iterator[Block], *, bundled: bool = False) -> None:
        self._blocks, self._bundled = counted_groups(blocks), bundled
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
                keys, values, starts = self._next
                first, last = int(starts[0]), int(starts[-1])
                if len(starts) > 1:
                    self._end = self._loaded - len(values) + first
                    lists = Lists.of(values.slice(first, last), starts - first)
                    yield WholeGroups(keys.slice(0, len(keys) - 1), lists)
                yield self._streamed(keys.slice(len(keys) - 1, len(keys)), values.slice(last, len(values)))

    def each_of(self, whole: WholeGroups) -> Iterator[tuple[Any, Values]]:
        values, before = whole.values.flat.tolist(), self._end
        spans = whole.values.starts.tolist(), whole.values.ends.tolist()
        for self.key, start, end in zip(whole.keys.tolist(), *spans, strict=True):
            self._unread, self._end = iter(values[start:end]), before + end
            yield self.key, Values(self._unread)

    def _streamed(self, key: Vector, first: Vector) -> Iterator[tuple[Any, Values]]:
        (self.key,) = key.tolist()
        pieces = self._pieces(first)
        skipped: list[bool] = []
        yield self.key, Values(chain.from_iterable(_while_current(pieces, skipped)))
        skipped += (True for _ in pieces)

    def _pieces(self, first: Vector) -> Iterator[Iterator[Any]]:
        yield self._piece(first, self._loaded)
        while loaded := self._advance():
            _, values, starts = loaded
            end = int(starts[0]) if len(starts) else len(values)
            yield self._piece(values.slice(0, end), self._loaded - len(values) + end)
            if len(starts):
                return

    def _piece(self, values: Vector, end: int) -> Iterator[Any]:
        self._unread, self._end = iter(values.tolist()), end
        return self._unread

    def _advance(self) -> tuple[Vector, Vector, Array] | None:
        """Load a block: the keys that begin in it, all its values, and where among those each key begins."""
        self._next = None
        for block, starts in islice(self._blocks, 1):
            values = block.columns[VALUE]
            keys = block.columns[KEY].gather(starts)
            if self._bundled:
                bundles = cast(Lists, values)
                values, starts = bundles.flat, bounds_of(bundles.sizes).take(starts)
                counters.count(counters.REDUCE_INPUT, len(values) - len(block))
            self._next = keys, values, starts
            self._loaded += len(values)
        return self._next


def _while_current(pieces: Iterator[Iterable[Any]], skipped: list[bool]) -> Iterator[Iterable[Any]]:
    for piece in pieces:  # noqa: UP028 ("yield from" would close `pieces` if the reducer stops early)
        yield piece
    if skipped:
        raise JobError("a key's values were read after its reducer had ended. Read them inside the reducer.")
