"""Writing text part files, and reading them back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from daskmr.data.batches import AnyBatch
from daskmr.data.frames import frame_of
from daskmr.formats.text.writer import Shape, format_batch, parse_lines, write_lines
from daskmr.output.parts import PartFiles
from daskmr.storage.compression import compressed
from daskmr.storage.files import InputFile
from daskmr.storage.partitions import Records, batches_of

if TYPE_CHECKING:
    import pandas as pd


def formatted(partition: Records, number: int) -> Iterator[AnyBatch]:
    return ([bytes(format_batch(batch)[0])] for batch in batches_of(partition))


def write_text_part(suffix: str, batches: Iterator[AnyBatch], files: PartFiles) -> set[Shape]:
    with files.open(suffix) as file, compressed(file, suffix) as stream:
        return write_lines(batches, stream, keep_bom=True)


def read_text_parts(files: list[InputFile], shapes: list[set[Shape]]) -> pd.DataFrame:
    """Text part files as a data frame."""
    lines: list[str] = []
    for file in files:
        with file.open() as stream:
            lines += stream.read().decode("utf-8-sig", "surrogateescape").split("\n")[:-1]
    return frame_of(parse_lines(lines, set().union(*shapes)))
