"""The apostrophe that keeps a spreadsheet from running text as a formula, and taking it off again."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from daskmr.base import counters
from daskmr.columns import arrow_compute as pc
from daskmr.columns import strings

GROUP, FORMULAS_ESCAPED = "CSV", "Formulas escaped"
# What starts a formula, also after blanks and in full width. Text that already has an apostrophe before
# one gets another, so that taking one off always gives the text back.
_FORMULA = r"'*(?:[\t\r\n]|[\s\p{Z}\p{C}]*[=+\-@＝＋－＠])"
_NUMBER = r"^[+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


def escaped(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Texts with an apostrophe before each formula. Those are counted."""
    offsets, data = strings.buffers_of(texts)
    if data[offsets[:-1][np.diff(offsets) > 0]].tobytes().isalnum():
        return texts
    risky = pc.and_not(
        pc.match_substring_regex(texts, f"^{_FORMULA}"), pc.match_substring_regex(texts, _NUMBER)
    )
    if not risky.true_count:
        return texts
    counters.increment(GROUP, FORMULAS_ESCAPED, risky.true_count)
    return pc.if_else(risky, strings.join(b"'", texts).view(texts.type), texts)


def unescaped(texts: pa.Array) -> pa.Array:
    """The texts that `escaped` was given."""
    if not pc.any(pc.starts_with(texts, "'")).as_py():
        return texts
    return pc.replace_substring_regex(texts, f"^'({_FORMULA})", r"\1", max_replacements=1)
