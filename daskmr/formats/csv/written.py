"""What the report beside the parts of `write_csv` says of them, so that they are read back exactly."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from daskmr.errors import InputError
from daskmr.storage.files import InputFile, reading
from daskmr.storage.location import Location

REPORT_KEY = "csv"
_PART = re.compile(r"/part-\d+\.csv(\.\w+)?$")


class WrittenAs(NamedTuple):
    """The options of `write_csv` that a reader must know."""

    delimiter: str
    escape_formulas: bool


def output_of(file: InputFile) -> str | None:
    """The folder of a file that is named as a part is."""
    is_part = file.member is None and _PART.search(file.location.path)
    return posixpath.dirname(file.location.path) if is_part else None


def written_as(files: Iterable[InputFile]) -> dict[str, WrittenAs]:
    """By folder, how `write_csv` wrote those of the files that are its parts."""
    folders = {folder: file.location.fs for file in files if (folder := output_of(file)) is not None}
    found = {folder: _reported(Location(fs, folder) / "_report.json") for folder, fs in folders.items()}
    return {folder: options for folder, options in found.items() if options}


def _reported(report: Location) -> WrittenAs | None:
    with reading(str(report)):
        try:
            data = report.read()
        except (FileNotFoundError, PermissionError):  # a store that forbids listing gives the second
            return None
    try:
        entry = json.loads(data).get(REPORT_KEY)
        return entry and WrittenAs(entry["delimiter"], entry["escape_formulas"])
    except (ValueError, AttributeError, KeyError, TypeError):
        raise InputError(f"{report}: this report is damaged, and it says how to read the parts") from None
