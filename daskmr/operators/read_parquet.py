"""Parquet files as Bags of dicts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from dask.bag import Bag
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from daskmr.errors import InputError, JobError
from daskmr.formats.parquet.hive import folder_values
from daskmr.formats.parquet.reader import ParquetReader, plan_pieces, schema_of, survey
from daskmr.operators.sources import from_splits
from daskmr.storage.files import InputFile
from daskmr.storage.listing import list_files
from daskmr.storage.location import Location, Paths, StorageOptions
from daskmr.storage.splits import MAX_SPLIT_BYTES, MIN_SPLIT_BYTES

_PARALLEL_FOOTERS = 16


def read_parquet(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    split_size: int | str | None = None,
    storage_options: StorageOptions = None,
) -> Bag:
    """The rows of Parquet files as dicts, with exact values, and None for null.

    Only `columns` are read. Folders such as `state=01` add a column of text. Files whose schemas differ are
    widened to one, or refused. A task reads whole row groups, about `split_size` bytes once decompressed.
    """
    wanted = (
        None if columns is None else list(dict.fromkeys([columns] if isinstance(columns, str) else columns))
    )
    if wanted == []:
        raise JobError("read_parquet: columns must name at least one column")
    found = list(_with_folders(paths, storage_options))
    local = all(file.location.is_local for file, _ in found)
    with ThreadPoolExecutor(1 if local else _PARALLEL_FOOTERS) as pool:
        surveyed = list(pool.map(lambda pair: survey(pair[0], pair[1], wanted), found))
    pieces = [piece for _, piece in surveyed]
    if split_size is None:
        total = sum(group.plain_bytes for piece in pieces for group in piece.groups)
        split_size = min(max(total // (2 * CPU_COUNT), MIN_SPLIT_BYTES), 2 * MAX_SPLIT_BYTES)
    reader, splits = ParquetReader(schema_of(surveyed, wanted)), plan_pieces(pieces, parse_bytes(split_size))
    return from_splits(reader, splits, files=[file for file, _ in found], name="read_parquet")


def _with_folders(paths: Paths, options: StorageOptions) -> Iterator[tuple[InputFile, dict[str, str | None]]]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise InputError("no input was given")
    for path in given:
        root = Location.parse(path, options).path
        for file in list_files(path, options):
            yield file, folder_values("/".join(filter(None, [file.location.path, file.member])), root)
