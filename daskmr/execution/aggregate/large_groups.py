"""Refusing the list of a key's values where it would kill the worker."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from dask.utils import format_bytes

from daskmr.base import context
from daskmr.base.errors import TooLargeError, preview
from daskmr.columns.buffers import Array
from daskmr.columns.sizes import estimate_bytes
from daskmr.columns.vector import Vector
from daskmr.columns.vectors import Lists

#: A list is put together from its pieces, and then a function makes something of it.
_COPIES = 3
#: Making objects takes lists of their fields too, and the allocator keeps some of what was freed.
_OBJECT_COPIES = 2
_SAMPLES = 32


class GroupLimit:
    """For one key. `keys` has only that."""

    def __init__(self, step: str, keys: Vector) -> None:
        self._step, self._keys, self._room = step, keys, context.current().memory_bytes

    def check(self, nbytes: int) -> None:
        """Of what is held of its values so far."""
        if self._room and _COPIES * nbytes > self._room:
            raise self._refusal(f"they take more than {format_bytes(self._room // _COPIES)}")

    def guarded(self, result: Vector) -> Vector:
        """A list that fits on columns, but would not as Python's objects, refuses to become those."""
        if not (self._room and isinstance(result, Lists) and len(items := result.flat) > _SAMPLES):
            return result
        sample = items.take(np.arange(_SAMPLES) * len(items) // _SAMPLES).tolist()
        size = (estimate_bytes(sample) - _shared_bytes(sample)) * len(items) // _SAMPLES
        if _OBJECT_COPIES * size + result.nbytes <= self._room:
            return result
        reason = f"as Python objects its {len(items):,} values would take about {format_bytes(size)}"
        return _OnColumnsOnly(result, lambda: self._refusal(reason))

    def _refusal(self, reason: str) -> TooLargeError:
        return TooLargeError(
            f"{self._step}: the values of key {preview(self._keys.tolist()[0])} do not fit in a worker: "
            f"{reason}. Fold them with foldby or mr.fold_by_key, which keep one state for each key, or use "
            "mr.map_reduce, whose reducer gets them as a stream. Or else give each worker more memory."
        )


def _shared_bytes(records: list[Any]) -> int:
    """Dicts from columns all have the same objects as their keys."""
    return sum(estimate_bytes(list(record)) for record in records if type(record) is dict)


class _OnColumnsOnly(Lists):
    def __init__(self, lists: Lists, refusal: Callable[[], TooLargeError]) -> None:
        vars(self).update(vars(lists))
        self._refusal = refusal

    def take(self, rows: Array) -> Lists:
        return _OnColumnsOnly(super().take(rows), self._refusal)

    def tolist(self) -> list[Any]:
        if len(self):
            raise self._refusal()
        return []
