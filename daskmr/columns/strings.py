"""Arrow's arrays of large binary or large strings, which is what sort keys and lines of text are.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which costs a quarter of a second in every worker, so
these helpers work on the buffers.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from daskmr.columns import arrow_compute as pc
from daskmr.columns.buffers import Array, bounds_of, from_numpy, numbers_of
from daskmr.columns.kernels import strings as kernel
from daskmr.columns.kernels.native import if_compiled, kernels_are_loaded

Strings: TypeAlias = Any

#: On fewer rows than this, Arrow is done before a kernel would have loaded.
KERNEL_ROWS = 30_000
#: Once kernels are loaded, they win from this many rows on.
_FEW_ROWS = 2_000


def of_bytes(values: Sequence[bytes]) -> Strings:
    return of(bounds_of(np.fromiter(map(len, values), np.int64, len(values))), b"".join(values))


def of_texts(values: Sequence[str]) -> Strings:
    """Raises UnicodeEncodeError for a lone surrogate."""
    joined = "\0".join(values).encode()
    joints = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
    if len(joints) >= len(values):  # some hold a NUL of their own
        return of_bytes([value.encode() for value in values]).view(pa.large_string())
    offsets = np.concatenate([[0], joints - np.arange(len(joints)), [len(joined) - len(joints)]])
    return of(offsets, joined.replace(b"\0", b"")).view(pa.large_string())


def of_spans(data: Array, starts: Array, ends: Array) -> Strings:
    """A copy of each `data[start:end]`, made with no kernel."""
    edges, view = np.stack([starts, ends], axis=1, dtype=np.int64).reshape(-1), data.data
    if len(edges) and (edges[:-1] <= edges[1:]).all():
        return pc.take_unchecked(of(edges, data), from_numpy(np.arange(0, len(edges), 2)))
    return of_bytes([view[start:end].tobytes() for start, end in zip(starts.data, ends.data, strict=True)])


def of_fixed_width(values: Array) -> Strings:
    """The bytes of each item of an array."""
    return of(np.arange(len(values) + 1, dtype=np.int64) * values.itemsize, values.view(np.uint8))


def take(array: Strings, rows: Array) -> Strings:
    if len(array) >= KERNEL_ROWS and rows.dtype == np.uint32:
        with if_compiled():
            return of(*kernel.gather(*buffers_of(array), rows)).view(array.type)
    return pc.take_unchecked(array, from_numpy(rows))


def concat(arrays: Sequence[Strings]) -> Strings:
    # NumPy asks the system for huge pages, which makes this several times as fast as Arrow's own.
    offsets, pieces = np.zeros(sum(map(len, arrays)) + 1, np.int64), []
    row = 0
    for array in arrays:
        own, data = buffers_of(array)
        pieces.append(data[own[0] : own[-1]])
        np.add(own[1:], offsets[row] - own[0], out=offsets[row + 1 : row + len(own)])
        row += len(array)
    return of(offsets, np.concatenate(pieces)).view(arrays[0].type)


def of(offsets: Array, data: Any) -> Strings:
    """The strings `data[offsets[i]:offsets[i + 1]]`, with no copy. Offsets are int64."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def buffers_of(array: Strings) -> tuple[Array, Array]:
    """The offsets and bytes of strings, as read-only views. The first offset may be above 0."""
    width = np.int32 if array.type in (pa.string(), pa.binary()) else np.int64
    _, offsets, data = array.buffers()
    views: tuple[Array, Array] = (
        np.frombuffer(offsets, width, array.offset + len(array) + 1)[array.offset :],
        np.frombuffer(data or b"", np.uint8),
    )
    for view in views:
        view.flags.writeable = False  # Numba would compile a kernel twice, once for each kind of array
    return views


def bytes_of(array: Strings) -> Array:
    """All the bytes of large strings, end to end."""
    offsets, data = buffers_of(array)
    return data[offsets[0] : offsets[-1]]


def join(*parts: Strings | bytes) -> Strings:
    """Join strings row by row. A `bytes` part stands in every row."""
    varying = [at for at, part in enumerate(parts) if not isinstance(part, bytes)]
    if len(varying) <= 2 and len(parts[varying[0]]) >= _FEW_ROWS and kernels_are_loaded():
        first, last = varying[0], varying[-1]
        fixed = [b"".join(some) for some in (parts[:first], parts[first + 1 : last], parts[last + 1 :])]
        if max(map(len, fixed)) <= kernel.MOST_FIXED_BYTES:
            second = buffers_of(parts[last]) if last > first else None
            with if_compiled():
                return of(*kernel.joined(buffers_of(parts[first]), second, *fixed))
    arrays = [_scalar(part) if isinstance(part, bytes) else part.view(pa.large_binary()) for part in parts]
    return pc.call("binary_join_element_wise", *arrays, _scalar(b""))


@cache
def _scalar(value: bytes) -> Any:
    return of(np.array([0, len(value)], np.int64), value)[0]


def run_starts(array: Strings) -> Array:
    """The rows that differ from the row before, with row 0."""
    if len(array) >= _FEW_ROWS and kernels_are_loaded():
        with if_compiled():
            return kernel.run_starts(*buffers_of(array))
    changed = pc.call("indices_nonzero", pc.call("not_equal", array[1:], array[:-1]))
    return np.concatenate([np.zeros(1, np.int64), numbers_of(changed, np.int64) + 1])


def order_of(array: Strings) -> Array:
    """The rows in the order of their bytes. Equal rows keep the order that they have."""
    size = len(array)
    if size >= KERNEL_ROWS:
        order = np.arange(size, dtype=np.uint32)
        spare = np.empty(size, np.uint64), np.empty(size, np.uint32), np.empty(size, np.uint64)
        with if_compiled():
            kernel.argsort(*buffers_of(array), order, *spare)
            return order
    return numbers_of(pc.call("sort_indices", array), np.int64)
