"""Sorted runs: what a map task leaves for the reducers.

A run is a blob of blocks, in order of reducer and key. A reducer reads its table, and then only the blocks
that touch its range.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.columns import Array
from daskmr.data.pickling import dumps
from daskmr.shuffle.blocks import PARTITION, Block
from daskmr.shuffle.partitioners import KEY_PREFIX_BYTES, Bound, Range
from daskmr.storage.blobs import Blob, BlobWriter

MIN_BLOCK_BYTES = 2**15
MAX_BLOCK_BYTES = 2**20
_PREFETCH_BYTES = 2**21
_SAMPLES_PER_RUN = 48

#: A block's first and last key, and its weight in memory.
Extent: TypeAlias = tuple[Bound, Bound, int]
Run: TypeAlias = Blob[Block, Extent]


@dataclass
class Section:
    """The blocks of a run that touch a range."""

    run: Run
    offsets: list[int]
    weights: list[int]
    wanted: Range

    @classmethod
    def of(cls, run: Run, wanted: Range) -> Section:
        offsets, extents = run.table()
        start = bisect_left(extents, wanted.low, key=itemgetter(1))
        end = max(bisect_left(extents, wanted.high, key=itemgetter(0)), start)
        if end > start:
            run.prefetch(offsets[start], min(offsets[end], offsets[start] + _PREFETCH_BYTES))
        return cls(run, offsets[start : end + 1], [weight for _, _, weight in extents[start:end]], wanted)

    def read(self, start: int, end: int) -> list[Block]:
        """The rows of some neighbouring blocks that are in the range, fetched in one request."""
        blocks = self.run.load(self.offsets[start : end + 1])
        (partition, low_key), (end_partition, high_key) = self.wanted
        if start == 0 and low_key:
            blocks[0] = blocks[0].slice(blocks[0].rows_before(low_key), len(blocks[0]))
        if end == len(self.weights) and end_partition == partition:
            blocks[-1] = blocks[-1].slice(0, blocks[-1].rows_before(high_key))
        return [block for block in blocks if len(block)]


class RunWriter:
    """Writes rows that are handed to it in order."""

    def __init__(self, block_bytes: int, *, in_memory: bool = False) -> None:
        self._block_bytes = block_bytes
        self._blob: BlobWriter[Block, Extent] = BlobWriter(None if in_memory else context.current().scratch)

    def write(self, source: Block, rows: Array, partition: int = 0) -> None:
        pieces = -(-len(rows) // source.rows_in(self._block_bytes))
        for piece in range(pieces):
            self._write_block(
                source, rows[len(rows) * piece // pieces : len(rows) * (piece + 1) // pieces], partition
            )
        counters.count(counters.SPILLED, len(rows))

    def _write_block(self, source: Block, rows: Array, partition: int) -> None:
        block = source.take(rows)
        data = dumps(block)
        if len(data) > 4 * self._block_bytes and len(rows) > 1:  # sorting brought large rows together
            for half in np.array_split(rows, 2):
                self._write_block(source, half, partition)
            return
        first, last = ((partition, block.key(row)[:KEY_PREFIX_BYTES]) for row in (0, -1))
        self._blob.append(data, (first, last, max(block.weight, len(data))))

    def finish(self) -> Run:
        return self._blob.finish()


@dataclass
class MapOutput:
    """A map task's runs in the order that it made them, and keys that each stand for some of their bytes."""

    runs: list[Run] = field(default_factory=list)
    samples: list[tuple[bytes, int]] = field(default_factory=list)

    def __sizeof__(self) -> int:
        return sum(run.__sizeof__() for run in self.runs) + 150 * len(self.samples)


def write_runs(blocks: Iterable[Block], reducers: int, inline_bytes: int) -> MapOutput:
    """Sort a map task's rows, a bufferful at a time. Up to `inline_bytes` stay in the result itself."""
    output = MapOutput()
    for buffer in bufferfuls(blocks, context.current().buffer_bytes):
        _write_run(buffer, output, reducers, in_memory=buffer.weight <= inline_bytes)
        del buffer  # or it would live on while the next one fills
    return output


def bufferfuls(blocks: Iterable[Block], limit: int) -> Iterator[Block]:
    """Blocks joined into ones of about `limit` bytes. It keeps no hold on what it has yielded."""
    held: list[Block] = []
    weight = 0
    for block in filter(len, blocks):
        held.append(block)
        weight += block.weight
        del block
        if weight >= limit:
            held, weight = [Block.concat(held)], 0
            yield held.pop()
    if held:
        held = [Block.concat(held)]
        yield held.pop()


def _write_run(buffer: Block, output: MapOutput, reducers: int, *, in_memory: bool) -> None:
    partitions = buffer.columns.pop(PARTITION, None)
    order = buffer.order()
    # A reducer wastes half a block at each end of its range, and must hold a block of every run to merge in
    # one pass. So blocks are a small fraction of a range.
    block_bytes = min(max(buffer.weight // (6 * reducers), MIN_BLOCK_BYTES), MAX_BLOCK_BYTES)
    writer = RunWriter(block_bytes, in_memory=in_memory)
    if partitions is None:
        writer.write(buffer, order)
        count = min(_SAMPLES_PER_RUN, len(order))
        # Runs of like data would all give the same few keys, so each is sampled at offsets of its own.
        phase = buffer.weight * 0.6180339887 % 1
        picked = order[((np.arange(count) + phase) * len(order) / count).astype(np.int64)]
        sample = columns.take(buffer.groups, picked).to_pylist()
        output.samples += [(key[:KEY_PREFIX_BYTES], buffer.weight // count) for key in sample]
    else:
        order = order[np.argsort(partitions[order].astype(np.min_scalar_type(reducers)), kind="stable")]
        sizes = np.bincount(partitions)
        ends = np.cumsum(sizes)
        for partition in np.flatnonzero(sizes).tolist():
            writer.write(buffer, order[ends[partition] - sizes[partition] : ends[partition]], partition)
    output.runs.append(writer.finish())
    counters.count(counters.SHUFFLE_BYTES, output.runs[-1].size)
