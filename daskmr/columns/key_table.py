"""Numbers for byte strings and ints: in the kernels' hash table, or in a dict until those are compiled."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import groupby, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from daskmr.base import context
from daskmr.columns import arrow_compute as pc
from daskmr.columns import strings
from daskmr.columns.buffers import Array, from_numpy, numbers_of
from daskmr.columns.kernels import groups
from daskmr.columns.kernels.native import if_compiled
from daskmr.columns.kernels.table import HashTable

_ENTRY_BYTES = 200


class KeyTable:
    """Its methods do what those of `kernels/groups.py` do. Without `add`, many threads may call them."""

    def __init__(self) -> None:
        self._hashed: HashTable | None = None
        self._numbers: dict[tuple[int, Any], int] = {}
        self._key_bytes = 0

    def __len__(self) -> int:
        return len(self._numbers if self._hashed is None else self._hashed)

    @property
    def nbytes(self) -> int:
        return _ENTRY_BYTES * len(self) + self._key_bytes if self._hashed is None else self._hashed.nbytes

    def number(self, data: Array, starts: Array, ends: Array, tag: int, *, add: bool) -> tuple[Array, Array]:
        if (hashed := self._for_kernels(len(starts) * add)) is not None:
            return groups.number(hashed, data, starts, ends, tag, add=add)
        numbers, firsts = self._in_python(strings.of_spans(data, starts, ends), tag, add)
        self._key_bytes += int((ends[firsts] - starts[firsts]).sum())
        return numbers, firsts

    def number_ints(self, values: Array, tag: int, *, add: bool) -> tuple[Array, Array]:
        if (hashed := self._for_kernels(len(values) * add)) is not None:
            return groups.number_ints(hashed, values, tag, add=add)
        return self._in_python(from_numpy(values), tag, add)

    def _in_python(self, array: pa.Array, tag: int, add: bool) -> tuple[Array, Array]:
        coded, known, last = pc.call("dictionary_encode", array), self._numbers, len(self) - 1
        keys = zip(repeat(tag), coded.dictionary.to_pylist())
        found = [known.setdefault(key, len(known)) if add else known.get(key, -1) for key in keys]
        numbers = np.array(found, np.int64).take(numbers_of(coded.indices, np.int32))
        return numbers, np.diff(np.maximum.accumulate(np.append(last, numbers))).nonzero()[0]

    def _for_kernels(self, coming: int) -> HashTable | None:
        """Before keys are added, those so far move to a hash table if they can."""
        if self._hashed is None and coming:
            may_not_fit = self.nbytes + _ENTRY_BYTES * coming > context.current().buffer_bytes
            with if_compiled(insist=may_not_fit):
                _load_kernels()
                self._hashed, self._numbers = _hashed(self._numbers), {}
        return self._hashed


def _hashed(keys: Iterable[tuple[int, Any]]) -> HashTable:
    table = HashTable()
    for (tag, kind), run in groupby(keys, lambda key: (key[0], type(key[1]))):
        values = [value for _, value in run]
        if kind is int:
            groups.number_ints(table, np.array(values, np.int64), tag)
        else:
            offsets, data = strings.buffers_of(strings.of_bytes(values))
            groups.number(table, data, offsets[:-1], offsets[1:], tag)
    return table


@cache
def _load_kernels() -> None:
    """A hash table cannot go back to a dict, so it is begun only with every kernel that it may need."""
    _hashed([(0, b"key"), (1, 0)]).grow()
