"""Checked rows on their way through the shuffle, in buckets of neighbouring counties."""

import pickle
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arrays import Array, decode, from_numpy, run_starts

_COUNTY_CODES_IN_A_BUCKET = 25  # Divides the 1,000 that a state has.
_COUNTY_DIGIT = 10**11


class CheckedRows(NamedTuple):
    """Rows of one table. The arrays of cells have a line for each of `measures`."""

    source: str
    measures: tuple[int, ...]
    keys: Array
    values: Array
    flags: Array
    margins: Array | None
    name_keys: Array
    names: pa.Array

    def pack(self) -> "Packed":
        """Neighbouring codes differ by little and most counts are small, so a row takes about a byte."""
        slim = self._replace(values=_narrowed(self.values))
        if self.keys.dtype.kind == "i":
            slim = slim._replace(keys=np.diff(self.keys, prepend=0))
        raw = pickle.dumps(slim, protocol=5)
        return Packed(pa.compress(raw, "lz4", asbytes=True), len(raw))


class Packed(NamedTuple):
    compressed: bytes
    size: int

    def unpack(self) -> CheckedRows:
        chunk: CheckedRows = pickle.loads(pa.decompress(self.compressed, self.size, "lz4"))
        return chunk._replace(keys=np.cumsum(chunk.keys)) if chunk.keys.dtype.kind == "i" else chunk


def _narrowed(values: Array) -> Array:
    """The same numbers in as few bytes as hold them exactly."""
    if values.size and 0 <= values.min() <= (largest := values.max()):
        narrow = values.astype(np.min_scalar_type(int(largest)))
        return narrow if (narrow == values).all() else values
    return values


def in_buckets(chunks: list[CheckedRows]) -> Iterator[tuple[str, Packed]]:
    """Sort one table's chunks together, and pack them by bucket. An area always gets the same bucket."""
    for nested in (True, False):
        if not (alike := [chunk for chunk in chunks if (chunk.keys.dtype.kind == "i") == nested]):
            continue
        rows = _in_key_order(alike)
        buckets, name_buckets = _buckets(rows.keys), _buckets(rows.name_keys)
        for start, stop in pairwise([*run_starts(buckets), len(buckets)]):
            bucket, span = buckets[start], slice(start, stop)
            named = np.arange(
                np.searchsorted(name_buckets, bucket), np.searchsorted(name_buckets, bucket, "right")
            )
            chunk = rows._replace(
                keys=rows.keys[span] if rows.measures else rows.keys[:0],
                values=rows.values[:, span],
                flags=rows.flags[:, span],
                margins=None if rows.margins is None else rows.margins[:, span],
                name_keys=rows.name_keys[named],
                names=rows.names.take(from_numpy(named)),  # A slice would be pickled with all the others.
            )
            yield f"{bucket:05}" if nested else f"level {decode(bucket)}", chunk.pack()


def _buckets(keys: Array) -> Array:
    """No bucket spans two states: an area outside the chain goes by its level and first two characters."""
    return (
        keys // (_COUNTY_CODES_IN_A_BUCKET * _COUNTY_DIGIT) if keys.dtype.kind == "i" else keys.astype("S5")
    )


def _in_key_order(chunks: list[CheckedRows]) -> CheckedRows:
    keys = np.concatenate([chunk.keys for chunk in chunks])
    order = np.argsort(keys, kind="stable") if (keys[1:] < keys[:-1]).any() else slice(None)
    name_keys = np.concatenate([chunk.name_keys for chunk in chunks])
    name_order = np.argsort(name_keys, kind="stable")
    margins = [chunk.margins for chunk in chunks if chunk.margins is not None]
    return chunks[0]._replace(
        keys=keys[order],
        values=np.hstack([chunk.values for chunk in chunks])[:, order],
        flags=np.hstack([chunk.flags for chunk in chunks])[:, order],
        margins=np.hstack(margins)[:, order] if margins else None,
        name_keys=name_keys[name_order],
        names=pa.concat_arrays([chunk.names for chunk in chunks]).take(from_numpy(name_order)),
    )
