"""Hive's folder names, such as `state=01`, which hold a column's value for all the files below them."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from daskmr.data.arrays import family_of
from daskmr.errors import JobError

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_name(column: str, value: Any) -> str:
    """The folder for a value. No value can lead out of the output.

    >>> folder_name("state", "01"), folder_name("path", "../a b")
    ('state=01', 'path=..%2Fa%20b')
    """
    if value is None:
        text = _NULL
    elif value == _NULL:
        text = "%5F" + _NULL[1:]
    else:
        text = quote(str(value).lower() if isinstance(value, bool) else str(value), safe="")
    return f"{quote(column, safe='')}={text}"


def folder_values(path: str, given: str) -> dict[str, str | None]:
    """The values that a file's folders hold, where `given` is the path or pattern that found the file.

    A folder above `given` counts only if all those between the two do.

    >>> folder_values("/run=7/out/year=2010/state=01/part-0.parquet", "/run=7/out/year=2010")
    {'year': '2010', 'state': '01'}
    """
    folders = path.split("/")[:-1]
    first = min(
        len(folders), sum(1 for _ in takewhile(lambda part: not glob.has_magic(part), given.split("/")))
    )
    while first and "=" in folders[first - 1]:
        first -= 1
    pairs = (folder.split("=", 1) for folder in folders[first:] if "=" in folder)
    return {unquote(name): None if text == _NULL else unquote(text) for name, text in pairs}


def check_columns(names: Sequence[str], schema: Any) -> None:
    """Refuse columns whose values could not be read back from folders."""
    for name in names:
        if name not in schema.names:
            raise JobError(
                f"there is no field {name!r} to partition by. The fields are {', '.join(schema.names)}"
            )
        if name.startswith(("_", ".")):
            raise JobError(f"cannot partition by {name!r}, since readers skip folders that begin with _ or .")
        kind = schema.field(name).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if not (pa.types.is_integer(kind) or family_of(kind) in ("text", "date", "bool", "null")):
            raise JobError(f"cannot partition by {name!r}, of type {kind}. Use text, ints, dates or booleans")
    if names and set(names) == set(schema.names):
        raise JobError("cannot partition by every field, since the files would have no columns")


def by_folder(table: Any, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """A table's rows for each folder, in their order, without the columns that the folders hold."""
    groups = np.zeros(table.num_rows, np.int64)
    for name in names:
        column = table.column(name)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        codes = column.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy() + 1
        groups = np.unique(groups * (len(codes) + 1) + codes, return_inverse=True)[1]
    rest = table.drop_columns(list(names)).combine_chunks()
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else ():
        yield (
            "/".join(folder_name(name, table.column(name)[rows[0]].as_py()) for name in names),
            rest.take(rows),
        )
