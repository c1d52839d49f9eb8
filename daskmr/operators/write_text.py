"""Bags as text part files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any, Unpack

from dask.bag import Bag

from daskmr.data.batches import AnyBatch
from daskmr.data.frames import frame_of
from daskmr.formats.text.writer import Shape, format_batch, parse_lines, write_lines
from daskmr.run.options import RunOptions
from daskmr.run.parts import PartFiles, write_parts
from daskmr.run.result import Result
from daskmr.run.session import Session
from daskmr.stages import Stage, for_each_partition
from daskmr.storage.compression import compressed, suffix_of
from daskmr.storage.files import InputFile
from daskmr.storage.location import PathLike
from daskmr.storage.partitions import Stream, batches_of


def write_text(
    bag: Bag,
    path: PathLike,
    *,
    compression: str | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Result:
    """Run a Bag, and commit its records to a folder: one part file a partition, one line a record.

    A pair becomes key, TAB, value. `compression` is "gzip", "bz2", "xz" or "zstd".
    The folder is whole or absent, and one that exists is refused unless `overwrite` is set.
    """
    write = partial(_write_part, suffix_of(compression))
    return write_parts(bag, path, write, read_back, name="write_text", overwrite=overwrite, options=options)


def print_text(bag: Bag, stream: IO[bytes], **options: Unpack[RunOptions]) -> Result:
    """Run a Bag, and write the lines that `write_text` would to a stream. A job that fails writes none."""
    with Session(options) as session:
        for partition in session.partitions(for_each_partition(bag, Stage("print", "write", _formatted))):
            stream.writelines(partition)
        return session.result()


def _formatted(partition: Iterable[Any], number: int) -> Stream:
    return Stream([bytes(format_batch(batch)[0])] for batch in batches_of(partition))


def _write_part(suffix: str, batches: Iterator[AnyBatch], files: PartFiles) -> set[Shape]:
    with files.open(suffix) as file, compressed(file, suffix) as stream:
        return write_lines(batches, stream)


def read_back(files: list[InputFile], shapes: list[set[Shape]]) -> Any:
    """Text part files as a data frame."""
    lines: list[str] = []
    for file in files:
        with file.open() as stream:
            lines += stream.read().decode().split("\n")[:-1]
    return frame_of(parse_lines(lines, set().union(*shapes)))
