"""Giving equal values equal numbers, from one batch to the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from daskmr.data.columns import Array
from daskmr.kernels import groups
from daskmr.kernels.table import HashTable
from daskmr.vector.vectors import CodedTexts, Constant, Fields, Mixed, Numbers, Texts, Vector, pack

_TEXT, _INT, _FLOAT, _TUPLE, _OTHER = range(5)
_OBJECT_BYTES = 150


class Numbering:
    """Numbers from 0 up. Values get the same one if they are equal in Python, as 1, 1.0 and True are.

    An equal value of another type or size, such as `Decimal(1)`, may get a second number.
    """

    def __init__(self) -> None:
        self._table = HashTable()
        self._of_fields: Numbering | None = None
        self._of_objects: dict[Any, int] = {}

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        inner = 0 if self._of_fields is None else self._of_fields.nbytes
        return self._table.nbytes + inner + _OBJECT_BYTES * len(self._of_objects)

    def number(self, vector: Vector) -> tuple[Array, Array]:
        """Each row's number, and the first row of each new number. Raises TypeError for unhashable values."""
        if isinstance(vector, CodedTexts) and 4 * len(vector.dictionary) <= len(vector):
            return self._by_dictionary(vector)
        if isinstance(vector, Texts):
            return groups.number(self._table, vector.data, vector.starts, vector.ends, _TEXT)
        if isinstance(vector, Constant) and len(vector) > 1:
            codes, firsts = self.number(pack([vector.value]))
            return np.full(len(vector), codes[0]), firsts
        if isinstance(vector, Numbers) and vector.kind is not float:
            return self._fixed(vector.values.astype(np.int64, copy=False), _INT)
        if isinstance(vector, Fields) and vector.kind is tuple:
            if self._of_fields is None:
                self._of_fields = Numbering()
            fields = np.empty((len(vector), vector.width), np.int32)
            for position, item in enumerate(vector.items):
                fields[:, position] = self._of_fields.number(item)[0]
            return self._fixed(fields, _TUPLE)
        return self._in_parts(vector)

    def _by_dictionary(self, vector: CodedTexts) -> tuple[Array, Array]:
        rows = groups.first_rows(vector.codes, len(vector.dictionary))
        used, numbers = vector.codes.take(rows), np.empty(len(vector.dictionary), np.int64)
        numbers[used], firsts = self.number(vector.dictionary.take(used))
        return numbers.take(vector.codes), rows.take(firsts)

    def _in_parts(self, vector: Vector) -> tuple[Array, Array]:
        known, codes = len(self), np.empty(len(vector), np.int64)
        if isinstance(vector, Numbers):
            whole = (np.floor(vector.values) == vector.values) & (np.abs(vector.values) < 2.0**63)
            codes[whole] = self._fixed(vector.values[whole].astype(np.int64), _INT)[0]
            codes[~whole] = self._fixed(vector.values[~whole], _FLOAT)[0]
        elif isinstance(vector, Mixed):
            for rows, part in vector.parts():
                codes[rows] = self.number(part)[0]
        else:
            seen = self._of_objects
            numbers = [seen.setdefault(value, len(seen)) for value in vector.tolist()]
            codes[:] = self._fixed(np.array(numbers, np.int64), _OTHER)[0]
        rows = (codes >= known).nonzero()[0]
        return codes, rows[np.unique(codes[rows], return_index=True)[1]]

    def _fixed(self, values: Array, tag: int) -> tuple[Array, Array]:
        """Number the rows of an array by their bytes."""
        width = values[:1].nbytes
        bounds = np.arange(len(values) + 1) * width
        data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        return groups.number(self._table, data, bounds[:-1], bounds[1:], tag)
