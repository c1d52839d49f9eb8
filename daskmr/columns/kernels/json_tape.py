"""Checking JSON, and noting where each value is, without making any of them.

The tape has a node for each value, in the order of the text, so a container's children follow it. A text that
`json.loads` might refuse, or read in a way of its own, gets no nodes.
"""

from __future__ import annotations

import numpy as np

from daskmr.columns.kernels.intrinsics import (
    below_mask,
    equal_mask,
    load_little_endian,
    range_mask,
    store_little_endian,
    trailing_zeros,
)
from daskmr.columns.kernels.native import U64, Kernel, Pointer, helper
from daskmr.columns.kernels.spans import order_of

#: A node's entries: its kind, its text, its key's text in an object, and the node after its last descendant.
KIND, START, END, KEY_START, KEY_END, AFTER = range(6)
NODE = 6
OBJECT, ARRAY, STRING, ESCAPED_STRING, INT, FLOAT, TRUE, FALSE, NULL = range(9)

_ESCAPES = np.array([byte in b'"\\/bfnrt' for byte in range(256)])
_MAX_DEPTH = 64
# Python can be set to refuse ints of over 640 digits.
_MAX_NUMBER_BYTES = 600
_TRUE, _NULL, _FALSE = (U64(int.from_bytes(word, "little")) for word in (b"true", b"null", b"false"))


@helper
def _skip_spaces(data: Pointer, at: int, end: int) -> int:
    while (
        data[at] <= 32 and at < end and (data[at] == 32 or data[at] == 9 or data[at] == 10 or data[at] == 13)
    ):
        at += 1
    return at


@helper
def _skip_digits(data: Pointer, at: int, end: int) -> int:
    """The end of a run of digits, or past `end` if there is none."""
    start, length = at, 64
    while at < end and length == 64:
        length = trailing_zeros(~range_mask(data, at, 48, 10))
        at = min(at + length, end)
    return at if at > start else end + 1


@helper
def _string(data: Pointer, specials: Pointer, at: int, end: int) -> tuple[int, int]:
    """From after an opening quote to after the closing one, or past `end` at a fault. Also the kind."""
    kind = STRING
    while at < end:
        special = load_little_endian(specials, at >> 3) >> U64(at & 7)
        if not special:
            at += 56
            continue
        at += trailing_zeros(special)
        if data[at] == 34:
            return at + 1, kind
        kind, code = ESCAPED_STRING, data[at + 1]
        if data[at] != 92:
            break
        if code == 117:  # \u and four hexadecimal digits
            for digit in range(at + 2, at + 6):
                if not (48 <= data[digit] <= 57 or 97 <= data[digit] | 32 <= 102):
                    return end + 1, kind
        elif not _ESCAPES[code]:
            break
        at += 2
    return end + 1, kind


@helper
def _scalar(data: Pointer, specials: Pointer, at: int, end: int) -> tuple[int, int]:
    """The end of a value that is no container, or past `end` at a fault. Also its kind."""
    if data[at] == 34:
        return _string(data, specials, at + 1, end)
    if data[at] > 57:
        word = load_little_endian(data, at)
        if word & U64(2**32 - 1) == _NULL:
            return at + 4, NULL
        if word & U64(2**32 - 1) == _TRUE:
            return at + 4, TRUE
        return at + 5 if word & U64(2**40 - 1) == _FALSE else end + 1, FALSE
    start, kind = at, INT
    at += int(data[at] == 45)
    at = at + 1 if data[at] == 48 else _skip_digits(data, at, end)
    if at < end and data[at] == 46:
        at, kind = _skip_digits(data, at + 1, end), FLOAT
    if at < end and data[at] | 32 == 101:
        at, kind = _skip_digits(data, at + 1 + int(data[at + 1] == 43 or data[at + 1] == 45), end), FLOAT
    return at if at - start <= _MAX_NUMBER_BYTES else end + 1, kind


@helper
def _document(data: Pointer, specials: Pointer, at: int, end: int, tape: Pointer, node: int) -> int:
    """Write one text's nodes from `node` on. Returns the node after them, or -1."""
    parent, depth, in_object = -1, 0, False  # while a container is open, its AFTER holds its own parent
    while True:
        at = _skip_spaces(data, at, end)
        if in_object:
            if data[at] != 34:
                return -1
            tape[node + KEY_START] = at + 1
            at, kind = _string(data, specials, at + 1, end)
            tape[node + KEY_END] = at - 1
            at = _skip_spaces(data, at, end)
            if at >= end or kind != STRING or data[at] != 58:
                return -1
            at = _skip_spaces(data, at + 1, end)
        if at >= end:
            return -1
        tape[node + START] = at
        if data[at] | 32 == 123:  # { or [
            in_object = data[at] == 123
            tape[node + KIND], tape[node + AFTER] = OBJECT if in_object else ARRAY, parent
            parent, node, depth = node, node + NODE, depth + 1
            at = _skip_spaces(data, at + 1, end)
            if depth > _MAX_DEPTH:
                return -1
            if data[at] != (125 if in_object else 93):
                continue
        else:
            at, kind = _scalar(data, specials, at, end)
            tape[node + KIND], tape[node + END], tape[node + AFTER] = kind, at, node + NODE
            node += NODE
        while True:
            at = _skip_spaces(data, at, end)
            if parent < 0 or at >= end:
                return node if parent < 0 and at == end else -1
            at += 1
            if data[at - 1] == 44:
                break
            if data[at - 1] != (125 if in_object else 93):
                return -1
            closed, parent, depth = parent, tape[parent + AFTER], depth - 1
            tape[closed + END], tape[closed + AFTER] = at, node
            in_object = parent >= 0 and tape[parent + KIND] == OBJECT


@Kernel
def scan(
    data: Pointer, starts: Pointer, ends: Pointer, rows: int, size: int, specials: Pointer,
    tape: Pointer, room: int, roots: Pointer,
) -> int:  # fmt: skip
    """Note each span's first node, or -1. Returns -1 if the tape has no room.

    `specials` gets a bit for each of the data's `size` bytes, set where a string cannot simply go on.
    """
    for at in range(0, size - 63, 64):
        special = equal_mask(data, at, 34) | equal_mask(data, at, 92) | below_mask(data, at, 32)
        store_little_endian(specials, at >> 3, special)
    node = 0
    for row in range(rows):
        if node + NODE * ((ends[row] - starts[row]) // 2 + _MAX_DEPTH + 2) > room:
            return -1
        after = _document(data, specials, starts[row], ends[row], tape, node)
        roots[row] = node if after >= 0 else -1
        node = max(node, after)
    return node


@Kernel
def member(
    data: Pointer, tape: Pointer, objects: Pointer, rows: int,
    keys: Pointer, key_starts: Pointer, key_ends: Pointer, step: int, found: Pointer,
) -> int:  # fmt: skip
    """Note each object's last member with its key, or -1. A `step` of 0 repeats the first key."""
    for row in range(rows):
        node, last, after = objects[row] + NODE, -1, tape[objects[row] + AFTER]
        key, size = key_starts[row * step], key_ends[row * step] - key_starts[row * step]
        while node < after:
            start = tape[node + KEY_START]
            if tape[node + KEY_END] - start == size and order_of(data, start, size, keys, key, size) == 0:
                last = node
            node = tape[node + AFTER]
        found[row] = last
    return 0


@Kernel
def elements(tape: Pointer, arrays: Pointer, rows: int, offsets: Pointer, found: Pointer) -> int:
    """Note the children of each array or object, one after another."""
    count = offsets[0] = 0
    for row in range(rows):
        node = arrays[row] + NODE
        while node < tape[arrays[row] + AFTER]:
            found[count], node = node, tape[node + AFTER]
            count += 1
        offsets[row + 1] = count
    return count
