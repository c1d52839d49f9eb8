"""`keys.encode` for a whole column at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from daskmr.data import arrow_compute as pc
from daskmr.data import columns, keys
from daskmr.data.columns import Array, Column, Strings
from daskmr.data.unordered_keys import encode_any, has_order
from daskmr.errors import JobError

_NUMBER = np.dtype([("tag", "u1"), ("bits", ">u8"), ("rest", "u1")])
_LARGEST_EXACT_INT = 2**53


def encode_column(column: Column, *, any_key: bool = False) -> Strings:
    """The same bytes as `keys.encode` gives for each value, or with `any_key`, as `encode_any` does."""
    if columns.is_arrow(column):
        tag = keys.TEXT if column.type == pa.large_string() else keys.BYTES
        data = column.view(pa.large_binary())
        if not columns.bytes_of(data).all():
            data = pc.replace_substring(data, b"\x00", keys.ESCAPED_NUL)
        return columns.join(tag, data, keys.STRING_END)
    if column.dtype == np.float64:
        return _floats(column)
    if column.dtype == np.int64 and ((column <= _LARGEST_EXACT_INT) & (column >= -_LARGEST_EXACT_INT)).all():
        return _floats(column.astype(np.float64))
    if isinstance(column, columns.Tuples):
        fields = (encode_column(field, any_key=any_key) for field in column.fields)
        return columns.join(keys.TUPLE, *fields, keys.TUPLE_END)
    encoded = list(map(encode_any if any_key else keys.encode, column.tolist()))
    return columns.strings(np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded))


def may_collide(column: Column) -> bool:
    """Whether some of these keys have no order, and so may share their bytes with unequal keys."""
    if isinstance(column, columns.Tuples):
        return any(map(may_collide, column.fields))
    return (
        not columns.is_arrow(column) and column.dtype == object and not all(map(has_order, column.tolist()))
    )


def identities(column: Column, *, any_key: bool = False) -> list[Hashable]:
    """What stands for each key in a dict. Python's own `==` differs from ours for some times and numbers."""
    encoded: list[Hashable] = encode_column(column, any_key=any_key).to_pylist()
    if not (any_key and may_collide(column)):
        return encoded
    pairs = zip(encoded, columns.to_list(column), strict=True)
    return [code if has_order(key) else (code, key) for code, key in pairs]


def inverted(encoded: Strings) -> Strings:
    """Keys that sort the other way."""
    offsets, data = columns.buffers_of(encoded)
    return columns.strings(offsets, ~data)


@contextmanager
def keys_of_step(step: str) -> Iterator[None]:
    """Name the step in any complaint about a key."""
    try:
        yield
    except keys.BadKeyError as error:
        raise JobError(f"{step}: {error}") from None


def _floats(values: Array) -> Strings:
    if np.isnan(values).any():
        raise keys.not_a_number(float("nan"))
    bits = (values + 0.0).view(np.int64)
    encoded = np.zeros(len(values), _NUMBER)
    encoded["tag"] = keys.NUMBER[0]
    encoded["bits"] = (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64)
    return columns.strings(
        np.arange(len(values) + 1, dtype=np.int64) * _NUMBER.itemsize, encoded.view(np.uint8)
    )
