"""From Parquet files to their splits and the columns that are read."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from daskmr.io.formats.folders import folder_values
from daskmr.io.formats.parquet.footers import Footer, plan_pieces, schema_of, survey
from daskmr.io.formats.parquet.parts import RowGroups
from daskmr.io.formats.parquet.reader import ParquetReader
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.listing import list_files
from daskmr.io.storage.location import Location, StorageOptions
from daskmr.io.storage.sources import Listing

_PARALLEL_FOOTERS = 16
#: A parsed footer takes some tens of kilobytes.
_MOST_SMALL_FOOTERS = 5_000

#: Each path or pattern that was given, with its files.
Found = list[tuple[str, list[InputFile]]]


def find_parquet(paths: Sequence[str], options: StorageOptions) -> Found:
    return [(Location.parse(path, options).path, list_files(path, options)) for path in paths]


def list_parquet(wanted: Sequence[str] | None, split_size: int | str | None, found: Found) -> Listing:
    values_of = cache(folder_values)

    def surveyed_at(given: str, file: InputFile) -> Footer:
        path = file.location.path if file.member is None else f"{file.location.path}/{file.member}"
        footer = survey(file, values_of(path[: path.rfind("/") + 1], given), wanted)
        is_small = all(piece.groups is None for piece, _ in footer.pieces)
        return footer._replace(metadata=None) if is_small and len(files) > _MOST_SMALL_FOOTERS else footer

    roots = [given for given, files in found for _ in files]
    files = [file for _, files in found for file in files]
    with ThreadPoolExecutor(_PARALLEL_FOOTERS) as pool:
        in_turn = all(file.location.is_local or file.is_sequential for file in files)
        surveyed = list(map(surveyed_at, roots, files) if in_turn else pool.map(surveyed_at, roots, files))
    schema, splits = schema_of(surveyed, wanted), [split for split, _ in plan_pieces(surveyed, split_size)]
    groups = RowGroups(schema, surveyed)
    return Listing(
        ParquetReader(schema), splits, files, schema, parts=groups, recut=None if split_size else groups.recut
    )
