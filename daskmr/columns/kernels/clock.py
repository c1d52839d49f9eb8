"""Reading the fields of a time from text, by a program that `operations/time_texts.py` writes.

It takes as much as it can at each step and never goes back, so it refuses some texts that Python reads.
"""

from __future__ import annotations

from daskmr.columns.kernels.native import Kernel, Pointer, helper

#: A step is its code, three operands, and how many steps to skip if it fails. With 0 the text is refused.
WIDTH = 5
#: BYTE one, other. SPACES: one or more. NUMBER field, least digits, most digits.
#: FRACTION field, least, most: as microseconds. ZONE field: as seconds.
#: NAME field, first, count: the number from 1 of one of some `names`, in any case.
BYTE, SPACES, NUMBER, FRACTION, ZONE, NAME = range(6)
#: The room for each name: its small letters, and then zeros.
NAME_BYTES = 16


@helper
def _number(data: Pointer, at: int, limit: int) -> tuple[int, int]:
    value = 0
    while at < limit and 48 <= data[at] <= 57:
        value, at = 10 * value + (data[at] - 48), at + 1
    return value, at


@helper
def _zone(data: Pointer, at: int, end: int) -> tuple[int, int]:
    """Z, +HHMM or +HH:MM, and its end or -1."""
    if data[at] == 90:
        return 0, at + 1
    hours, middle = _number(data, at + 1, at + 3)
    first = middle + int(data[middle] == 58)
    minutes, last = _number(data, first, first + 2)
    has_seconds = last < end and 48 <= data[last] <= 58
    is_good = (data[at] == 43 or data[at] == 45) and middle == at + 3 and last == first + 2
    seconds = (3600 * hours + 60 * minutes) * (-1 if data[at] == 45 else 1)
    return seconds, last if is_good and hours < 24 and minutes < 60 and not has_seconds else -1


@helper
def _name(data: Pointer, at: int, names: Pointer, first: int, count: int) -> tuple[int, int]:
    for number in range(count):
        start, size = (first + number) * NAME_BYTES, 0
        while data[at + size] | 32 == names[start + size]:
            size += 1
        if not names[start + size]:
            return number + 1, at + size
    return 0, -1


@Kernel
def parse(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, program: Pointer, length: int, names: Pointer,
    fields: Pointer, unsure: Pointer,
) -> int:  # fmt: skip
    """`fields` has a row for each field. One that a text lacks keeps its value."""
    for row in range(rows):
        at, end, step = starts[row], ends[row], 0
        while step < length and at >= 0:
            code, first, value, stop = program[step], program[step + 1], 0, at
            if code == BYTE:
                stop = at + 1 if data[at] == first or data[at] == program[step + 2] else -1
            elif code == SPACES:
                while stop < end and data[stop] == 32:
                    stop += 1
            elif code <= FRACTION:
                value, stop = _number(data, at, min(at + program[step + 3], end))
                for _ in range(stop - at, 9 if code == FRACTION else 0):
                    value *= 10
                value = value // 1000 if code == FRACTION else value
                stop = stop if stop - at >= program[step + 2] else -1
            elif code == ZONE:
                value, stop = _zone(data, at, end)
            else:
                value, stop = _name(data, at, names, program[step + 2], program[step + 3])
            if at < stop <= end:
                at, step = stop, step + WIDTH
                if code > SPACES:
                    fields[first * rows + row] = value
            elif program[step + 4]:
                step += WIDTH * program[step + 4]
            else:
                at = -1
        unsure[row] = at != end
    return 0
