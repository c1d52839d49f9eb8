"""Parts of about a given size, cut from the spools of all partitions."""

from __future__ import annotations

import io
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

import pyarrow as pa

from daskmr.columns.batches import AnyBatch
from daskmr.io.formats.encoder import Encoder
from daskmr.io.output.folder_files import write_files
from daskmr.io.output.parts import PartFiles
from daskmr.io.output.spools import Chunk, Spool, TaskNote, schema_of_spools

_SAMPLE_BYTES = 2**23
_SAMPLED_SPOOLS = 16


class Cut(NamedTuple):
    """Some rows of a chunk."""

    spool: int
    chunk: Chunk
    rows: slice


@dataclass(frozen=True)
class SizedParts:
    """Parts of about one size. Each has its name, without the suffix, and its rows."""

    schema: pa.Schema
    spools: Sequence[Spool]
    parts: Sequence[tuple[str, Sequence[Cut]]]

    def __sizeof__(self) -> int:
        return sum(one.__sizeof__() for one in self.spools)


def plan_parts(encoder: Encoder, part_size: int, partitions: list[list[Spool]]) -> SizedParts:
    """Cut the rows of each folder, in their order, into equal parts."""
    schema, spools = schema_of_spools(encoder, partitions), [one for (one,) in partitions]
    folders: defaultdict[str, list[tuple[int, Chunk]]] = defaultdict(list)
    for number, one in enumerate(spools):
        for chunk in one.chunks:
            folders[chunk.folder].append((number, chunk))
    parts: list[tuple[str, Sequence[Cut]]] = [] if folders or encoder.partition_by else [("part-00000", [])]
    share = _bytes_for_a_part(encoder, schema, spools, part_size) if folders else 0
    for folder, chunks in folders.items():
        cuts = _equal_shares(chunks, share)
        digits = max(5, len(str(len(cuts) - 1)))
        parts += [
            (posixpath.join(folder, f"part-{number:0{digits}}"), one) for number, one in enumerate(cuts)
        ]
    return SizedParts(schema, spools, parts)


def _equal_shares(chunks: list[tuple[int, Chunk]], share: float) -> list[list[Cut]]:
    total = sum(chunk.nbytes or 1 for _, chunk in chunks)
    count = max(round(total / share), 1)
    parts: defaultdict[int, list[Cut]] = defaultdict(list)
    before = 0
    for number, chunk in chunks:
        # Row n starts at about byte `before + n * size / rows`, and goes to the part that has that byte.
        row, rows, size = 0, chunk.rows, chunk.nbytes or 1
        while row < rows:
            part = (before * rows + row * size) * count // (total * rows)
            end = min(-(-((part + 1) * total - before * count) * rows // (size * count)), rows)
            parts[part].append(Cut(number, chunk, slice(row, end)))
            row = end
        before += size
    return list(parts.values())


def _bytes_for_a_part(encoder: Encoder, schema: pa.Schema, spools: Sequence[Spool], part_size: int) -> float:
    """How many bytes of tables make a file of this size, found by writing some from across the output."""
    filled = [one for one in spools if one.chunks]
    sampled = filled[:: -(-len(filled) // _SAMPLED_SPOOLS)]
    starts = (_first_bytes((table for _, table in one), _SAMPLE_BYTES / len(sampled)) for one in sampled)
    sample = list(chain.from_iterable(starts))
    for _ in range(3):  # a small file is compressed less, and has more of header and footer
        file = _Measured()
        write_files(encoder, schema, (("", table) for table in sample), file.opener)
        fraction = part_size / max(file.size, 1)
        share = fraction * sum(table.nbytes or 1 for table in sample)
        if fraction > 0.8:
            break
        sample = _first_bytes(sample, share)
    return share


def _first_bytes(tables: Iterable[pa.Table], size: float) -> list[pa.Table]:
    kept = []
    for table in tables:
        kept.append(table[: max(int(len(table) * size / (table.nbytes or 1)), 1)])
        if (size := size - table.nbytes) <= 0:
            break
    return kept


class _Measured(io.BytesIO):
    """A file in memory, whose size is known once a codec has closed it."""

    size = 0

    def close(self) -> None:
        self.size = self.size if self.closed else self.tell()
        super().close()

    def opener(self, suffix: str, folder: str) -> IO[bytes]:
        return self


def write_sized(
    encoder: Encoder, batches: Iterator[AnyBatch], files: PartFiles, plan: SizedParts
) -> TaskNote:
    """A task writes its share of the parts, whichever partitions their rows are in."""
    for name, cuts in plan.parts[files.number :: len(plan.spools)]:
        rows = (("", plan.spools[cut.spool].table(cut.chunk)[cut.rows]) for cut in cuts)
        write_files(encoder, plan.schema, rows, partial(_named, files, name))
    return TaskNote(None if files.number else plan.schema, plan.spools[files.number].notes)


def _named(files: PartFiles, name: str, suffix: str, folder: str) -> AbstractContextManager[IO[bytes]]:
    return files.open_as(name + suffix)
