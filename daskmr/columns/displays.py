"""Making a dict for each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

#: Python builds a display of up to so many items in one step, at half the cost of `dict(zip(...))`.
_MOST_ITEMS = 15


def dicts_of(keys: tuple[Any, ...], columns: Sequence[list[Any]]) -> list[dict[Any, Any]]:
    """There is a column for each key, and at least one."""
    rows = zip(*columns, strict=True)
    if len(keys) <= _MOST_ITEMS:
        return _display(len(keys))(rows, *keys)
    return list(map(dict, map(zip, repeat(keys), rows)))


@lru_cache
def _display(width: int) -> Callable[..., list[dict[Any, Any]]]:
    keys, values = ("".join(f"{name}{at}, " for at in range(width)) for name in "kv")
    items = ", ".join(f"k{at}: v{at}" for at in range(width))
    return eval(f"lambda rows, {keys}: [{{{items}}} for {values} in rows]")
