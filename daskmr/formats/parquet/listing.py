"""From Parquet files to their splits and the columns that are read."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from dask.utils import parse_bytes

from daskmr.formats.parquet.hive import folder_values
from daskmr.formats.parquet.reader import ParquetReader, plan_pieces, schema_of, survey
from daskmr.storage.files import InputFile
from daskmr.storage.listing import list_files
from daskmr.storage.location import Location, StorageOptions
from daskmr.storage.sources import Listing
from daskmr.storage.splits import MAX_SPLIT_BYTES, default_split_size

_PARALLEL_FOOTERS = 16

#: Files, each with the values that its folders hold.
Found = list[tuple[InputFile, dict[str, str | None]]]


def find_parquet(paths: Sequence[str], options: StorageOptions) -> Found:
    found: Found = []
    for path in paths:
        root = Location.parse(path, options).path
        for file in list_files(path, options):
            found.append(
                (file, folder_values("/".join(filter(None, [file.location.path, file.member])), root))
            )
    return found


def list_parquet(wanted: Sequence[str] | None, split_size: int | str | None, found: Found) -> Listing:
    local = all(file.location.is_local for file, _ in found)
    with ThreadPoolExecutor(1 if local else _PARALLEL_FOOTERS) as pool:
        surveyed = list(pool.map(lambda pair: survey(pair[0], pair[1], wanted), found))
    pieces = [piece for _, piece in surveyed]
    if split_size is None:
        total = sum(group.plain_bytes for piece in pieces for group in piece.groups)
        split_size = default_split_size(total, largest=2 * MAX_SPLIT_BYTES)
    schema, splits = schema_of(surveyed, wanted), plan_pieces(pieces, parse_bytes(split_size))
    return Listing(ParquetReader(schema), splits, [file for file, _ in found], schema)
