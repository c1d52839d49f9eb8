"""Rejected records, counted by cause."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypedDict

from daskmr.base.context import Reject
from daskmr.base.errors import shortened
from daskmr.base.redaction import redacted

MOST_CAUSES = 20
_OTHERS = "other causes"
_MAX_LENGTH = 300
# What differs from one record to the next: quoted text and numbers.
_PARTICULARS = re.compile(r"""(?<!\w)b?(?:'[^']*'|"[^"]*")|\b(?:0x[0-9A-Fa-f]+|\d[\d,]*\b)""")


class RejectCause(TypedDict):
    cause: str
    count: int
    #: The whole error of one such record.
    example: str


def causes_of(rejects: Iterable[Reject]) -> list[RejectCause]:
    """
    >>> causes_of(Reject(None, text, f"cannot read {text!r} as a date") for text in "xy")
    [{'cause': 'cannot read … as a date', 'count': 2, 'example': "cannot read 'x' as a date"}]
    """
    errors = (shortened(redacted(reject.error), _MAX_LENGTH) for reject in rejects)
    return merged(RejectCause(cause=_PARTICULARS.sub("…", error), count=1, example=error) for error in errors)


def merged(causes: Iterable[RejectCause]) -> list[RejectCause]:
    """The most common first. Past `MOST_CAUSES`, the rest are counted together."""
    totals: dict[str, RejectCause] = {}
    for one in causes:
        totals.setdefault(one["cause"], {**one, "count": 0})["count"] += one["count"]
    ranked = sorted(totals.values(), key=lambda one: (one["cause"] == _OTHERS, -one["count"]))
    if rest := ranked[MOST_CAUSES:]:
        return [
            *ranked[:MOST_CAUSES],
            {**rest[0], "cause": _OTHERS, "count": sum(one["count"] for one in rest)},
        ]
    return ranked
