"""Taking terms into the totals of their groups, in order.

With a `step` of 0, every row has the first term.
"""

from __future__ import annotations

from daskmr.columns.kernels.native import PlainKernel, Pointer, Word, helper

#: A term is added, or replaces the total if it compares with it like this.
ADD, LESS, NOT_LESS, GREATER, NOT_GREATER = range(5)


@helper
def _replaces(how: int, term: Word, total: Word) -> bool:
    if how <= NOT_LESS:
        return (term < total) == (how == LESS)
    return (term > total) == (how == GREATER)


@PlainKernel
def fold_ints(how: int, codes: Pointer, rows: int, terms: Pointer, step: int, totals: Pointer) -> int:
    for row in range(rows):
        term, group = terms[row * step], codes[row]
        if how == ADD:
            totals[group] += term
        elif _replaces(how, term, totals[group]):
            totals[group] = term
    return 0


@PlainKernel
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
        term, group = terms[row * step], codes[row]
        if how == ADD:
            totals[group] += term
            flags[group] |= term_flags[row * step]
        elif _replaces(how, term, totals[group]):
            totals[group], flags[group] = term, term_flags[row * step]
    return 0


@PlainKernel
def add_exactly(
    codes: Pointer, rows: int, terms: Pointer, totals: Pointer, lost: Pointer, left: Pointer
) -> int:
    """Group n's total is `totals[2 * n] + totals[2 * n + 1]`: a float, and the sum of its rounding errors.

    What even those two cannot hold is put in `left`, with its group in `lost`. Returns how many there are.
    """
    count = 0
    for row in range(rows):
        rest, at = terms[row], 2 * codes[row]
        if abs(rest) < 1e280:  # so that no total overflows
            for part in range(at, at + 2):
                before = totals[part]
                after = totals[part] = before + rest
                taken = after - before
                rest = (before - (after - taken)) + (rest - taken)  # Knuth's two-sum
        if rest != 0:
            lost[count], left[count] = codes[row], rest
            count += 1
    return count


@PlainKernel
def find_leaders(codes: Pointer, rows: int, ranks: Pointer, ties: int, best: Pointer, found: Pointer) -> int:
    """Raise each group's `best`, and note the rows that have it. Returns how many there are.

    A group that has had no row has NaN. Without `ties`, a row that only equals the best is not noted.
    """
    count = kept = 0
    for row in range(rows):
        if not (ranks[row] < best[codes[row]] or (ranks[row] == best[codes[row]] and not ties)):
            best[codes[row]], found[count] = ranks[row], row
            count += 1
    for at in range(count):
        row = found[at]
        if ranks[row] == best[codes[row]]:
            found[kept] = row
            kept += 1
    return kept
