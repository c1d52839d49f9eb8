"""Plain values: built-in ones, on which no operation can run code of the user's."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter, OrderedDict
from collections.abc import Collection
from decimal import Decimal
from itertools import chain
from typing import Any
from urllib.parse import ParseResult, SplitResult

#: Plain types whose values never change.
SCALARS = frozenset({
    type(None), bool, int, float, str, bytes, range, Decimal, dt.date, dt.datetime, dt.time, dt.timedelta,
    dt.timezone, ParseResult, SplitResult, re.Pattern, re.Match, re.RegexFlag,
})  # fmt: skip

_MAPPINGS = frozenset({dict, Counter, OrderedDict})  # not defaultdict, which a look-up changes
_COLLECTIONS = frozenset({tuple, list, set, frozenset, type({}.keys()), type({}.values()), type({}.items())})
_CLASSES = (str, int, float, bool, list, tuple, dict, bytes)
_MAX_DEPTH = 20


def is_plain(values: Collection[Any], depth: int = 0) -> bool:
    """Whether these are all plain, with all that they hold."""
    kinds = set(map(type, values)) - SCALARS
    if not kinds:
        return True
    inner: dict[int, Any] = {}  # by identity, or a list that holds itself twice would double at each level
    for value in values:
        kind = type(value)
        if kind in _MAPPINGS:
            inner[id(value)] = chain(value, value.values())
        elif kind in _COLLECTIONS:
            inner[id(value)] = value
        elif kind in kinds and not (kind is type and value in _CLASSES):
            return False
    return depth < _MAX_DEPTH and is_plain(list(chain.from_iterable(inner.values())), depth + 1)
