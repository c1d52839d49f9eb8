"""Cutting files into tasks: large ones are split, and small ones packed together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from daskmr.errors import JobError
from daskmr.storage.files import InputFile

MIN_SPLIT_BYTES = 2**20
MAX_SPLIT_BYTES = 128 * 2**20
# What opening a file costs, and how much a compressed one grows, in bytes of plain reading.
_OPEN_COST = 4096
_EXPANSION = 4


class Span(NamedTuple):
    """The records of a file that start at or after `start` and before `end`. No `end` means all of them."""

    file: InputFile
    start: int = 0
    end: int | None = None

    def __str__(self) -> str:
        return (
            self.file.name if self.end is None else f"{self.file.name}:{self.start}+{self.end - self.start}"
        )


class Split(tuple[Span, ...]):
    """What one task reads."""

    def __str__(self) -> str:
        return ", ".join(map(str, self[:1])) + (f" and {len(self) - 1:,} more" if len(self) > 1 else "")


def weight_of(file: InputFile) -> int:
    """The work of reading a file, in bytes of plain text."""
    return _OPEN_COST + file.size * (1 if file.splittable else _EXPANSION)


def choose_split_size(
    files: Sequence[InputFile], tasks: int = 2 * CPU_COUNT, largest: int = MAX_SPLIT_BYTES
) -> int:
    """A size that gives a multiple of `tasks` equal splits, so that no core idles at the end."""
    total = sum(map(weight_of, files))
    waves = max(-(-total // (tasks * largest)), 1)
    return max(-(-total // (waves * tasks)), MIN_SPLIT_BYTES)


def plan_splits(
    files: Sequence[InputFile],
    split_size: int | str | None = None,
    splittable: Callable[[InputFile], bool] = lambda file: file.splittable,
) -> list[Split]:
    """Splits that hold every record once, in input order. There is always at least one."""
    size = choose_split_size(files) if split_size is None else parse_bytes(split_size)
    if size < 1:
        raise JobError(f"split_size must be at least 1 byte, not {split_size}")
    splits: list[Split] = []
    packed: list[Span] = []
    filled = 0
    for file in files:
        pieces = -(-file.size // size) if splittable(file) else 1
        if packed and (pieces > 1 or filled + weight_of(file) // 2 > size):
            splits.append(Split(packed))
            packed, filled = [], 0
        if pieces > 1:
            cuts = [file.size * piece // pieces for piece in range(pieces + 1)]
            splits += [Split([Span(file, cuts[piece], cuts[piece + 1])]) for piece in range(pieces)]
        else:
            packed.append(Span(file))
            filled += weight_of(file)
    return [*splits, Split(packed)] if packed or not splits else splits
