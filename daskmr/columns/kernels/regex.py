"""A backtracking matcher for ASCII text, which tries alternatives in the order that Python's `re` does.

A program is instructions of `WIDTH` ints. A set is a position in `sets`. There it has an entry for each
byte, and then `RANGES` ranges that hold the same bytes, each as its lowest and its count. If it needs more,
the first count is `TOO_MANY`. `operations/regex_programs.py` writes both.
"""

from __future__ import annotations

from daskmr.columns.kernels.intrinsics import leading_zeros, range_mask, trailing_zeros
from daskmr.columns.kernels.native import U64, Kernel, Pointer, Word, helper
from daskmr.columns.kernels.spans import first_bits, next_match, order_of

WIDTH = 5
RANGES, TOO_MANY = 4, 254
SET_BYTES = 256 + 2 * RANGES
#: ONE set: a byte of the set.
#: RUN set, least, most, follow: as many as can be, then fewer. `follow` is the set that the next byte must be
#:     in, or -1 if giving bytes back cannot help.
#: LAZY_RUN set, least, most, follow: as few as can be, then more.
#: FORK first, second: go on at one instruction, and if that fails at the other.
#: JUMP to. SAVE mark: note the position. BOUNDARY set: between a byte of the set and any other.
#: AT_START. AT_END newline: at the end, or if `newline` is 1 before a last LF. DONE.
#: LOOK after, negative, back: try the steps up to its LOOKED, `back` bytes earlier, then go on `after` it.
#: AGAIN mark: the text that is between this mark and the next.
ONE, RUN, LAZY_RUN, FORK, JUMP, SAVE, BOUNDARY, AT_START, AT_END, LOOK, LOOKED, AGAIN, DONE = range(13)
#: Where a match may be, and whether more are wanted after it.
MATCH, FULLMATCH, SEARCH, FIND_ALL = range(4)
STACK = 3 * 1024

_FAILED, _GAVE_UP = -1, -2
# Python can be interrupted in a pattern that backtracks for ever, and a kernel cannot.
_MAX_RETRIES = 100_000


@helper
def _members(sets: Pointer, which: int, data: Pointer, at: int) -> Word:
    found = U64(0)
    for entry in range(which + 256, which + SET_BYTES, 2):
        found |= range_mask(data, at, sets[entry], sets[entry + 1])
    return found


@helper
def _skip(sets: Pointer, which: int, inside: bool, data: Pointer, at: int, limit: int) -> int:
    """The end of a run of bytes that are `inside` a set, or that are not."""
    if sets[which + 257] == TOO_MANY:
        while at < limit and (sets[which + data[at]] != 0) == inside:
            at += 1
        return at
    while at < limit:
        members = _members(sets, which, data, at)
        length = trailing_zeros(~members if inside else members)
        at += length
        if length < 64:
            break
    return min(at, limit)


@helper
def _last_member(sets: Pointer, which: int, data: Pointer, at: int, lowest: int) -> int:
    """The last position from `lowest` to `at` whose byte is in a set, or one before `lowest`."""
    while at >= lowest and not sets[which + data[at]]:
        if sets[which + 257] == TOO_MANY:
            at -= 1
        else:
            start = max(at - 63, lowest)
            at = start + 63 - leading_zeros(_members(sets, which, data, start) & first_bits(at + 1 - start))
    return at


@helper
def _attempt(
    program: Pointer, sets: Pointer, data: Pointer, start: int, at: int, end: int, least_end: int,
    marks: Pointer, stack: Pointer,
) -> int:  # fmt: skip
    """Where a match from `at` ends, which is no sooner than `least_end`.

    The stack holds an instruction and two ints for each way back.
    """
    step = top = retries = 0
    while True:
        code, first, good = program[step], program[step + 1], True
        if top == STACK:
            return _GAVE_UP
        if code == ONE:
            good = at < end and sets[first + data[at]] != 0
            at += 1
        elif code <= LAZY_RUN:
            least, most = at + program[step + 2], min(at + program[step + 3], end)
            limit = most if code == RUN else min(least, end)
            at = _skip(sets, first, True, data, at, limit)
            good = at >= least
            if good and program[step + 4] >= 0:
                stack[top], stack[top + 1], stack[top + 2] = step, at, least if code == RUN else most
                top += 3
        elif code == SAVE:
            stack[top], stack[top + 1] = step, marks[first]
            top += 3
            marks[first] = at
        elif code == FORK:
            stack[top], stack[top + 1] = step, at
            top += 3
            step = first - WIDTH
        elif code == JUMP:
            step = first - WIDTH
        elif code == BOUNDARY:
            good = (at > start and sets[first + data[at - 1]] != 0) != (
                at < end and sets[first + data[at]] != 0
            )
        elif code == AT_START:
            good = at == start
        elif code == AT_END:
            good = at == end or (at + first == end and data[at] == 10)
        elif code == LOOK:
            stack[top], stack[top + 1] = step, at
            top, at = top + 3, at - program[step + 3]
            good = at >= start
        elif code == AGAIN:
            size = marks[first + 1] - marks[first]
            good = (
                marks[first] >= 0
                and at + size <= end
                and order_of(data, at, size, data, marks[first], size) == 0
            )
            at += size
        elif code == LOOKED:
            top -= 3
            while program[stack[top]] != LOOK:
                top -= 3
            at, good = stack[top + 1], program[stack[top] + 2] == 0
        elif at >= least_end:
            return at
        else:
            good = False
        step += WIDTH

        while not good:
            retries += 1
            if not top or retries > _MAX_RETRIES:
                return _GAVE_UP if top else _FAILED
            top -= 3
            step, at, bound = stack[top], stack[top + 1], stack[top + 2]
            code = program[step]
            if code == SAVE:
                marks[program[step + 1]] = at
            elif code == FORK:
                step, good = program[step + 2], True
            elif code == LOOK:
                step, good = program[step + 1], program[step + 2] != 0
            else:
                if code == RUN:
                    at = _last_member(sets, program[step + 4], data, at - 1, bound)
                    good = at >= bound
                else:
                    stop = _skip(sets, program[step + 4], False, data, at + 1, min(at + 64, bound))
                    good = at < bound and _skip(sets, program[step + 1], True, data, at, stop) == stop
                    at = stop
                if good:
                    stack[top + 1] = at
                    top += 3
                    step += WIDTH


@Kernel
def run(
    program: Pointer, sets: Pointer, opening: int, needle: Pointer, length: int, mode: int,
    data: Pointer, starts: Pointer, ends: Pointer, rows: int,
    marks: Pointer, width: int, stack: Pointer, found: Pointer, room: int, offsets: Pointer, unsure: Pointer,
) -> int:  # fmt: skip
    """Put each of a match's `width` marks in its own row of `found`. Returns the matches, or -1 if no room.

    A match begins with a byte of the set `opening`, and has the needle in it.
    """
    count = offsets[0] = 0
    for row in range(rows):
        at, end = starts[row], ends[row]
        last, least_end = end if mode >= SEARCH else at, end if mode == FULLMATCH else at
        if length and mode >= SEARCH and next_match(data, at, end, needle, 0, length) < 0:
            unsure[row], last = 0, -1
        for mark in range(width):
            marks[mark] = -1
        while at <= last and not unsure[row]:
            at = _skip(sets, opening, False, data, at, last)
            stop = _attempt(program, sets, data, starts[row], at, end, least_end, marks, stack)
            if stop < 0:
                unsure[row] = stop == _GAVE_UP
                at += 1
                continue
            if count == room:
                return -1
            marks[0], marks[1] = at, stop
            for mark in range(width):
                found[mark * room + count], marks[mark] = marks[mark], -1
            count += 1
            least_end = stop + int(stop == at)  # so that an empty match is found only once
            at = stop if mode == FIND_ALL else last + 1
        offsets[row + 1] = count
    return count
