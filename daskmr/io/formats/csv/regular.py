"""Large blocks in which every line is a sound row, as nearly all are. Kernels check and split those.

That takes a quarter of the time of Arrow's parser, which reads every other block.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from daskmr.columns.buffers import Array
from daskmr.columns.kernels.csv_fields import copy_cells, field_ends, simple_quotes
from daskmr.columns.kernels.native import if_compiled
from daskmr.io.formats.csv.quotes import Dialect

#: On less than this, the general way is done before a kernel would have loaded.
_KERNEL_BYTES = 2**19


def _text(data: bytes) -> tuple[Array, int, Array]:
    tail = data[len(data) - len(data) % 64 :].ljust(64, b"\n")
    return np.frombuffer(data, np.uint8), len(data), np.frombuffer(tail, np.uint8)


def has_simple_quotes(data: bytes, delimiter: str) -> bool:
    """Whether this is a large block whose quotes stand only round whole fields, and hold no line end."""
    with if_compiled():
        return len(data) >= _KERNEL_BYTES and bool(simple_quotes(*_text(data), ord(delimiter)))
    return False


def regular_columns(
    data: bytes, dialect: Dialect, width: int, wanted: Sequence[int]
) -> list[pa.Array] | None:
    """Some columns of a large block with simple quotes, if every line has `width` fields."""
    if _KERNEL_BYTES <= len(data) < 2**31:
        with if_compiled():
            return _columns(data, dialect, width, wanted)
    return None


def _columns(data: bytes, dialect: Dialect, width: int, wanted: Sequence[int]) -> list[pa.Array] | None:
    text, length, tail = _text(data)
    ends, doubled = np.empty(length + 16, np.int32), np.zeros(1, np.int32)
    rows = field_ends(text, length, tail, ord(dialect.delimiter), dialect.quoted, width, ends, doubled)
    if rows < 0:
        return None
    free, columns = np.empty(length + 32, np.uint8), []
    for column in wanted:
        offsets = np.empty(rows + 1, np.int32)
        size = copy_cells(
            text, length, ends, rows, width, column, dialect.quoted, int(doubled[0]), offsets, free
        )
        buffers, free = [None, pa.py_buffer(offsets), pa.py_buffer(free[:size])], free[size:]
        columns.append(pa.Array.from_buffers(pa.binary(), rows, buffers))
    return columns
