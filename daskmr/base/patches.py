"""Wrapping a function of Python's while tasks need it, and putting it back when the last one ends."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class _Layer:
    wrap: Callable[[Any], Any]
    wrapper: Any
    beneath: Any
    users: int = 0


_lock = threading.RLock()
#: By the id of the wrapper.
_layers: dict[int, _Layer] = {}


@contextmanager
def patched(owner: object, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replace an attribute with `wrap(attribute)`. Blocks that overlap share one wrapper.

    If someone else has wrapped the wrapper meanwhile, theirs stays, and ours beneath it. So outside a task
    a wrapper must only pass calls on.

    >>> import math
    >>> with patched(math, "sqrt", lambda plain: lambda number: -plain(number)):
    ...     math.sqrt(4)
    -2.0
    >>> math.sqrt(4)
    2.0
    """
    with _lock:
        top = getattr(owner, name)
        layer = _layers.get(id(top))
        while layer and layer.wrap is not wrap:
            layer = _layers.get(id(layer.beneath))
        if layer is None:
            layer = _Layer(wrap, wrap(top), top)
            _layers[id(layer.wrapper)] = layer
            setattr(owner, name, layer.wrapper)
        layer.users += 1
    try:
        yield
    finally:
        with _lock:
            layer.users -= 1
            while (unused := _layers.get(id(getattr(owner, name)))) and not unused.users:
                setattr(owner, name, unused.beneath)
                del _layers[id(unused.wrapper)]


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
