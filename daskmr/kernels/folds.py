"""Taking terms into the totals of their groups, in order. Group n is at `totals[n + 1]`.

With a `step` of 0, every row has the first term.
"""

from __future__ import annotations

from daskmr.kernels.native import Kernel, Pointer, Word, helper

#: A term is added, or replaces the total if it compares with it like this.
ADD, LESS, NOT_LESS, GREATER, NOT_GREATER = range(5)


@helper
def _replaces(how: int, term: Word, total: Word) -> bool:
    if how <= NOT_LESS:
        return (term < total) == (how == LESS)
    return (term > total) == (how == GREATER)


@Kernel
def fold_ints(how: int, codes: Pointer, rows: int, terms: Pointer, step: int, totals: Pointer) -> int:
    for row in range(rows):
        term, group = terms[row * step], codes[row] + 1
        if how == ADD:
            totals[group] += term
        elif _replaces(how, term, totals[group]):
            totals[group] = term
    return 0


@Kernel
def fold_floats(
    how: int,
    codes: Pointer,
    rows: int,
    terms: Pointer,
    term_flags: Pointer,
    step: int,
    totals: Pointer,
    flags: Pointer,
) -> int:
    """A flag says that a number is a float in Python, and not an int."""
    for row in range(rows):
        term, group = terms[row * step], codes[row] + 1
        if how == ADD:
            totals[group] += term
            flags[group] |= term_flags[row * step]
        elif _replaces(how, term, totals[group]):
            totals[group], flags[group] = term, term_flags[row * step]
    return 0


@Kernel
def find_leaders(codes: Pointer, rows: int, terms: Pointer, best: Pointer, found: Pointer) -> int:
    """Note the rows whose term is no less than any before it in its group. Returns how many there are."""
    count = 0
    for row in range(rows):
        if terms[row] >= best[codes[row]]:
            best[codes[row]], found[count] = terms[row], row
            count += 1
    return count
