"""Between Arrow and NumPy without pandas, which `pyarrow.array` and `to_numpy` import (0.3 s a process)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]


def to_numpy(array: pa.Array) -> Array:
    """View numbers or booleans as NumPy's. What stands in the place of a null is undefined."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    letter = (
        "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    )
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def from_numpy(array: Array) -> pa.Array:
    if array.dtype == bool:
        return from_numpy(array.view(np.uint8)).cast(pa.bool_())
    data = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, data])


def from_bytes(cells: Iterable[bytes]) -> pa.Array:
    held = list(cells)
    offsets = np.cumsum([0, *map(len, held)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(held))]
    return pa.Array.from_buffers(pa.binary(), len(held), buffers)


def from_text(cells: Iterable[str]) -> pa.Array:
    return from_bytes(cell.encode(errors="replace") for cell in cells)


def offsets_of(cells: pa.Array) -> Array:
    """Where each cell of a binary array begins in its data, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def as_binary(array: pa.Array) -> pa.Array:
    """Cells of any type as the bytes of their text, with a null as the empty text."""
    if array.type != pa.binary():
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_floating(array.type):  # Cast straight to text, a block's code is 1.001e+13.
            array = array.cast(pa.int64(), safe=False) if _all_whole(array) else array
        array = array.cast(pa.string(), safe=False).view(pa.binary())
    return pc.coalesce(array, from_text([""])[0]) if array.null_count else array


def _all_whole(array: pa.Array) -> bool:
    numbers = to_numpy(array.drop_null())
    return bool(np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all())


def distinct_texts(array: pa.Array) -> tuple[list[bytes], Array]:
    """The distinct cells, and each row's place among them: Python then works once a value, not once a row."""
    if not pa.types.is_dictionary(array.type):
        array = as_binary(array).dictionary_encode()
    texts, places = as_binary(array.dictionary).to_pylist(), to_numpy(array.indices)
    if array.null_count:
        places = np.where(to_numpy(array.is_valid()), places, len(texts))
        texts.append(b"")
    return texts, places


def run_starts(values: Array) -> Array:
    """The positions at which a run of equal values begins."""
    begins = np.ones(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return np.flatnonzero(begins)


def decode(raw: bytes) -> str:
    """Text from the Bureau is UTF-8 (data.census.gov, the API) or Latin-1 (everything older)."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")
