"""Which bytes of a CSV file are inside quotes, found exactly from any line of it.

A line starts either inside a quoted field or outside one. What a run of quotes does to that depends only on
its length and on the byte before it:

- a run of even length changes nothing, since it is escaped quotes or an empty field;
- an odd run after a delimiter or line end opens a field if none is open, and otherwise closes it;
- an odd run anywhere else closes the open field, or is plain text, as in `5" nail`. Either way none is open.

So any stretch of lines has an `Effect` that is found without knowing what came before it, and the effects
of a file's splits, taken in order, say how each split starts.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from daskmr.columns.buffers import Array

QUOTE, LF, CR, SPACE, BACKSLASH = b'"\n\r \\'


class Dialect(NamedTuple):
    """How fields are set apart."""

    delimiter: str
    #: Whether spaces after a delimiter belong to it.
    spaced: bool = False
    #: Whether a quote can open a field. If not, quotes are plain text.
    quoted: bool = True
    #: Whether, inside quotes, a backslash escapes a quote or another backslash, as Spark writes them.
    backslashes: bool = False

    def has_escapes(self, data: bytes) -> bool:
        return self.backslashes and self.quoted and b"\\" in data

    def has_quotes(self, data: bytes) -> bool:
        return self.quoted and b'"' in data


class Effect(NamedTuple):
    """Whether a quoted field is open after some lines. Index it by whether one was open before them."""

    from_outside: bool = False
    from_inside: bool = True

    def then(self, later: Effect) -> Effect:
        return Effect(later[self.from_outside], later[self.from_inside])


class Quotes:
    """The runs of quotes in lines that start outside a field."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        codes = np.frombuffer(data, np.uint8)
        quotes = unescaped_quotes(data) if dialect.backslashes else np.flatnonzero(codes == QUOTE)
        apart = np.ones(len(quotes) + 1, bool)
        apart[1:-1] = np.diff(quotes) != 1
        firsts, self._lasts = quotes[apart[:-1]], quotes[apart[1:]]
        ends_field = np.zeros(256, bool)
        ends_field[[ord(dialect.delimiter), LF, CR]] = True
        odd = (self._lasts - firsts) & 1 == 0
        leading = ends_field[codes[firsts - 1]] | (firsts == 0)
        if dialect.spaced:
            leading |= (firsts > 0) & _spaces_after(codes, codes == ord(dialect.delimiter))[firsts - 1]
        toggles, resets = np.cumsum(odd & leading), odd & ~leading
        #: Whether a field is open before each run, and after the last.
        self._inside = np.zeros(len(firsts) + 1, bool)
        self._inside[1:] = (toggles - np.maximum.accumulate(toggles * resets)) & 1
        left_open = bool(self._inside[-1])
        self.effect = Effect(left_open, left_open if resets.any() else not left_open)
        closing = self._lasts[np.where(self._inside[:-1], odd, leading & ~odd)]
        #: Closing quotes that more text follows.
        self.strays = closing[~ends_field[codes.take(closing + 1, mode="clip")] & (closing + 1 < len(codes))]

    def enclose(self, positions: Array) -> Array:
        """For some bytes that are not quotes, whether each is inside a field."""
        return self._inside[np.searchsorted(self._lasts, positions)]


def escapes_in(data: bytes) -> Array:
    """The backslashes that escape the next byte: the first of a run, the third, and so on."""
    found = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == BACKSLASH)
    firsts = np.maximum.accumulate(np.where(np.diff(found, prepend=-2) == 1, 0, found))
    return found[(found - firsts) & 1 == 0]


def unescaped_quotes(data: bytes) -> Array:
    is_quote = np.frombuffer(data, np.uint8) == QUOTE
    if b"\\" in data:
        is_quote[escapes_in(data) + 1] = False
    return np.flatnonzero(is_quote)


def without_escapes(data: bytes, dialect: Dialect) -> bytes:
    """The same rows as most programs write them, with quotes doubled. Outside quotes a backslash is text."""
    if not dialect.has_escapes(data):
        return data
    codes, escapes = np.frombuffer(data, np.uint8).copy(), escapes_in(data)
    escapes = escapes[Quotes(data, dialect).enclose(escapes)]
    escaped = codes[escapes + 1]
    codes[escapes[escaped == QUOTE]] = QUOTE
    return np.delete(codes, escapes[escaped == BACKSLASH]).tobytes()


def separators(data: bytes, dialect: Dialect) -> tuple[Array, Array]:
    """Where the delimiters between fields are, and whether each byte is a space that belongs to one."""
    codes = np.frombuffer(data, np.uint8)
    is_delimiter = codes == ord(dialect.delimiter)
    if dialect.has_quotes(data):
        found = np.flatnonzero(is_delimiter)
        is_delimiter[found[Quotes(data, dialect).enclose(found)]] = False
    spaces = _spaces_after(codes, is_delimiter) if dialect.spaced else np.zeros(len(codes), bool)
    return np.flatnonzero(is_delimiter), spaces


def _spaces_after(codes: Array, is_delimiter: Array) -> Array:
    """Whether each byte is in a run of spaces that follows one of some delimiters."""
    is_space = (codes == SPACE) & ~is_delimiter
    last_other = np.maximum.accumulate(np.where(is_space, 0, np.arange(len(codes), dtype=np.int32)))
    return is_space & is_delimiter[last_other]
