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
_COLLECTIONS = frozenset({tuple, list, set, frozenset, type({}.keys()), type({}.values())})
_ITEMS: type = type({}.items())
_CLASSES = (str, int, float, bool, list, tuple, dict, bytes)


def is_plain(values: Collection[Any]) -> bool:
    """Whether these are all plain, with all that they hold."""
    seen: set[int] = set()  # a list may hold itself
    while kinds := set(map(type, values)) - SCALARS:
        inner: list[Any] = []
        for value in values:
            if (kind := type(value)) not in kinds or id(value) in seen:
                continue
            seen.add(id(value))
            if kind in _MAPPINGS or kind is _ITEMS:
                inner += chain.from_iterable(value if kind is _ITEMS else value.items())
            elif kind in _COLLECTIONS:
                inner += value
            elif not (kind is type and value in _CLASSES):
                return False
        values = inner
    return True
