"""A plan in which no task reads two files, so that a new or changed file costs only its own tasks.

Shuffles keep their number of reducers, and partitions are put together again wherever they would show. So
the job writes what it would write with no cache.
"""

from __future__ import annotations

import io
import pickle
import posixpath
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from daskmr.io.storage.files import InputFile
from daskmr.io.storage.sources import InputSource, Listing
from daskmr.io.storage.splits import MIN_SPLIT_BYTES
from daskmr.plan.steps import Gather, Read, Regroup, Shuffle, Step, Transform, in_order
from daskmr.runtime.cache.entries import NOTES, CacheFolder, DamagedError
from daskmr.runtime.cache.fingerprints import Fingerprint, NoFingerprintError

#: For each partition of the original plan, how many of the new ones it has become.
Groups = list[int]


def split_by_file(last: Sequence[Step], cache: CacheFolder, *, remember: bool) -> list[Step]:
    """Rewrite a plan whose inputs are pinned. If it is to run, `remember` how its files were cut."""
    new: dict[Step, Step] = {}
    finer: dict[Step, Groups] = {}
    regrouped: dict[Step, Step] = {}

    def as_before(step: Step) -> Step:
        if step in finer and step not in regrouped:
            groups = finer[step]
            regrouped[step] = Regroup(name=step.name, inputs=(new[step],), count=len(groups), groups=groups)
        return regrouped.get(step, new[step])

    showing = _whose_cuts_show(last)
    for step in in_order(last):
        if isinstance(step, Read):
            listing = step.source.latest
            if is_of_files(listing):
                earlier = None if step in showing else _EarlierCuts(cache, listing)
                listing, finer[step] = _by_file(listing, earlier)
                if earlier and remember:
                    earlier.save()
            new[step] = replace(step, source=InputSource.fixed(listing))
        elif isinstance(step, Shuffle):
            ranges = step.partitions_for([as_before(one).npartitions for one in step.inputs])
            inputs = tuple(new[one] for one in step.inputs)
            new[step] = replace(step, inputs=inputs, ranges=None if step.reducers else ranges)
        elif isinstance(step, Transform) and not (step.needs_whole_partitions or step.phase == "write"):
            new[step] = replace(step, inputs=tuple(new[one] for one in step.inputs))
            if step.inputs[0] in finer:
                finer[step] = finer[step.inputs[0]]
        else:
            inputs = tuple(new[one] if isinstance(step, Gather) else as_before(one) for one in step.inputs)
            new[step] = replace(step, inputs=inputs)
    return list(map(as_before, last))


def _whose_cuts_show(last: Sequence[Step]) -> set[Step]:
    """The steps that would give some later step other records, if their partitions were cut elsewhere."""
    showing: set[Step] = set()
    for step in reversed(list(in_order(last))):
        if isinstance(step, Transform):
            showing.update(step.inputs if step.needs_whole_partitions or step in showing else ())
        elif not isinstance(step, Shuffle | Gather):
            showing.update(step.inputs)
    return showing


def is_of_files(listing: Listing) -> bool:
    """Whether each split is a tuple of parts of files, as those of our own readers are."""
    return bool(listing.splits) and all(
        isinstance(split, tuple)
        and split
        and all(isinstance(getattr(part, "file", 0), InputFile) for part in split)
        for split in listing.splits
    )


def _by_file(listing: Listing, earlier: _EarlierCuts | None) -> tuple[Listing, Groups]:
    files: list[list[tuple[int, Any]]] = []
    for number, split in enumerate(listing.splits):
        for part in split:
            first = files[-1][0][1] if files else None
            if first is None or part.file != first.file or part == first:  # a file may be given twice
                files.append([])
            files[-1].append((number, part))
    splits: list[Any] = []
    groups: Counter[int] = Counter()
    for placed in files:
        parts = [part for _, part in placed]
        parts = earlier.parts(parts) if earlier else parts
        groups.update(placed[index * len(placed) // len(parts)][0] for index in range(len(parts)))
        splits += (type(listing.splits[0])([part]) for part in parts)
    return replace(listing, splits=splits), [groups[n] for n in range(len(listing.splits))]


class _EarlierCuts:
    """How each large file was cut before. The default cuts move whenever the whole input grows."""

    def __init__(self, cache: CacheFolder, listing: Listing) -> None:
        self._cache = cache
        self._notes: dict[str, dict[str, tuple[str, bytes]]] = {}
        self._changed: set[str] = set()
        self._reader = ""
        with suppress(NoFingerprintError):
            self._reader = str(Fingerprint(listing.read))

    def parts(self, usual: list[Any]) -> list[Any]:
        file: InputFile = usual[0].file
        if not self._reader or (len(usual) == 1 and file.size < MIN_SPLIT_BYTES // 4):
            return usual
        name = f"{NOTES}/cuts-{Fingerprint(self._reader, posixpath.dirname(file.name))}"
        note, version = self._note(name), str(Fingerprint(file))
        if file.name in note and note[file.name][0] == version:
            unpickler = _PartsUnpickler(io.BytesIO(note[file.name][1]))
            unpickler.file = file
            parts: list[Any] = unpickler.load()
            if 2 * len(parts) >= len(usual):  # else the caller has asked for much smaller splits
                return parts
        _PartsPickler(stream := io.BytesIO()).dump(usual)
        note[file.name] = version, stream.getvalue()
        self._changed.add(name)
        return usual

    def save(self) -> None:
        for name in self._changed:
            self._cache.write_checked(name, pickle.dumps(self._notes[name]))

    def _note(self, name: str) -> dict[str, tuple[str, bytes]]:
        if name not in self._notes:
            self._notes[name] = {}
            with suppress(DamagedError):
                if data := self._cache.read_checked(name):
                    self._notes[name] = pickle.loads(data)
        return self._notes[name]


class _PartsPickler(pickle.Pickler):
    """Stores the parts of a file without the file."""

    def persistent_id(self, value: object) -> str | None:
        return "file" if isinstance(value, InputFile) else None


class _PartsUnpickler(pickle.Unpickler):
    file: InputFile

    def persistent_load(self, name: str) -> InputFile:
        return self.file
