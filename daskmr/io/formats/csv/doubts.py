"""Rows that are sound CSV, but that their writer most likely meant otherwise. The caller must say which."""

from __future__ import annotations

import numpy as np

from daskmr.io.formats.csv.layout import Layout
from daskmr.io.formats.csv.quotes import BACKSLASH, Quotes, escapes_in
from daskmr.io.formats.csv.rows import OPEN_QUOTE, STRAY_QUOTE, RowBlock

_UNQUOTED = "If quotes are plain text in this file, pass quoted=False."
_ESCAPED = 'If backslashes escape quotes, as Spark writes them, pass escape="\\\\".'


def doubts(block: RowBlock, layout: Layout) -> dict[int, str]:
    data, faults = block.data, {}
    if layout.doubts_quotes and block.lines is not None and (tabs := len(layout.names) - 1):
        for row in np.flatnonzero(np.diff(block.lines) > 1).tolist():
            if all(line.count(b"\t") == tabs for line in block.row(row).splitlines() if line):
                faults[row] = (
                    "a quote joins lines that each have the fields of a row. "
                    f"{_UNQUOTED} If it is one row, pass quoted=True."
                )
    if layout.doubts_backslashes and b"\\\\" in data:
        escapes = escapes_in(data)
        doubled = escapes[np.frombuffer(data, np.uint8)[escapes + 1] == BACKSLASH]
        inside = doubled[Quotes(data, layout.dialect).enclose(doubled)]
        fault = (
            "two backslashes stand inside quotes, and Spark writes one so by default. "
            'Pass escape="\\\\", or escape=\'"\' if it was written with that.'
        )
        faults |= dict.fromkeys((np.searchsorted(block.bounds, inside, "right") - 1).tolist(), fault)
    return faults


def advice_on_quotes(fault: str, row: bytes, layout: Layout) -> str:
    """What to add to the message about a bad row."""
    if layout.written_as or not layout.dialect.quoted:
        return ""
    if b'\\"' in row and not layout.dialect.backslashes and "escape=" not in fault:
        return f" {_ESCAPED}"
    return f" {_UNQUOTED}" if fault in (STRAY_QUOTE, OPEN_QUOTE) else ""
