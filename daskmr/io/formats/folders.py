"""Hive's folder names, such as `state=01`, which hold a column's value for all the files below them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from daskmr.base.errors import JobError, OutputError, preview
from daskmr.columns.arrays import family_of
from daskmr.columns.buffers import from_numpy, run_starts, to_numpy
from daskmr.io.storage.names import folders_of

_NULL = "__HIVE_DEFAULT_PARTITION__"
_MAX_NAME_BYTES = 255
# Only ASCII is escaped, since Spark reads each escape as one character. It skips what ends in ._COPYING_.
_ESCAPED = re.compile(r"[^-.~\w\x80-\U0010ffff]|\.(?=_COPYING_$)", re.ASCII)
# DuckDB does not unescape a column's name, so it has to be safe as it is.
_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f\x7f/\\=%:*?"<>|]|^$')


def folder_name(column: str, value: object) -> str:
    """The folder for a value, as Spark, DuckDB and pyarrow all read it. No value can lead out of the output.

    >>> folder_name("state", "01"), folder_name("path", "../é b")
    ('state=01', 'path=..%2Fé%20b')
    """
    if value in ("", _NULL):
        raise OutputError(
            f"cannot partition by {column!r}: no folder's name holds the value {value!r} so that other "
            "programs read it back. Replace it with None, or with other text."
        )
    text = _NULL if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    name = f"{column}={_ESCAPED.sub(lambda match: f'%{ord(match[0]):02X}', text)}"
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise OutputError(
            f"cannot partition by {column!r}: the value {preview(value)} is too long for a folder's name, "
            f"which has at most {_MAX_NAME_BYTES} bytes."
        )
    return name


def folder_values(path: str, given: str) -> dict[str, str | None]:
    """The values that a file's folders hold, where `given` is the path or pattern that found the file."""
    return values_in(folders_of(path, given))


def values_in(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): None if text == _NULL else unquote(text) for name, text in pairs}


class Partitions(NamedTuple):
    """`overwrite="partitions"`: of an old output, only the folders that the new one has are replaced.

    The rest must be like the new one, in the columns of its folders, its kind of file and its report.
    """

    columns: tuple[str, ...]
    extension: str
    entries: Mapping[str, object]


def check_columns(names: Sequence[str], schema: pa.Schema) -> None:
    """Refuse columns whose values could not be read back from folders."""
    for name in names:
        if name not in schema.names:
            others = ", ".join(other for other in schema.names if not other.startswith("_"))
            raise JobError(f"there is no field {name!r} to partition by. {others and f'There are {others}'}")
        _check_column(name, schema.field(name).type)
    if names and set(names) == set(schema.names):
        raise JobError("cannot partition by every field, since the files would have no columns")


def check_values(names: Sequence[str], table: pa.Table) -> None:
    """Refuse text that no folder's name can hold."""
    for name in names:
        if name in table.schema.names:
            kind = table[name].type
            if family_of(kind.value_type if pa.types.is_dictionary(kind) else kind) == "text":
                for value in table[name].unique().to_pylist():
                    folder_name(name, value)


def check_name(name: str) -> None:
    if name.startswith(("_", ".")):
        raise JobError(f"cannot partition by {name!r}, since readers skip folders that begin with _ or .")
    if _UNSAFE_IN_A_NAME.search(name):
        raise JobError(f"cannot partition by {name!r}, since a folder cannot have that name. Rename it")


def _check_column(name: str, kind: pa.DataType) -> None:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if not (pa.types.is_integer(kind) or family_of(kind) in ("text", "date", "bool", "null")):
        raise JobError(f"cannot partition by {name!r}, of type {kind}. Use text, ints, dates or booleans")


def by_folder(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """A table's rows for each folder, in their order. A column that the table lacks is None."""
    if not len(table):
        return
    table, groups, keys = table.combine_chunks(), np.zeros(len(table), np.int64), {}
    for name in names:
        key = table[name].chunk(0) if name in table.schema.names else pa.nulls(len(table))
        _check_column(name, key.type)
        keys[name] = key = key.dictionary_decode() if pa.types.is_dictionary(key.type) else key
        codes = (
            to_numpy(key.dictionary_encode(null_encoding="encode").indices) if key.type != pa.null() else 0
        )
        groups = np.unique(groups * len(table) + codes, return_inverse=True)[1]
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, run_starts(groups[order])[1:]):
        folders = (folder_name(name, key[rows[0]].as_py()) for name, key in keys.items())
        yield "/".join(folders), table.take(from_numpy(rows))
