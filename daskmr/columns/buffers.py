"""Between Arrow and NumPy without pandas, which `pyarrow.array` and `to_numpy` import in every worker."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskmr.columns import arrow_compute as pc

Array: TypeAlias = NDArray[Any]


def objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def numbers_of(array: Any, dtype: Any) -> Array:
    """A NumPy view of Arrow numbers that have no nulls."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + array.offset)[array.offset :]


def to_numpy(array: pa.Array) -> Array:
    """A NumPy view of numbers, or a copy of booleans. What stands in the place of a null is undefined."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return bits_of(array, 1)
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return numbers_of(array, f"{letter}{kind.byte_width}")


def bits_of(array: pa.Array, buffer: int) -> Array:
    """Buffer 0 has a bit for each row that is not null. Buffer 1 of booleans has their values."""
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[array.offset // 8 :]
    skipped = array.offset % 8
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(np.bool_)


def from_numpy(array: Array) -> pa.Array:
    """An Arrow view of numbers or booleans."""
    if array.dtype == bool:
        return from_numpy(array.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, buffer])


def from_bytes(cells: Iterable[bytes]) -> pa.Array:
    """A binary array."""
    held = list(cells)
    offsets = np.cumsum([0, *map(len, held)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(held))]
    return pa.Array.from_buffers(pa.binary(), len(held), buffers)


def from_text(cells: Iterable[str]) -> pa.Array:
    """A binary array of UTF-8. `.view(pyarrow.string())` makes it text."""
    return from_bytes(cell.encode(errors="replace") for cell in cells)


def repeated(text: str | None, count: int) -> pa.Array:
    """A string array with the same text, or null, in every row."""
    return (
        pa.nulls(count, pa.string())
        if text is None
        else pa.repeat(from_text([text]).view(pa.string())[0], count)
    )


def offsets_of(cells: pa.Array) -> Array:
    """Where each cell of a binary or string array begins in its data, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def as_binary(array: pa.Array) -> pa.Array:
    """Cells of any type as the bytes of their text, with a null as the empty text."""
    if array.type != pa.binary():
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_floating(array.type) and _all_whole(array):  # or a long code would be 1.001e+13
            array = array.cast(pa.int64(), safe=False)
        array = array.cast(pa.string(), safe=False).view(pa.binary())
    return pc.coalesce(array, from_text([""])[0]) if array.null_count else array


def _all_whole(array: pa.Array) -> bool:
    numbers = to_numpy(array.drop_null())
    return bool((np.abs(numbers) < 2.0**63).all() and (numbers == np.floor(numbers)).all())


def distinct_texts(array: pa.Array) -> tuple[list[bytes], Array]:
    """The distinct cells, and each row's index among them, so that Python can work once for each value."""
    if not pa.types.is_dictionary(array.type):
        array = as_binary(array).dictionary_encode()
    texts, indices = as_binary(array.dictionary).to_pylist(), to_numpy(array.indices)
    if array.null_count:
        indices = np.where(to_numpy(array.is_valid()), indices, len(texts))
        texts.append(b"")
    return texts, indices


def run_starts(values: Array) -> Array:
    """The positions at which a run of equal values begins."""
    begins = np.ones(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return np.flatnonzero(begins)


def bounds_of(sizes: Array) -> Array:
    """Where each of some pieces begins when they are put end to end, and where the last one ends."""
    bounds = np.empty(len(sizes) + 1, np.int64)
    bounds[0] = 0
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def ranges(starts: Array, sizes: Array) -> Array:
    """`range(start, start + size)` for each pair, end to end."""
    bounds = bounds_of(sizes)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)


def scattered(size: int, pieces: Sequence[tuple[Array, Array]]) -> Array:
    """One array of pieces, each given as its rows and their values."""
    whole = np.empty(size, pieces[0][1].dtype)
    for rows, values in pieces:
        whole[rows] = values
    return whole


def inverse(size: int, pieces: Sequence[tuple[Array, object]]) -> Array:
    """Where each row's value is, once pieces that are given with their rows are put end to end."""
    return scattered(size, [(np.concatenate([rows for rows, _ in pieces]), np.arange(size))])


def narrowed(values: Array) -> tuple[int, Array]:
    """Some int64s as their least, and each one's excess over that in as few bytes as it takes."""
    least, greatest = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    excess = np.empty(len(values), np.min_scalar_type(greatest - least))
    return least, np.subtract(values, least, out=excess, casting="unsafe")


def widened(least: int, excess: Array) -> Array:
    return np.add(excess, least, dtype=np.int64, casting="unsafe")
