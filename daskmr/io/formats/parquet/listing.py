"""From files that hold their own schema to their splits and the columns that are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from daskmr.columns.tables import common_schema
from daskmr.io.formats.folders import values_in
from daskmr.io.formats.parquet.footers import survey
from daskmr.io.formats.parquet.parts import RowGroups
from daskmr.io.formats.parquet.reader import ParquetReader
from daskmr.io.formats.pieces import Footer, plan_pieces, require_columns, schema_of
from daskmr.io.formats.snapshots.files import Snapshot
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import Listing

_PARALLEL_FOOTERS = 16
#: A parsed footer takes some tens of kilobytes.
_MOST_SMALL_FOOTERS = 5_000

Wanted = Sequence[str] | None


def list_parquet(wanted: Wanted, split_size: int | str | None, files: Sequence[InputFile]) -> Listing:
    footers = surveyed(_survey, wanted, files)
    return listing_of(ParquetReader, schema_of(footers, wanted), footers, split_size)


def list_snapshot(wanted: Wanted, split_size: int | str | None, snapshot: Snapshot) -> Listing:
    types = {field.name: field.type for field in common_schema([snapshot.schema])}
    require_columns(snapshot.name, types, wanted)
    schema = pa.schema({name: types[name] for name in wanted or types})
    return listing_of(ParquetReader, schema, surveyed(_survey, wanted, snapshot.files), split_size)


def _survey(file: InputFile, wanted: Wanted) -> Footer:
    return survey(file, values_in(file.folders), wanted)


def surveyed(
    footer_of: Callable[[InputFile, Wanted], Footer], wanted: Wanted, files: Sequence[InputFile]
) -> list[Footer]:
    def kept(file: InputFile) -> Footer:
        footer = footer_of(file, wanted)
        is_small = all(piece.groups is None for piece, _ in footer.pieces)
        return footer._replace(metadata=None) if is_small and len(files) > _MOST_SMALL_FOOTERS else footer

    with ThreadPoolExecutor(_PARALLEL_FOOTERS) as pool:
        in_turn = all(file.location.is_local or file.is_sequential for file in files)
        return list(map(kept, files) if in_turn else pool.map(kept, files))


def listing_of(
    reader: Callable[[pa.Schema], Callable[..., Iterable[Any]]],
    schema: pa.Schema,
    footers: Sequence[Footer],
    split_size: int | str | None,
) -> Listing:
    splits, groups = [split for split, _ in plan_pieces(footers, split_size)], RowGroups(schema, footers)
    files, recut = [footer.file for footer in footers], None if split_size else groups.recut
    return Listing(reader(schema), splits, files, schema, parts=groups, recut=recut)
