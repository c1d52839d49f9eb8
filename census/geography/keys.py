"""An area's key: its level and code as one value, which sorts it just before the areas inside it."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskmr import columnar

from .levels import NESTED, STATE, SUBDIVISION, Level, by_number

Array = NDArray[Any]
Keys = TypeVar("Keys", int, Array)
_KEY_DIGITS = 16


class AreaRows(NamedTuple):
    """The rows of a batch that are areas of one level."""

    level: Level
    positions: Array
    codes: Array
    """Fixed-width bytes; or, from a Parquet extract, the keys themselves."""
    whole: bool = True
    """False for a geographic component: the urban part of an area, say."""

    def where(self, keep: Array) -> "AreaRows":
        return AreaRows(self.level, self.positions[keep], self.codes[keep], self.whole)

    def states(self) -> Array:
        """Each row's state code, as a number. The level must be one that lies within states."""
        if self.codes.dtype.kind == "i":
            return codes_as_numbers(self.codes, STATE)
        digits = code_bytes(self.codes.astype("S2")) & 0x0F
        return 10 * digits[:, 0] + digits[:, 1]


def code_bytes(codes: Array) -> Array:
    return codes[:, None].view(np.uint8)


def code_slice(codes: Array, start: int, stop: int | None = None) -> Array:
    part = code_bytes(codes)[:, start:stop]
    return part.view(f"S{part.shape[1]}")[:, 0] if part.shape[1] else np.zeros(len(codes), "S1")


def keys_of(rows: AreaRows) -> Array:
    """Keys that sort an area just before the areas inside it.

    A nested area's key is a number: its code, zeros up to 15 digits, and its depth. Any other area's is the
    bytes of its level's number and its code.
    """
    if rows.codes.dtype.kind == "i":
        return rows.codes
    if rows.level.depth is None:
        return np.char.add(rows.level.number.encode(), rows.codes)
    # Eight digits at a time: add neighbouring digits, then pairs, then fours. The padding reads as zeros.
    eights = rows.codes.astype(f"S{_KEY_DIGITS}").view("<u8")
    for mask, factor, shift in (
        (0x0F0F0F0F0F0F0F0F, 10 << 8 | 1, 8),
        (0x00FF00FF00FF00FF, 100 << 16 | 1, 16),
        (0x0000FFFF0000FFFF, 10000 << 32 | 1, 32),
    ):
        eights &= np.uint64(mask)
        eights *= np.uint64(factor)
        eights >>= np.uint64(shift)
    halves = eights.view(np.int64)
    return halves[::2] * 10**8 + halves[1::2] + rows.level.depth


def depths_of(keys: Array) -> Array:
    return keys - keys // 10 * 10  # NumPy divides by a constant far faster than it takes a remainder.


def key_within(keys: Keys, level: Level) -> Keys:
    """The key of the area at `level` that holds each nested area."""
    assert level.depth is not None
    unit = 10 ** (_KEY_DIGITS - level.width)
    return keys // unit * unit + level.depth


def codes_as_numbers(keys: Array, level: Level) -> Array:
    """The code of the area at `level` that holds each nested area."""
    return keys // 10 ** (_KEY_DIGITS - level.width)


def area_of(key: int | bytes) -> tuple[Level, str]:
    """The level and code that a key stands for."""
    if isinstance(key, bytes):
        return by_number(key[:3].decode()), key[3:].decode()
    level = (*NESTED, SUBDIVISION)[key % 10]
    return level, f"{key:0{_KEY_DIGITS}}"[: level.width]


def codes_as_arrow(keys: Array) -> tuple[pa.Array, pa.Array]:
    """Each key's level number and code, as Arrow text."""
    if keys.dtype.kind == "S":
        held = keys.tolist()
        numbers, codes = (
            columnar.from_bytes(key[:3] for key in held),
            columnar.from_bytes(key[3:] for key in held),
        )
        return numbers.view(pa.string()), codes.view(pa.string())
    depths = depths_of(keys)
    padded = pc.ascii_lpad(columnar.from_numpy(keys).cast(pa.string()), _KEY_DIGITS, "0")
    present = np.bincount(depths, minlength=len(NESTED))
    cut = [
        pc.binary_slice(padded.view(pa.binary()), 0, level.width)
        if rows
        else pa.nulls(len(keys), pa.binary())
        for level, rows in zip(NESTED, present, strict=True)
    ]
    numbers = columnar.from_text(level.number for level in NESTED).take(columnar.from_numpy(depths))
    return numbers.view(pa.string()), pc.choose(columnar.from_numpy(depths), *cut).view(pa.string())
