"""Arrow's arrays as vectors, and vectors as arrays."""

from __future__ import annotations

import datetime as dt
from functools import partial

import numpy as np
import pyarrow as pa

from daskmr.columns import arrow_compute as pc
from daskmr.columns.arrays import python_values
from daskmr.columns.buffers import Array, bits_of, bounds_of, from_numpy, inverse, numbers_of, to_numpy
from daskmr.columns.instances import as_dicts
from daskmr.columns.kernels import decimals
from daskmr.columns.packing import pack
from daskmr.columns.texts import Bytes, Texts, coded_by
from daskmr.columns.vector import Decimals, Numbers, Times, Vector
from daskmr.columns.vectors import Dicts, Lists, Mixed, from_floats, none_at, replaced, spread
from daskmr.columns.zoned import ZonedTimes, fixed_offset

_NUMBERS = frozenset(
    pa.type_for_alias(name) for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8")
)
_UNITS = ("s", "ms", "us")
#: NumPy's type for each of Arrow's, and its least and greatest value in Python.
_TIMES = {
    pa.date32(): (np.dtype("M8[D]"), dt.date.min, dt.date.max),
    **{pa.timestamp(unit): (np.dtype(f"M8[{unit}]"), dt.datetime.min, dt.datetime.max) for unit in _UNITS},
    **{
        pa.duration(unit): (np.dtype(f"m8[{unit}]"), dt.timedelta(-(10**8)), dt.timedelta(10**8))
        for unit in _UNITS
    },
}
_TIME_TYPES = {dt.date: pa.date32(), dt.datetime: pa.timestamp("us"), dt.timedelta: pa.duration("us")}
_MOST_SCALE = 18


def rows_of(table: pa.Table | pa.RecordBatch) -> Dicts:
    """A column is converted when it is first read."""
    return Dicts(table.schema.names, lambda name: from_arrow(table.column(name)), table.num_rows)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Vector:
    """The vector of `python_values(array)`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.type == pa.string_view():  # which Arrow cannot filter
        array = array.cast(pa.large_string())
    if array.null_count:
        valid = bits_of(array, 0) if array.type in _NUMBERS else to_numpy(pc.call("is_valid", array))
        return replaced(none_at(valid), valid, partial(_without_nulls, array))
    vector = _without_objects(array) if len(array) else None
    return pack(python_values(array)) if vector is None else vector


def _without_objects(array: pa.Array) -> Vector | None:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return coded_by(from_arrow(array.dictionary), to_numpy(array.indices).astype(np.int64, copy=False))
    if kind in _NUMBERS:
        return _numbers(to_numpy(array))
    if types.is_boolean(kind):
        return Numbers(to_numpy(array))
    if kind in (pa.string(), pa.large_string()):
        return Texts.from_arrow(array)
    if kind in (pa.binary(), pa.large_binary()):
        return Bytes(pc.cast(array, pa.large_binary()))
    if kind in _TIMES:
        return _times(array)
    if types.is_timestamp(kind) and kind.tz and kind.unit in _UNITS:
        return _zoned_times(array)
    if types.is_decimal(kind) and 0 <= kind.scale <= _MOST_SCALE:
        return _decimals(array)
    if types.is_list(kind) or types.is_large_list(kind):
        offsets = numbers_of(array.offsets.cast(pa.int64()), np.int64)
        return Lists.of(from_arrow(array.flatten()), offsets - offsets[0])
    if types.is_struct(kind) and len({one.name for one in kind}) == kind.num_fields:
        return Dicts([one.name for one in kind], lambda name: from_arrow(array.field(name)), len(array))
    return None


def _without_nulls(array: pa.Array, rows: Array) -> Vector:
    return _numbers(to_numpy(array).take(rows)) if array.type in _NUMBERS else from_arrow(array.drop_null())


def _numbers(values: Array) -> Vector:
    if values.dtype.kind == "f":
        return from_floats(values.astype(np.float64, copy=False))
    return Numbers(values.astype(np.int64, copy=False))


def _times(array: pa.Array) -> Times | None:
    (dtype, *ends), ticks = _TIMES[array.type], to_numpy(array)
    least, greatest = np.array(ends).astype(dtype).view(np.int64).tolist()
    if int(ticks.min()) < least or int(ticks.max()) > greatest:
        return None
    values = ticks.astype(np.int64, copy=False).view(dtype)
    return Times(values if array.type == pa.date32() else values.astype(f"{dtype.kind}8[us]", copy=False))


def _zoned_times(array: pa.Array) -> ZonedTimes | None:
    zone, utc = pa.lib.string_to_tzinfo(array.type.tz), _times(array.view(pa.timestamp(array.type.unit)))
    if utc is None or (offset := fixed_offset(zone)) is None:
        return None
    shown = _times(from_numpy(utc.ticks + offset).view(pa.timestamp("us")))
    return None if shown is None else ZonedTimes(shown.values, zone, offset)


def _decimals(array: pa.Array) -> Decimals | None:
    if array.type.byte_width <= 8:
        return Decimals(to_numpy(array).astype(np.int64, copy=False), -array.type.scale)
    words = array.type.byte_width // 8
    wide = np.frombuffer(array.buffers()[1], np.int64, words * len(array), 8 * words * array.offset)
    narrowed = Decimals(np.empty(len(array), np.int64), -array.type.scale)
    narrowed.magnitude = decimals.narrow(wide, words, len(array), narrowed.values)
    return narrowed if narrowed.magnitude >= 0 else None


def to_arrow(vector: Vector) -> pa.Array | None:
    """What `array_of(vector.tolist())` gives, if that can be had without the objects."""
    vector = as_dicts(spread(vector))
    if isinstance(vector, Mixed):
        parts = [(rows, part) for rows, part in vector.parts() if part.kind is not type(None)]
        array = to_arrow(parts[0][1]) if len(parts) == 1 else None
        if array is None:
            return None
        return pa.concat_arrays([array, pa.nulls(len(vector) - len(array), array.type)]).take(
            from_numpy(
                inverse(len(vector), sorted(vector.parts(), key=lambda one: one[1] is not parts[0][1]))
            )
        )
    if isinstance(vector, Numbers):
        return from_numpy(vector.values)
    if isinstance(vector, Texts | Bytes):
        return pc.cast(vector.array, pa.string() if vector.kind is str else pa.binary())
    if isinstance(vector, Times):
        ticks = vector.ticks.astype(np.int32) if vector.kind is dt.date else vector.ticks
        return from_numpy(ticks).view(_TIME_TYPES[vector.kind])
    if isinstance(vector, ZonedTimes):
        return from_numpy(vector.utc_ticks).view(pa.timestamp("us", pa.lib.tzinfo_to_string(vector.zone)))
    if isinstance(vector, Decimals):
        digits = len(str(Decimals(vector.values, 0).magnitude))
        wide = np.stack([vector.values, vector.values >> 63], axis=1)
        kind = pa.decimal128(max(digits, -vector.exponent), -vector.exponent)
        return pa.Array.from_buffers(kind, len(vector), [None, pa.py_buffer(wide)])
    if isinstance(vector, Lists) and (items := to_arrow(vector.flat)) is not None:
        return pa.ListArray.from_arrays(from_numpy(bounds_of(vector.sizes).astype(np.int32)), items)
    if isinstance(vector, Dicts) and vector.keys:
        arrays = list(map(to_arrow, vector.items))
        return None if any(one is None for one in arrays) else pa.StructArray.from_arrays(arrays, vector.keys)
    return None
