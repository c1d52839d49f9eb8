"""The reduce side: one row for each area of a bucket, however many inputs held it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import daskmr as mr

from ..arrays import Array, from_numpy, run_starts, to_numpy
from ..geography.keys import area_of, key_within
from ..geography.levels import Level
from ..geography.names import area_name, tidy
from ..variables.cells import MEANINGS, Flag, has_number
from . import counting
from .chunks import CheckedRows, Packed
from .counting import count_rows
from .inputs import Query


@dataclass
class Distinct:
    """Areas in key order. The arrays of cells have a line for each of the job's measures."""

    keys: Array
    values: Array
    flags: Array
    margins: Array | None
    leads: Array
    """Whether a cell is the first measure of its input row. The counters give the row that cell's fate."""
    name_keys: Array
    names: pa.Array

    def names_of(self, keys: Array, level: Level) -> list[tuple[bytes, bool]]:
        """For areas of one level: the name of each and True, else that of an area inside it and False."""
        if not len(self.name_keys):
            return [(b"", False)] * len(keys)
        places = np.minimum(np.searchsorted(self.name_keys, keys), len(self.name_keys) - 1)
        found = self.name_keys[places]
        inside = (found if level.depth is None else key_within(found, level)) == keys
        names = self.names.take(from_numpy(places)).to_pylist()
        rows = zip(names, inside.tolist(), (found == keys).tolist(), strict=True)
        return [(name if fits else b"", own) for name, fits, own in rows]


def distinct(query: Query, packed: Iterable[Packed]) -> Distinct:
    """Join the chunks by area. An area that comes twice counts once, and must say the same both times."""
    chunks = [chunk.unpack() for chunk in packed]
    keys = np.concatenate([chunk.keys for chunk in chunks])
    each_once = bool((keys[1:] > keys[:-1]).all())
    if not each_once:
        keys.sort(kind="stable")
        keys = keys[run_starts(keys)]
    shape = len(query.measures), len(keys)
    areas = Distinct(
        keys,
        np.full(shape, np.nan),
        np.full(shape, Flag.ABSENT, np.uint8),
        np.full(shape, np.nan) if query.has_margins else None,
        np.zeros(shape, bool),
        *_first_names(chunks),
    )
    start = 0
    for chunk in chunks:
        places = slice(start, start + len(chunk.keys)) if each_once else np.searchsorted(keys, chunk.keys)
        start += len(chunk.keys)
        for line, measure in enumerate(chunk.measures):
            given = chunk.flags[line] != Flag.ABSENT
            if isinstance(places, slice):
                new = given
                _store(areas, measure, places, chunk, line, slice(None))
            else:
                new = given & (areas.flags[measure, places] == Flag.ABSENT)
                new[1:] &= places[1:] != places[:-1]
                _store(areas, measure, places[new], chunk, line, new)
                if (row := _first_difference(areas, measure, places, chunk, line, given & ~new)) is not None:
                    raise _conflict(query, areas, chunks, measure, chunk.keys[row])
            if line == 0:
                count_rows(counting.DUPLICATE, np.count_nonzero(given) - np.count_nonzero(new))
                count_rows(counting.no_value(Flag.ABSENT), len(given) - np.count_nonzero(given))
    return areas


def _store(
    areas: Distinct, measure: int, places: Array | slice, chunk: CheckedRows, line: int, rows: Array | slice
) -> None:
    areas.values[measure, places] = chunk.values[line, rows]
    areas.flags[measure, places] = chunk.flags[line, rows]
    if line == 0:
        areas.leads[measure, places] = chunk.flags[line, rows] != Flag.ABSENT
    if areas.margins is not None and chunk.margins is not None:
        areas.margins[measure, places] = chunk.margins[line, rows]


def _first_difference(
    areas: Distinct, measure: int, places: Array, chunk: CheckedRows, line: int, again: Array
) -> int | None:
    """Compare repeated cells with those held. A margin that only the repeat has is kept."""
    rows = np.flatnonzero(again)
    at, held = places[rows], areas.flags[measure, places[rows]]
    same = (areas.values[measure, at] == chunk.values[line, rows]) & (held == chunk.flags[line, rows])
    same |= ~has_number(held) & ~has_number(chunk.flags[line, rows])
    if areas.margins is not None and chunk.margins is not None:
        old, new = areas.margins[measure, at], chunk.margins[line, rows]
        same &= (old == new) | np.isnan(old) | np.isnan(new)
        areas.margins[measure, at] = np.fmax(old, new)
    return None if same.all() else int(rows[~same][0])


def _first_names(chunks: list[CheckedRows]) -> tuple[Array, pa.Array]:
    keys = np.concatenate([chunk.name_keys for chunk in chunks])
    names = pa.concat_arrays([chunk.names for chunk in chunks])
    given = np.flatnonzero(to_numpy(pc.binary_length(names)))
    order = given[np.argsort(keys[given], kind="stable")]
    firsts = order[run_starts(keys[order])]
    return keys[firsts], names.take(from_numpy(firsts))


def _conflict(
    query: Query, areas: Distinct, chunks: list[CheckedRows], measure: int, key: np.generic
) -> mr.InputError:
    said: dict[str, str] = {}
    for chunk in (chunk for chunk in chunks if measure in chunk.measures):
        line = chunk.measures.index(measure)
        for row in np.flatnonzero((chunk.keys == key) & (chunk.flags[line] != Flag.ABSENT)):
            flag = Flag(chunk.flags[line, row])
            text = MEANINGS.get(flag, "") + (
                f" {chunk.values[line, row]:,.15g}" if flag <= Flag.AT_MOST else ""
            )
            if chunk.margins is not None and not np.isnan(chunk.margins[line, row]):
                text += f" ± {chunk.margins[line, row]:,.15g}"
            said.setdefault(text.strip(), chunk.source)
    level, code = area_of(key.item())
    [(name, own)] = areas.names_of(np.array([key]), level)
    versions = " but ".join(f"{text} in {source}" for text, source in list(said.items())[:3])
    return mr.InputError(
        f"{area_name(level, code, tidy(name), own=own)} ({level.name} {code}) comes more than once with "
        f"different values: {query.measures[measure]} is {versions}. Are they of different years, or parts "
        "of the area?"
    )
