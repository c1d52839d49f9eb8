"""Rows that a table reader cannot parse."""

from __future__ import annotations

from daskmr.base import context
from daskmr.base.errors import Place, preview


def reject_row(place: Place | None, row: str, error: str) -> None:
    """Set a row aside, or fail the job with the row in the message."""
    task = context.current()
    task.reject(place, row, error if task.max_bad_records else f"{error}\n  record: {preview(row)}")
