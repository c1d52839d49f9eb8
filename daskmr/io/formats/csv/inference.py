"""Which texts an inferred type may take: only those that say no more than their values do."""

from __future__ import annotations

from decimal import Decimal

import numpy as np
import pyarrow as pa

from daskmr.columns import arrow_compute as pc
from daskmr.columns.buffers import from_numpy, to_numpy

_WHOLE = r"(0|[1-9]\d*)"
_DATE = r"\d{4}-\d\d-\d\d"
_MOMENT = rf"{_DATE}[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
# A zero or a plus at the start marks a code or a telephone number, and so does a bare exponent, as in 12E3.
_PATTERNS = {
    pa.int64(): r"0|-?[1-9]\d*",
    pa.float64(): rf"-?{_WHOLE}(\.\d+([eE][+-]?\d{{1,3}})?|[eE][+-]\d{{1,3}})?|-?inf|nan|NaN",
    pa.bool_(): "(?i:true|false)",
    pa.date32(): _DATE,
    pa.timestamp("us"): _MOMENT,
    pa.timestamp("us", "UTC"): rf"{_MOMENT}(Z|\+00(:?00)?)",
}
#: In the order in which they are tried.
TYPES = tuple(_PATTERNS)
#: A float holds any number of fifteen digits, unless its exponent is extreme.
_MAY_ROUND = r"[\d.]{16}|[eE][+-]?\d{3}"


def keeps_value(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """For each text, whether it is such a value and nothing more. Null stays null."""
    kept = pc.match_substring_regex(texts, f"^(?:{_PATTERNS[kind]})$")
    if kind != pa.float64():
        return kept
    doubted = pc.and_(kept, pc.match_substring_regex(texts, _MAY_ROUND))
    if not doubted.true_count:
        return kept
    is_exact = np.ones(len(texts), bool)
    is_exact[to_numpy(pc.indices_nonzero(doubted))] = list(map(_is_float, texts.filter(doubted).to_pylist()))
    return pc.and_(kept, from_numpy(is_exact))


def may_mark_thousands(texts: pa.ChunkedArray) -> bool:
    """Whether there are points, and each may be as in 7.000. Semicolons go with that way of writing."""
    pointed = texts.filter(pc.match_substring(texts, "."))
    return bool(pc.all(pc.match_substring_regex(pointed, r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$")).as_py())


def _is_float(text: str) -> bool:
    """Whether it is a float's shortest form, or its first seventeen digits, as C writes it."""
    value = float(text)
    if text.lstrip("-").isdigit():  # an identifier, more likely than not
        return abs(int(text)) <= 2**53
    shortest = repr(value)
    return text == shortest or Decimal(text) in (Decimal(shortest), Decimal(f"{value:.17g}"))
