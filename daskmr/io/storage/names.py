"""What the names in a path mean: some are hidden, and some hold a column's value."""

from __future__ import annotations

import glob
from itertools import takewhile


def is_hidden(name: str) -> bool:
    """By Spark's rule, under which the folder of a column such as `_c1` is not."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def folders_of(path: str, given: str = "") -> tuple[str, ...]:
    """The folders of a file that hold values, where `given` is the path or pattern that found the file.

    A folder above `given` counts only if all those between the two do.

    >>> folders_of("/run=7/out/year=2010/state=01/part-0.parquet", "/run=7/out/year=2010")
    ('year=2010', 'state=01')
    """
    if "=" not in path:
        return ()
    folders = path.split("/")[:-1]
    fixed = takewhile(lambda part: not glob.has_magic(part), given.split("/") if given else ())
    first = min(len(folders), len(list(fixed)))
    while first and "=" in folders[first - 1]:
        first -= 1
    return tuple(folder for folder in folders[first:] if "=" in folder)
