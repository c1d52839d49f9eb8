"""Plain values: those on which no built-in operation can run code of the user's."""

from __future__ import annotations

import datetime as dt
import hashlib
import re
import time
from collections import Counter, OrderedDict
from collections.abc import Collection
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import chain
from typing import Any
from urllib.parse import ParseResult, SplitResult
from zoneinfo import ZoneInfo

from daskmr.columns.classes import code_of, field_of, keys_of, traits_of

#: Plain types whose values never change.
SCALARS = frozenset({
    type(None), bool, int, float, str, bytes, range, Decimal, dt.date, dt.datetime, dt.time, dt.timedelta,
    dt.timezone, ParseResult, SplitResult, re.Pattern, re.Match, re.RegexFlag, time.struct_time, ZoneInfo,
    type(dt.date.min.isocalendar()), IPv4Address, IPv6Address, IPv4Network, IPv6Network, object,
})  # fmt: skip

_MAPPINGS = frozenset({dict, Counter, OrderedDict})  # not defaultdict, which a look-up changes
_COLLECTIONS = frozenset({tuple, list, set, frozenset, type({}.keys()), type({}.values())})
_HASH: type = type(hashlib.sha256())
_ITEMS: type = type({}.items())
_CLASSES = (str, int, float, bool, list, tuple, dict, bytes)
BUILT_IN_NAMES = frozenset(chain.from_iterable(map(dir, [*SCALARS, *_MAPPINGS, *_COLLECTIONS])))
_UNCALLED = frozenset({"__init__", "__post_init__", "__annotate__", "__annotate_func__"})


def is_plain_class(kind: type) -> bool:
    """Whether it is an enum, a named tuple or a dataclass with no method that an operation could call."""
    is_known_by_identity = kind.__eq__ is object.__eq__ and not issubclass(kind, Enum)  # type: ignore[comparison-overlap]
    code = None if is_known_by_identity else code_of(kind)
    return code is not None and not any(
        name in BUILT_IN_NAMES or name.startswith("__") for name in code.keys() - _UNCALLED
    )


def is_plain(values: Collection[Any]) -> bool:
    """Whether these are all plain, with all that they hold."""
    seen: set[int] = set()  # a list may hold itself
    while kinds := set(map(type, values)) - SCALARS - {_HASH}:
        inner: list[Any] = []
        of_users = {kind: traits_of(kind) for kind in kinds if is_plain_class(kind)}
        for value in values:
            if (kind := type(value)) not in kinds or id(value) in seen:
                continue
            seen.add(id(value))
            if kind in _MAPPINGS or kind is _ITEMS:
                inner += chain.from_iterable(value if kind is _ITEMS else value.items())
            elif kind in _COLLECTIONS:
                inner += value
            elif kind in of_users and (traits := of_users[kind]) is None:
                inner.append(value._value_)  # a member of an enum
            elif kind in of_users and traits and (keys := keys_of([value], traits)) is not None:
                inner += (field_of(value, key) for key in keys)
            elif not (kind is type and value in _CLASSES):
                return False
        values = inner
    return True
