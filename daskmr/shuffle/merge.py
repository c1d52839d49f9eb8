"""Merging a reducer's range of every run, in bounded memory.

Rows come out by key. Rows with equal keys come out in run order, which is input order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from daskmr import context
from daskmr.shuffle.blocks import Block
from daskmr.shuffle.partitioners import Range
from daskmr.shuffle.runs import MAX_BLOCK_BYTES, MIN_BLOCK_BYTES, Run, RunWriter, Section

_EVERYTHING = Range((0, b""), (1, b""))
# A window that fits the processor's cache is sorted fastest.
_WINDOW_BYTES = 16 * 2**20
_MIN_SHARE_BYTES = 2**19


def merge(runs: Sequence[Run], wanted: Range) -> Iterator[Block]:
    """The rows of a range, as sorted blocks of about a megabyte."""
    limit = context.current().buffer_bytes
    sections = [section for run in runs if (section := Section.of(run, wanted)).weights]
    ours: list[Section] = []
    # Each run needs a block in memory. If there are too many for that, neighbours are merged first.
    while len(groups := _fitting_groups(sections, limit)) > 1:
        merged = [_merge_to_run(group, limit, len(groups)) for group in groups]
        _delete(ours)
        sections, ours = [section for section in merged if section.weights], merged
    yield from _merge(sections, limit)
    _delete(ours)


def _fitting_groups(sections: list[Section], limit: int) -> list[list[Section]]:
    groups: list[list[Section]] = [[]]
    weight = 0
    for section in sections:
        if weight + max(section.weights) > limit and len(groups[-1]) > 1:
            groups.append([])
            weight = 0
        groups[-1].append(section)
        weight += max(section.weights)
    return groups


def _merge_to_run(sections: list[Section], limit: int, siblings: int) -> Section:
    writer = RunWriter(min(max(limit // (4 * siblings), MIN_BLOCK_BYTES), MAX_BLOCK_BYTES))
    for block in _merge(sections, limit):
        writer.write(block, np.arange(len(block)))
    return Section.of(writer.finish(), _EVERYTHING)


def _delete(sections: list[Section]) -> None:
    for section in sections:
        section.run.delete()


class _Head:
    """The rows of one run that are in memory."""

    def __init__(self, section: Section) -> None:
        self._section = section
        self._next = 0
        self.blocks: list[Block] = []

    @property
    def has_more(self) -> bool:
        return self._next < len(self._section.weights)

    def fill(self, share: int) -> None:
        weights = self._section.weights
        held = sum(block.weight for block in self.blocks)
        while self.has_more and (not self.blocks or held + weights[self._next] <= share):
            start = self._next
            while self.has_more and (self._next == start or held + weights[self._next] <= share):
                held += weights[self._next]
                self._next += 1
            self.blocks += self._section.read(start, self._next)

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
    heads = [_Head(section) for section in sections]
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
    if not window:
        return
    rows = Block.concat(window)
    window.clear()
    order, step = rows.order(), rows.rows_in(MAX_BLOCK_BYTES)
    for start in range(0, len(order), step):
        yield rows.take(order[start : start + step])
