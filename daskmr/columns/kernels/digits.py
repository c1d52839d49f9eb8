"""Numbers to and from their plainest decimal forms. Any other form is marked, and left to Python."""

from __future__ import annotations

import numpy as np

from daskmr.columns.kernels.native import Kernel, Pointer, helper

#: Every int of this many digits fits in 64 bits.
_INT_DIGITS = 18
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_INT_DIGITS + 1)])
#: Marks a float that is plain, but has an exponent, or too many digits for this kernel.
LONG = 2


@helper
def _digits(data: Pointer, position: int, end: int, value: int) -> tuple[int, int]:
    """Append a run of digits to a value. Returns that, and where the run ends."""
    while position < end and 48 <= data[position] <= 57:
        value = 10 * value + (data[position] - 48)
        position += 1
    return value, position


@helper
def _unsigned(data: Pointer, start: int, end: int) -> tuple[int, int, bool]:
    """A span without its spaces and its sign, and whether that was a minus."""
    while start < end and (data[start] == 32 or 9 <= data[start] <= 13):
        start += 1
    while start < end and (data[end - 1] == 32 or 9 <= data[end - 1] <= 13):
        end -= 1
    negative = start < end and data[start] == 45
    return start + int(negative or (start < end and data[start] == 43)), end, negative


@Kernel
def parse_ints(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, values: Pointer, unsure: Pointer
) -> int:
    for row in range(rows):
        start, end, negative = _unsigned(data, starts[row], ends[row])
        value, stop = _digits(data, start, end, 0)
        values[row] = -value if negative else value
        unsure[row] = stop < end or not 0 < end - start <= _INT_DIGITS
    return 0


@Kernel
def parse_floats(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, values: Pointer, unsure: Pointer
) -> int:
    """The digits and the power of ten are both exact floats, so their quotient is rounded correctly."""
    for row in range(rows):
        start, end, negative = _unsigned(data, starts[row], ends[row])
        digits, point = _digits(data, start, end, 0)
        stop, places = point, 0
        if point < end and data[point] == 46:
            digits, stop = _digits(data, point + 1, end, digits)
            places = stop - point - 1
        is_long = point - start + places > _INT_DIGITS or digits > 2**53
        if stop < end and data[stop] | 32 == 101:
            first = stop + 1 + int(data[stop + 1] == 43 or data[stop + 1] == 45)
            if first < end <= first + 2:
                stop, is_long = _digits(data, first, end, 0)[1], True
        unsure[row] = 1 if stop < end or point - start + places == 0 else LONG * int(is_long)
        value = digits / _POWERS_OF_TEN[min(places, _INT_DIGITS)]
        values[row] = -value if negative else value
    return 0


@Kernel
def format_ints(
    values: Pointer,
    rows: int,
    places: int,
    width: int,
    commas: int,
    room: int,
    data: Pointer,
    starts: Pointer,
) -> int:
    """Write each int so that it ends where its `room` in `data` does.

    A point goes before the last `places` digits, and zeros in front make up the `width`.
    """
    for row in range(rows):
        position, rest, count = (row + 1) * room, np.uint64(abs(values[row])), -places
        first = position - width + int(values[row] < 0)
        while rest or count <= 0 or position > first:
            if (places and count == 0) or (commas and count > 0 and count % 3 == 0):
                position -= 1
                data[position] = 44 if count else 46
            position, count = position - 1, count + 1
            data[position], rest = np.uint64(48) + rest % np.uint64(10), rest // np.uint64(10)
        if values[row] < 0:
            position -= 1
            data[position] = 45
        starts[row] = position
    return 0
