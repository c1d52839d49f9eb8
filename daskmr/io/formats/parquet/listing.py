"""From Parquet files to their splits and the columns that are read."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import cache

from daskmr.io.formats.file_columns import FileColumns
from daskmr.io.formats.folders import values_in
from daskmr.io.formats.parquet.footers import Footer, plan_pieces, schema_of, survey
from daskmr.io.formats.parquet.parts import RowGroups
from daskmr.io.formats.parquet.reader import ParquetReader
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing

_PARALLEL_FOOTERS = 16
#: A parsed footer takes some tens of kilobytes.
_MOST_SMALL_FOOTERS = 5_000


def list_parquet(asked: FileColumns, split_size: int | str | None, files: list[InputFile]) -> Listing:
    wanted = asked.wanted and ([name for name in asked.wanted if name != asked.path_column] or None)
    values_of = cache(values_in)

    def surveyed_at(file: InputFile) -> Footer:
        footer = survey(file, values_of(file.folders), wanted)
        is_small = all(piece.groups is None for piece, _ in footer.pieces)
        return footer._replace(metadata=None) if is_small and len(files) > _MOST_SMALL_FOOTERS else footer

    with ThreadPoolExecutor(_PARALLEL_FOOTERS) as pool:
        in_turn = all(file.location.is_local or file.is_sequential for file in files)
        surveyed = list(map(surveyed_at, files) if in_turn else pool.map(surveyed_at, files))
    schema, splits = schema_of(surveyed, wanted), [split for split, _ in plan_pieces(surveyed, split_size)]
    groups = RowGroups(schema, surveyed)
    return Listing(
        ParquetReader(schema), splits, files, schema, parts=groups, recut=None if split_size else groups.recut
    )
