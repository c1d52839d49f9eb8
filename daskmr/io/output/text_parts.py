"""Lines for a stream, and text part files read back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from daskmr.columns.batches import AnyBatch
from daskmr.io.formats.text.writer import Shape, TextEncoder, format_batch
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.partitions import Records, batches_of

if TYPE_CHECKING:
    import pandas as pd


def formatted(partition: Records, number: int) -> Iterator[AnyBatch]:
    return ([bytes(format_batch(batch)[0])] for batch in batches_of(partition))


def read_text_parts(files: list[InputFile], shapes: list[set[Shape]]) -> pd.DataFrame:
    """Text part files as a data frame, given what `write_lines` returned for each."""
    return TextEncoder().frame(files, pa.schema([]), set().union(*shapes))
