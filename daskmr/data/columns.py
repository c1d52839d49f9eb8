"""Columns: many values of one field, held without a Python object each where that loses nothing.

A column is a NumPy array of int64, float64 or objects, an Arrow array of large strings or large binary, or
`Tuples` of such columns, or a `CustomColumn`.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which costs a quarter of a second in every worker, so
the columnar paths go through the buffer helpers here.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from operator import attrgetter, countOf, itemgetter
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskmr.data import arrow_compute as pc
from daskmr.data.pickling import estimate_bytes, measure_bytes
from daskmr.kernels.native import kernels_are_loaded

Column: TypeAlias = Any
Array: TypeAlias = NDArray[Any]
#: An Arrow array of large binary.
Strings: TypeAlias = Any

#: On fewer rows than this, Arrow is done before a kernel would have loaded.
KERNEL_ROWS = 30_000
#: Once kernels are loaded, they win from this many rows on.
_FEW_ROWS = 2_000

#: About what a dict takes for one field, with its value's object.
_FIELD_BYTES = 64
_NUMBER_CODES: dict[type, tuple[str, Any]] = {int: ("q", np.int64), float: ("d", np.float64)}


@dataclass(frozen=True)
class Tuples:
    """Tuples of one length, as a column for each field. It stands in for an array of objects."""

    fields: list[Column]

    dtype: ClassVar = np.dtype(object)

    def __len__(self) -> int:
        return len(self.fields[0])

    def __getitem__(self, rows: slice) -> Tuples:
        return Tuples([field[rows] for field in self.fields])

    def take(self, rows: Array) -> Tuples:
        return Tuples([take(field, rows) for field in self.fields])

    def tolist(self) -> list[Any]:
        return list(zip(*map(to_list, self.fields), strict=True))


class CustomColumn(ABC):
    """A compact form of some values that would otherwise be objects in the shuffle."""

    dtype: ClassVar = np.dtype(object)
    #: Whether it holds any other kind of column, and so has the say when they are put end to end.
    holds_columns: ClassVar = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice) -> Self: ...

    @abstractmethod
    def take(self, rows: Array) -> Self: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @classmethod
    @abstractmethod
    def concat(cls, columns: Sequence[Self]) -> Self: ...


class IntsAndFloats(CustomColumn):
    """Numbers of both types, as JSON has them. The ints are small enough to be exact as floats."""

    LARGEST_INT = 2**53

    def __init__(self, values: Array, are_ints: Array) -> None:
        self.values, self.are_ints = values, are_ints

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.values[rows], self.are_ints[rows])

    def take(self, rows: Array) -> Self:
        return type(self)(self.values.take(rows), self.are_ints.take(rows))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.are_ints.nbytes

    def tolist(self) -> list[Any]:
        values = self.values.astype(object)
        values[self.are_ints] = self.values[self.are_ints].astype(np.int64)
        return values.tolist()

    @classmethod
    def concat(cls, columns: Sequence[Column]) -> Column:
        each = [one if isinstance(one, cls) else cls._of(one) for one in columns]
        if any(one is None for one in each):
            return _concat_as_objects(columns)
        return cls(*(np.concatenate([getattr(one, name) for one in each]) for name in ("values", "are_ints")))

    @classmethod
    def _of(cls, column: Column) -> Self | None:
        if not isinstance(column, np.ndarray) or column.dtype == object:
            return None
        are_ints = column.dtype == np.int64
        if are_ints and not ((column <= cls.LARGEST_INT) & (column >= -cls.LARGEST_INT)).all():
            return None
        return cls(column.astype(np.float64), np.full(len(column), are_ints))


class Dicts(CustomColumn):
    """Dicts with the same keys in the same order, as the `Tuples` of their values."""

    def __init__(self, names: tuple[str, ...], values: Column) -> None:
        self.names, self.values = names, values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.names, self.values[rows])

    def take(self, rows: Array) -> Self:
        return type(self)(self.names, self.values.take(rows))

    @property
    def nbytes(self) -> int:
        # Blocks are cut by their weight, and these will be objects when they are read.
        return size_of(self.values, thorough=True) + len(self) * len(self.names) * _FIELD_BYTES

    def tolist(self) -> list[Any]:
        return list(map(dict, map(zip, repeat(self.names), self.values.tolist())))

    @classmethod
    def concat(cls, columns: Sequence[Column]) -> Column:
        names = {one.names if isinstance(one, cls) else None for one in columns}
        if len(names) > 1:
            return _concat_as_objects(columns)
        return cls(columns[0].names, concat([one.values for one in columns]))


def pack(values: Sequence[Any]) -> Column:
    """The most compact column from which `to_list` gives back the same values, of the same types."""
    kind = type(values[0]) if values else object
    if countOf(map(type, values), kind) < len(values):
        kind = object
    if kind is tuple and values[0] and countOf(map(len, values), len(values[0])) == len(values):
        return Tuples([pack(list(map(itemgetter(field), values))) for field in range(len(values[0]))])
    try:
        if kind in _NUMBER_CODES:
            code, dtype = _NUMBER_CODES[kind]  # struct converts twice as fast as NumPy
            return np.frombuffer(struct.pack(f"={len(values)}{code}", *values), dtype)
        if kind is str:
            return _packed_strings("\0".join(values).encode(), values).view(pa.large_string())
        if kind is bytes:
            return _packed_strings(b"\0".join(values), values)
    except (struct.error, UnicodeEncodeError):
        pass  # an int past 64 bits, or a lone surrogate
    return objects(values)


def _packed_strings(joined: bytes, values: Sequence[Any]) -> Strings:
    """About as fast as `pa.array`, with no need for pandas."""
    joints = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
    if len(joints) >= len(values):  # some hold a NUL of their own
        return pa.array(values, pa.large_binary())
    offsets = np.concatenate([[0], joints - np.arange(len(joints)), [len(joined) - len(joints)]])
    return strings(offsets, joined.replace(b"\0", b""))


def objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def from_arrow(array: Any) -> Column:
    """A column with the values of any Arrow array."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if not array.null_count:
        if pa.types.is_integer(kind) and kind != pa.uint64():
            return numbers_of(array.cast(pa.int64()), np.int64)
        if pa.types.is_floating(kind):
            return numbers_of(array.cast(pa.float64()), np.float64)
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return array.cast(pa.large_string())
        if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
            return array.cast(pa.large_binary())
    return objects(array.to_pylist())


def is_arrow(column: Column) -> bool:
    return isinstance(column, pa.Array)


def to_list(column: Column) -> list[Any]:
    return column.to_pylist() if is_arrow(column) else column.tolist()


def take(column: Column, rows: Array) -> Column:
    if not is_arrow(column):
        return column.take(rows)
    if len(column) < KERNEL_ROWS or rows.dtype != np.uint32:
        return pc.take_unchecked(column, to_arrow(rows))
    from daskmr.kernels.strings import gather

    return strings(*gather(*buffers_of(column), rows)).view(column.type)


def concat(columns: Sequence[Column]) -> Column:
    if custom := [column for column in columns if isinstance(column, CustomColumn)]:
        return max(custom, key=attrgetter("holds_columns")).concat(columns)
    if len(set(map(_kind_of, columns))) > 1:
        return _concat_as_objects(columns)
    if isinstance(columns[0], Tuples):
        return Tuples(list(map(concat, zip(*(column.fields for column in columns), strict=True))))
    if not is_arrow(columns[0]):
        return np.concatenate(columns)
    # NumPy asks the system for huge pages, which makes this several times as fast as Arrow's own.
    offsets, pieces = np.zeros(sum(map(len, columns)) + 1, np.int64), []
    row = 0
    for column in columns:
        own, data = buffers_of(column)
        pieces.append(data[own[0] : own[-1]])
        np.add(own[1:], offsets[row] - own[0], out=offsets[row + 1 : row + len(own)])
        row += len(column)
    return strings(offsets, np.concatenate(pieces)).view(columns[0].type)


def _concat_as_objects(columns: Sequence[Column]) -> Array:
    return np.concatenate([objects(to_list(column)) for column in columns])


def _kind_of(column: Column) -> Any:
    if isinstance(column, Tuples):
        return len(column.fields)
    return str(column.type) if is_arrow(column) else column.dtype.kind


def size_of(column: Column, *, thorough: bool = False) -> int:
    """Bytes of memory, with the objects that the column points at."""
    if isinstance(column, CustomColumn):
        return column.nbytes
    if isinstance(column, Tuples):
        return sum(size_of(field, thorough=thorough) for field in column.fields)
    if is_arrow(column) or column.dtype != object:
        return int(column.nbytes)
    return measure_bytes(column.tolist()) if thorough else estimate_bytes(column)


def to_arrow(numbers: Array) -> Any:
    """An Arrow view of NumPy numbers."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def numbers_of(array: Any, dtype: Any) -> Array:
    """A NumPy view of Arrow numbers that have no nulls."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + array.offset)[array.offset :]


def strings(offsets: Array, data: Any) -> Strings:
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
        from daskmr.kernels.strings import MOST_FIXED_BYTES, joined

        first, last = varying[0], varying[-1]
        fixed = [b"".join(some) for some in (parts[:first], parts[first + 1 : last], parts[last + 1 :])]
        if max(map(len, fixed)) <= MOST_FIXED_BYTES:
            second = buffers_of(parts[last]) if last > first else None
            return strings(*joined(buffers_of(parts[first]), second, *fixed))
    arrays = [_scalar(part) if isinstance(part, bytes) else part.view(pa.large_binary()) for part in parts]
    return pc.call("binary_join_element_wise", *arrays, _scalar(b""))


@cache
def _scalar(value: bytes) -> Any:
    return strings(np.array([0, len(value)], np.int64), value)[0]


def run_starts(array: Strings) -> Array:
    """The rows that differ from the row before, with row 0."""
    if len(array) >= _FEW_ROWS and kernels_are_loaded():
        from daskmr.kernels.strings import run_starts

        return run_starts(*buffers_of(array))
    changed = pc.call("indices_nonzero", pc.call("not_equal", array[1:], array[:-1]))
    return np.concatenate([np.zeros(1, np.int64), numbers_of(changed, np.int64) + 1])
