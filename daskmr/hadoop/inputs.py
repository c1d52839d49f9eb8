"""Which lines each run of a mapper gets.

A mapper is started afresh for each piece of each file, since it learns the file's name from its environment.
One Dask task may run several in turn.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from dask.bag import Bag

from daskmr.api.bag import from_splits
from daskmr.base.errors import InputError
from daskmr.columns.buffers import Array
from daskmr.hadoop.properties import INPUT_FORMAT, Properties
from daskmr.hadoop.step import StreamingStep
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.formats.text.reader import TextReader
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.listing import list_files
from daskmr.io.storage.location import Location
from daskmr.io.storage.splits import Span, Split, choose_split_size, plan_splits

#: Hadoop's block on a local disk. Scripts that skip a header count on a smaller file not being cut.
BLOCK_BYTES = 32 * 2**20
#: `NLineInputFormat` starts a process for each few lines, so it is for lists of work, not for data.
MAX_LINE_SPLITS = 100_000
_CLUSTER_BLOCK_BYTES = 128 * 2**20
_MAPS = "mapreduce.job.maps"
_MIN_SIZE, _MAX_SIZE = (f"mapreduce.input.fileinputformat.split.{end}size" for end in ("min", "max"))
_BRACES = re.compile(r"\{([^{}]*)\}")
_COMMA = re.compile(r"(?<!\\),")


class MapTask(NamedTuple):
    """One run of the mapper, and its input."""

    number: int
    span: Span


def list_inputs(given: Sequence[str]) -> list[InputFile]:
    """`list_files`, with Hadoop's comma lists and `{a,b}` patterns."""
    files = []
    for text in given:
        is_plain = not re.search("[,{]", text) or Location.parse(text).exists()
        for path in [text] if is_plain else _comma_list(text):
            files += list_files(path) if is_plain or not _BRACES.search(path) else _any_of(path)
    return files


def _comma_list(text: str) -> list[str]:
    paths = [""]
    for part in _COMMA.split(text):
        if paths[-1].count("{") > paths[-1].count("}"):
            paths[-1] += f",{part}"
        else:
            paths.append(part)
    return [path.replace("\\,", ",") for path in paths if path]


def _any_of(pattern: str) -> list[InputFile]:
    """As with any pattern, it is enough that something matches."""
    paths = [path for path in dict.fromkeys(_alternatives(pattern)) if _matches_something(path)]
    if not paths:
        raise InputError(f"{pattern}: no file matches this pattern")
    return list_files(paths)


def _alternatives(pattern: str) -> Iterator[str]:
    if braces := _BRACES.search(pattern):
        for choice in braces[1].split(","):
            yield from _alternatives(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield pattern


def _matches_something(path: str) -> bool:
    location = Location.parse(path)
    return location.exists() or bool(location.fs.glob(location.path))


def map_tasks_of(
    step: StreamingStep, files: Sequence[InputFile], *, block_bytes: int | None = BLOCK_BYTES
) -> Bag:
    """A Bag of `MapTask`s. With no `block_bytes`, files are cut as by any other reader."""
    properties = step.properties
    splits: Sequence[Sequence[Span]]
    if step.takes_whole_files:
        splits = _packed(files)
    elif properties.class_name(INPUT_FORMAT) == "NLineInputFormat":
        lines = properties.number("mapreduce.input.lineinputformat.linespermap", 1, minimum=1)
        splits = [[span] for file in files for span in _every_few_lines(file, lines)]
    else:
        splits = _by_size(files, properties, block_bytes)
    if step.reducers == 0:
        splits = [part for split in splits for part in _by_part_file(split)]
    numbered = list(map(_NumberedSplit, splits))
    for before, split in pairwise(numbered):
        split.first_number = before.first_number + len(before)
    return from_splits(_map_tasks_in, numbered, files=files, name="splits")


def _by_part_file(split: Sequence[Span]) -> Iterator[list[Span]]:
    """Each run of the mapper has a part file of its own. The members of a compressed tar share one."""
    for is_sequential, alike in groupby(split, lambda span: span.file.is_sequential):
        spans = list(alike)
        yield from [spans] if is_sequential else ([span] for span in spans)


def _by_size(files: Sequence[InputFile], properties: Properties, block_bytes: int | None) -> list[Split]:
    usual = choose_split_size(files, 4, block_bytes) if block_bytes else choose_split_size(files)
    size, largest_uncut = usual, block_bytes or usual
    if any(name in properties for name in (_MAPS, _MIN_SIZE, _MAX_SIZE)):  # Hadoop's own rule
        share = -(-sum(file.size for file in files) // max(properties.number(_MAPS, 1), 1))
        size = min(share, properties.number(_MAX_SIZE, _CLUSTER_BLOCK_BYTES, minimum=1))
        size = largest_uncut = max(size, properties.number(_MIN_SIZE, 0), 1)
    splits = []
    for is_cut, some in groupby(files, lambda file: file.splittable and file.size > largest_uncut):
        alike = list(some)
        splits += plan_splits(alike, size) if is_cut else _packed(alike, min(size, usual))
    return splits


def _packed(files: Sequence[InputFile], size: int | None = None) -> list[Split]:
    return plan_splits(files, size, splittable=lambda file: False)


class _NumberedSplit(Split):
    first_number = 0


def _map_tasks_in(split: _NumberedSplit) -> Iterator[list[MapTask]]:
    yield [MapTask(*numbered) for numbered in enumerate(split, split.first_number)]


def _every_few_lines(file: InputFile, lines: int) -> list[Span]:
    if not file.splittable:
        raise InputError(f"{file.name}: NLineInputFormat cannot cut a compressed file")
    cuts: list[int] = []
    seen = 0
    for block in filter(len, TextReader(None).read_span(Span(file))):
        cuts += line_offsets(block)[-seen % lines :: lines].tolist()
        seen += len(block)
        if len(cuts) > MAX_LINE_SPLITS:
            raise InputError(
                f"{file.name}: NLineInputFormat would make more than {MAX_LINE_SPLITS:,} map tasks. "
                "Raise mapreduce.input.lineinputformat.linespermap."
            )
    # The first starts at 0, and not after a byte order mark.
    return [Span(file, start, end) for start, end in pairwise([0, *cuts[1:], file.size])] if cuts else []


def line_offsets(block: TextBlock) -> Array:
    """Where each line of a block starts in its file."""
    codes = np.frombuffer(block.data, np.uint8)
    before, here = codes[:-1], codes[1:]
    starts = (before == ord("\n")) | ((before == ord("\r")) & (here != ord("\n")))
    return np.concatenate([[0], np.flatnonzero(starts) + 1]) + block.offset
