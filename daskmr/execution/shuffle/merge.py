"""Merging sections of runs, in bounded memory.

Rows come out by key. Rows with equal keys come out in run order, which is input order.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from daskmr.base import context
from daskmr.execution.shuffle.assignment import Section
from daskmr.execution.shuffle.blocks import Block
from daskmr.execution.shuffle.runs import MAX_BLOCK_BYTES, MIN_BLOCK_BYTES, Run, RunWriter, bufferfuls
from daskmr.io.storage.fetching import REQUEST_BYTES

# A window that fits the processor's cache is sorted fastest.
_WINDOW_BYTES = 16 * 2**20
_MIN_SHARE_BYTES = 2**19


def merge(sections: list[Section]) -> Iterator[Block]:
    """The rows of some sections, as sorted blocks of about a megabyte."""
    limit = context.current().buffer_bytes
    ours: list[Run] = []
    # Each run needs a block in memory. If there are too many for that, neighbours are merged first.
    while len(groups := _fitting_groups(sections, limit)) > 1:
        merged = [merged_run(group, limit // (4 * len(groups))) for group in groups]
        _delete(ours)
        sections, ours = [Section.whole(run) for run in merged], merged
    yield from _merge(sections, limit)
    _delete(ours)


def merged_run(sections: list[Section], block_bytes: int, *, in_memory: bool = False) -> Run:
    writer = RunWriter(block_bytes, in_memory=in_memory)
    for block in merge(sections):
        writer.write(block)
    return writer.finish()


def _fitting_groups(sections: list[Section], limit: int) -> list[list[Section]]:
    groups: list[list[Section]] = [[]]
    weight = 0
    for section in sections:
        # One huge row of a run is in the range of only one reducer. Rows in memory are larger than stored.
        needed = min(section.run.largest, max(section.end - section.start, 4 * MAX_BLOCK_BYTES))
        if weight + needed > limit and len(groups[-1]) > 1:
            groups.append([])
            weight = 0
        groups[-1].append(section)
        weight += needed
    return groups


def _delete(runs: list[Run]) -> None:
    for run in runs:
        run.blob.delete()


class _Head:
    """The rows of one run that are in memory."""

    def __init__(self, unread: Iterator[Block]) -> None:
        self._unread = unread
        self.has_more = True
        self.blocks: list[Block] = []

    def fill(self, share: int) -> None:
        """Load blocks until one more like the last would not fit."""
        held = sum(block.weight for block in self.blocks)
        while self.has_more and (not self.blocks or held + self.blocks[-1].weight <= share):
            if (block := next(self._unread, None)) is None:
                self.has_more = False
            else:
                self.blocks.append(block)
                held += block.weight

    def pop_before(self, key: bytes, *, inclusive: bool) -> Iterator[Block]:
        while self.blocks:
            block = self.blocks[0]
            last = block.key(-1)
            if last > key or (last == key and not inclusive):
                if rows := block.rows_before(key, inclusive=inclusive):
                    self.blocks[0] = block.slice(rows, len(block))
                    yield block.slice(0, rows)
                return
            yield self.blocks.pop(0)


def _merge(sections: list[Section], limit: int) -> Iterator[Block]:
    # Each run has one request's bytes in hand and another's on the way.
    request_bytes = min(max(limit // (2 * len(sections) or 1), 2 * MIN_BLOCK_BYTES), REQUEST_BYTES)
    heads = [_Head(section.blocks(request_bytes)) for section in sections]
    while heads:
        share = min(max(_WINDOW_BYTES // len(heads), _MIN_SHARE_BYTES), limit // len(heads))
        yield from _sorted(_next_window(heads, share))
        heads = [head for head in heads if head.blocks or head.has_more]


def _next_window(heads: list[_Head], share: int) -> list[Block]:
    """Take out all rows that no unread row can come before."""
    for head in heads:
        head.fill(share)
    frontiers = [(head.blocks[-1].key(-1), number) for number, head in enumerate(heads) if head.has_more]
    if not frontiers:
        window = [block for head in heads for block in head.blocks]
        heads.clear()
        return window
    key, first = min(frontiers)
    # That run may hold more rows with this key, and they go before those of later runs.
    return [
        block
        for number, head in enumerate(heads)
        for block in head.pop_before(key, inclusive=number <= first)
    ]


def _sorted(window: list[Block]) -> Iterator[Block]:
    if all(one.key(-1) <= after.key(0) for one, after in pairwise(window)):  # as for input that was in order
        yield from bufferfuls(window, MAX_BLOCK_BYTES)
    else:
        rows = Block.concat(window)
        window.clear()
        yield from rows.pieces(rows.order(), MAX_BLOCK_BYTES)
