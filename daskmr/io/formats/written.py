"""What an output's report says of its CSV or JSON Lines parts, so that they are read back as written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from daskmr.base.errors import InputError
from daskmr.io.formats.folders import values_in
from daskmr.io.storage.files import InputFile, reading
from daskmr.io.storage.location import Location
from daskmr.io.storage.names import folders_of

_PART = re.compile(r"part-\d+(_\d+)?\.(csv|jsonl)(\.\w+)?")


class WrittenAs(NamedTuple):
    """The options of a writer that a reader must know. The report's entry `written_as` holds them."""

    partition_by: tuple[str, ...] = ()
    delimiter: str | None = None
    escape_formulas: bool = False

    def entries(self) -> dict[str, object]:
        """For the report."""
        options = {**self._asdict(), "partition_by": list(self.partition_by)}
        given = {name: option for name, option in options.items() if option}
        return {"written_as": given} if given else {}

    @classmethod
    def in_report(cls, report: Mapping[str, Mapping[str, object]]) -> WrittenAs:
        entry = report.get("written_as", {})
        written = cls(**{name: entry[name] for name in cls._fields if name in entry})  # type: ignore[arg-type]
        return written._replace(partition_by=tuple(written.partition_by))


@dataclass(frozen=True)
class Outputs:
    """The outputs of jobs that some files are parts of."""

    by_folder: Mapping[str, WrittenAs] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[InputFile]) -> Outputs:
        return cls({folder: written for _, folder, written in _parts_among(files) if any(written)})

    def __fingerprint__(self) -> object:
        """For the cache, with no folder's name. A folder's options change only along with its parts."""
        return sorted(set(map(repr, self.by_folder.values())))

    def find(self, file: InputFile) -> WrittenAs | None:
        """How a file was written, if it is such a part."""
        for folder, below in _possible_outputs(file) if self.by_folder else ():
            if _holds(written := self.by_folder.get(folder), below):
                return written
        return None


def with_written_folders(files: list[InputFile]) -> list[InputFile]:
    """A part has the columns that it was written with, even if its output has a name such as `day=1`."""
    for file, folder, _ in _parts_among(file for file in files if file.folders):
        file.folders = folders_of(file.location.path[len(folder) :])
    return files


def _parts_among(files: Iterable[InputFile]) -> Iterator[tuple[InputFile, str, WrittenAs]]:
    """Each with its output's folder, and what the report there says."""
    reported: dict[str, WrittenAs | None] = {}
    for file in files:
        for folder, below in _possible_outputs(file):
            if folder not in reported:
                reported[folder] = _reported(Location(file.location.fs, folder) / "_report.json")
            if (written := reported[folder]) and _holds(written, below):
                yield file, folder, written
                break


def _possible_outputs(file: InputFile) -> Iterator[tuple[str, list[str]]]:
    """The folders that a part's report may be in, outermost first, each with the folders below it."""
    folder, _, name = file.location.path.rpartition("/")
    if file.member is None and _PART.fullmatch(name):
        folders = folder.split("/")
        depth = len(folders)
        while depth > 1 and "=" in folders[depth - 1]:
            depth -= 1
        yield from (("/".join(folders[:at]), folders[at:]) for at in range(depth, len(folders) + 1))


def _holds(written: WrittenAs | None, below: list[str]) -> bool:
    return written is not None and written.partition_by == tuple(values_in(below))


def _reported(report: Location) -> WrittenAs | None:
    with reading(str(report)):
        try:
            data = report.read()
        except (FileNotFoundError, PermissionError):  # a store that forbids listing gives the second
            return None
    try:
        return WrittenAs.in_report(json.loads(data))
    except (ValueError, AttributeError, TypeError):
        raise InputError(f"{report}: this report is damaged, and it says how to read the parts") from None
