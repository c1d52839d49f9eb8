"""`max_bad_files`: a file that is cut short or damaged gives no records at all.

Damage may show only at a file's end. So one task reads all of a file, first on trial and then in earnest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from daskmr.base import context
from daskmr.base.errors import BadFile, too_many_bad_files
from daskmr.io.formats.snapshots.files import Snapshot
from daskmr.io.storage.files import DamagedFileError, InputFile
from daskmr.io.storage.listing import DAMAGED_ARCHIVES
from daskmr.io.storage.sources import Listing
from daskmr.io.storage.splits import Span, Split


class WholeFile(NamedTuple):
    file: InputFile
    parts: list[Any]
    #: What is wrong with it, if that showed when it was listed.
    problem: str | None = None

    def __str__(self) -> str:
        return self.file.name


class WholeFiles(tuple[WholeFile, ...]):
    """What one task reads."""

    __str__ = Split.__str__


@dataclass(frozen=True)
class SoundFiles:
    """Another reader's records, of the files that it can read to their ends."""

    read: Callable[..., Iterable[Any]]
    limit: int

    @property
    def takes_columns(self) -> bool:
        return getattr(self.read, "takes_columns", False)

    def __call__(self, files: Sequence[WholeFile], **options: object) -> Iterator[Any]:
        sound: list[Any] = []
        for file, parts, problem in files:
            if problem := problem or self._problem(parts):
                context.current().reject(BadFile(file.name, 0, "file", limit=self.limit), "", problem)
            else:
                sound += parts
        yield from self.read(sound, **options) if sound else ()

    def _problem(self, split: object) -> str | None:
        """All columns are read, so that the same files are bad whichever a job uses."""
        task = context.current()
        # Bad records are for the second reading to find. A cut file often ends in one.
        trial = context.TaskContext(task.buffer_bytes, max_bad_records=2**62)
        try:
            with context.entered(trial):
                for _ in self.read(split):
                    trial.rejects.clear()
        except DamagedFileError as error:
            return error.problem
        return None


def found_with_damage(find: Callable[[], Any]) -> tuple[Any, Mapping[InputFile, str]]:
    """What `find` gives, and what is wrong with the archives that it had to leave out."""
    damaged: dict[InputFile, str] = {}
    token = DAMAGED_ARCHIVES.set(damaged)
    try:
        return find(), damaged
    finally:
        DAMAGED_ARCHIVES.reset(token)


def without_bad_files(
    cut: Callable[[Any], Listing], limit: int, found: tuple[Any, Mapping[InputFile, str]]
) -> Listing:
    source, damaged = found[0], dict(found[1])
    while True:
        try:
            listing = cut(source)
            break
        except DamagedFileError as error:
            files = source.files if isinstance(source, Snapshot) else source
            bad = [file for file in files if file.name == error.name]
            if not bad:
                raise
            if len(damaged) >= limit:
                raise too_many_bad_files(limit, error.name, error.problem) from None
            damaged[bad[0]] = error.problem
            rest = [file for file in files if file.name != error.name]
            source = source._replace(files=rest) if isinstance(source, Snapshot) else rest
    splits: list[list[WholeFile]] = [[WholeFile(file, [], problem) for file, problem in damaged.items()]]
    last: WholeFile | None = None
    for split in listing.splits:
        splits.append([])
        for part in split:
            if last and last.file is part.file and part != last.parts[0]:  # a file may be given twice
                last.parts.extend([] if isinstance(part, Span) else [part])
            else:
                last = WholeFile(part.file, [Span(part.file) if isinstance(part, Span) else part])
                splits[-1].append(last)
    return replace(
        listing,
        read=SoundFiles(listing.read, limit),
        splits=[WholeFiles(split) for split in splits if split] or [WholeFiles()],
        files=[*listing.files, *damaged],
        lookback=None,
        parts=None,
        recut=None,
    )
