"""`overwrite="partitions"`: new parts take the types of those that stay, as other programs need."""

from __future__ import annotations

import posixpath
from collections.abc import Container

import pyarrow as pa

from daskmr.io.formats.parquet.footers import survey
from daskmr.io.formats.parquet.listing import surveyed
from daskmr.io.formats.pieces import schema_of
from daskmr.io.output.claim import is_work_in_progress
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.location import Location

_MOST_DIGITS = 38


def kept_schema(output: Location, replaced: Container[str]) -> pa.Schema:
    """The columns of the old output's folders that are not replaced. The parts of one folder are alike."""
    names = (name for name in output.files() if name.endswith(".parquet") and not is_work_in_progress(name))
    parts = {posixpath.dirname(name): output / name for name in sorted(names)}
    files = [InputFile(part, part.size()) for folder, part in parts.items() if folder not in replaced]
    return schema_of(surveyed(lambda file, _: survey(file, {}, None), None, files), None)


def with_room(kind: pa.DataType) -> pa.DataType:
    """A type that was worked out from one night's decimals, with digits for those of later nights."""
    return pa.decimal128(_MOST_DIGITS, kind.scale) if pa.types.is_decimal128(kind) else kind
