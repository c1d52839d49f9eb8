"""Sums, least values and greatest values by key, exactly as Python gets them from values in order."""

from __future__ import annotations

import datetime as dt
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskmr.data import columns
from daskmr.data.columns import Array, Column
from daskmr.data.word_table import WordTable
from daskmr.kernels import folds as kernels
from daskmr.vector.compiler.analysis import FoldForm, Update
from daskmr.vector.numbering import Numbering
from daskmr.vector.vectors import (
    CodedTexts,
    Constant,
    Fields,
    Mixed,
    Numbers,
    Texts,
    Vector,
    from_column,
    from_floats,
    pack,
    replaced,
)

_KERNEL_CODES = {
    "add": kernels.ADD, "min": kernels.LESS, "max": kernels.GREATER,
    "late min": kernels.NOT_GREATER, "late max": kernels.NOT_LESS,
}  # fmt: skip


#: The total from which an update gives the term that it takes in.
IDENTITIES = {
    None: None,
    "add": 0,
    "min": math.inf,
    "late min": math.inf,
    "max": -math.inf,
    "late max": -math.inf,
}


UPDATES: dict[Update, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "min": min,
    "max": max,
    "late min": lambda total, term: min(term, total),
    "late max": lambda total, term: max(term, total),
}


def identity_of(form: FoldForm) -> Any:
    slots = [IDENTITIES[update] for update in form.updates]
    return tuple(slots) if form.is_tuple else slots[0]


def as_floats(numbers: Vector) -> Array | None:
    """Ints and floats, the ints perhaps rounded."""
    terms = _terms(numbers)
    return None if terms is None or len(terms.values) < len(numbers) else terms.as_floats()[0]


def can_start(totals: Vector) -> bool:
    return _terms(totals) is not None


def updated(totals: Vector, update: Update, rows: Array, terms: Vector) -> Vector | None:
    """Each total after it takes in the terms of its row, in order. None if that would not be exact."""
    slot, starts, given = _Slot(update), _terms(totals), _terms(terms)
    if starts is None or given is None or not slot.fits(given, starts, len(terms)):
        return None
    slot.add(rows, given, starts, slice(0, len(totals)), np.arange(len(totals)))
    return slot.result(len(totals))


class _Terms(NamedTuple):
    """Ints, or else floats with a flag for those that are floats in Python. One value may stand for all."""

    values: Array
    are_floats: Array | None
    #: The size of the largest int.
    largest: int

    def as_floats(self) -> tuple[Array, Array]:
        if self.are_floats is not None:
            return self.values, self.are_floats
        return self.values.astype(np.float64), np.zeros(len(self.values), np.uint8)


def _terms(vector: Vector) -> _Terms | None:
    vector = pack([vector.value]) if isinstance(vector, Constant) else vector
    parts = list(vector.parts())
    if not all(isinstance(part, Numbers) and part.kind is not bool for _, part in parts):
        return None
    largest = max(
        (part.magnitude for _, part in parts if isinstance(part, Numbers) and part.kind is int),
        default=0,
    )
    if isinstance(vector, Numbers):
        flags = np.ones(len(vector), np.uint8) if vector.kind is float else None
        return _Terms(np.ascontiguousarray(vector.values), flags, largest)
    values, are_floats = np.empty(len(vector), np.float64), np.empty(len(vector), np.uint8)
    for rows, part in parts:
        assert isinstance(part, Numbers)
        values[rows], are_floats[rows] = part.values, part.kind is float
    return _Terms(values, are_floats, largest)


class _Slot:
    """One number for each group.

    Ints and floats mix as floats, for as long as those hold the ints exactly.
    """

    def __init__(self, update: Update) -> None:
        self._update, self._bound = update, 0
        # Group n is at n + 1, and what is to be left out goes to the first entry.
        self._values: Array = np.zeros(1, np.int64)
        self._are_floats: Array | None = None

    def fits(self, terms: _Terms, starts: _Terms, rows: int) -> bool:
        is_mixed = any(flags is not None for flags in (self._are_floats, terms.are_floats, starts.are_floats))
        # A term is found by adding it to 0, which loses the sign of a zero. Only a start of -0.0 would show
        # it.
        has_minus_zero = (
            self._update == "add"
            and starts.are_floats is not None
            and (np.signbit(starts.values) & (starts.values == 0)).any()
        )
        return self._bound_after(terms, starts, rows) < (2**53 if is_mixed else 2**63) and not has_minus_zero

    def _bound_after(self, terms: _Terms, starts: _Terms, rows: int) -> int:
        if self._update == "add":
            return self._bound + starts.largest + terms.largest * rows
        return max(self._bound, starts.largest, terms.largest)

    def add(self, codes: Array, terms: _Terms, starts: _Terms, new: slice, rows: Array | None) -> None:
        """The groups in `new` begin with `starts`, or with those `rows` of it."""
        self._bound = self._bound_after(terms, starts, len(codes))
        if self._are_floats is None and (terms.are_floats is not None or starts.are_floats is not None):
            self._values, self._are_floats = (
                self._values.astype(np.float64),
                np.zeros(len(self._values), np.uint8),
            )
        if new.stop >= len(self._values):
            self._values = _longer(self._values, 2 * new.stop + 1)
            self._are_floats = (
                None if self._are_floats is None else _longer(self._are_floats, len(self._values))
            )
        chosen = rows if rows is not None and len(starts.values) > 1 else 0
        code, step = _KERNEL_CODES[self._update], int(len(terms.values) > 1)
        if self._are_floats is None:
            self._values[1:][new] = starts.values[chosen]
            kernels.fold_ints(code, codes, len(codes), terms.values, step, self._values)
        else:
            self._values[1:][new], self._are_floats[1:][new] = (array[chosen] for array in starts.as_floats())
            kernels.fold_floats(
                code, codes, len(codes), *terms.as_floats(), step, self._values, self._are_floats
            )

    def result(self, groups: int) -> Vector:
        values = self._values[1 : groups + 1]
        if self._are_floats is None:
            return Numbers(values)
        are_ints = self._are_floats[1 : groups + 1] == 0
        return replaced(from_floats(values), are_ints, lambda rows: Numbers(values[rows].astype(np.int64)))


def _longer(values: Array, length: int) -> Array:
    longer = np.empty(length, values.dtype)
    longer[: len(values)] = values
    return longer


class Totals:
    """The states of a fold, for groups that are numbered from 0. `start` is a list of one state, or empty."""

    def __init__(self, form: FoldForm, start: Sequence[Any]) -> None:
        self._form, self._start, self.groups = form, start, 0
        self._slots = {at: _Slot(update) for at, update in enumerate(form.updates) if update}
        self._kept: dict[int, list[Column]] = {at: [] for at, update in enumerate(form.updates) if not update}
        self.nbytes = 0

    def prepare(self, terms: Vector, records: Vector) -> _Addition | None:
        """Some terms in the form that `add` takes, or None if the result would not be exact."""
        given, starts = (
            self._apart(terms),
            self._apart(Constant(self._start[0], len(terms)) if self._start else records),
        )
        if given is None or starts is None or (self._start and self._kept):
            return None
        numbers = {}
        for at, slot in self._slots.items():
            own, first = _terms(given[at]), _terms(starts[at])
            if own is None or first is None or not slot.fits(own, first, len(terms)):
                return None
            numbers[at] = own, first
        return _Addition(numbers, starts)

    def add(self, addition: _Addition, codes: Array, firsts: Array) -> None:
        """`firsts` has the first row of each new group. With no `start`, that row's record is the state."""
        new = slice(self.groups, self.groups + len(firsts))
        self.groups, self.nbytes = new.stop, self.nbytes + 18 * len(firsts) * len(self._slots)
        if not self._start:
            codes[firsts] = -1
        for at, slot in self._slots.items():
            slot.add(codes, *addition.numbers[at], new, firsts)
        for at, pieces in self._kept.items() if len(firsts) else ():
            pieces.append(addition.starts[at].take(firsts).column())
            self.nbytes += columns.size_of(pieces[-1])

    def states(self) -> Vector:
        slots = [
            self._slots[at].result(self.groups) if update else from_column(columns.concat(self._kept[at]))
            for at, update in enumerate(self._form.updates)
        ]
        return Fields(tuple, slots) if self._form.is_tuple else slots[0]

    def _apart(self, states: Vector) -> list[Vector] | None:
        if not self._form.is_tuple:
            return [states]
        states = states.spread() if isinstance(states, Constant) else states
        fits = isinstance(states, Fields) and states.kind is tuple and states.width == len(self._form.updates)
        return states.items if fits and isinstance(states, Fields) else None


class _Addition(NamedTuple):
    #: The terms and the starts of each slot that is updated.
    numbers: dict[int, tuple[_Terms, _Terms]]
    starts: list[Vector]


class KeyedTotals:
    """`Totals` for any number of batches, with each key held once."""

    def __init__(self, form: FoldForm, start: Sequence[Any]) -> None:
        self._totals, self._numbering = Totals(form, start), Numbering()
        self._keys: list[Column] = []
        self._key_bytes = 0
        is_sum = form.updates == ("add",) and not form.is_tuple
        #: For as long as it only counts texts, the word kernel does that.
        self._words = WordTable() if is_sum and (not start or _is(Constant(start[0], 1), 0)) else None
        self._has_start = bool(start)

    def __len__(self) -> int:
        return self._totals.groups if self._words is None else len(self._words)

    @property
    def nbytes(self) -> int:
        counted = 0 if self._words is None else self._words.nbytes
        return self._numbering.nbytes + self._totals.nbytes + self._key_bytes + counted

    def add(self, keys: Vector, terms: Vector, records: Vector) -> bool:
        """Returns False, with nothing changed, if these cannot be folded here."""
        if (words := self._words) is not None:
            is_count = _is(terms, 1) and (self._has_start or _is(records, 1))
            if is_count and isinstance(keys, Texts) and not isinstance(keys, CodedTexts):
                words.add_spans(keys.data, len(keys), keys.most_bytes, *keys.spacing)
                return True
            self._words = None
            if len(words):
                found, counts = words.drain()
                self.add(Texts.from_arrow(found), Numbers(counts), Numbers(counts))
        addition = self._totals.prepare(terms, records) if has_simple_keys(keys) else None
        if addition is None:
            return False
        codes, firsts = self._numbering.number(keys)
        if len(firsts):
            self._keys.append(keys.take(firsts).column())
            self._key_bytes += columns.size_of(self._keys[-1])
        self._totals.add(addition, codes, firsts)
        return True

    def result(self) -> tuple[Column, Vector]:
        """The keys and their states. There must be some."""
        if self._words is not None:
            words, counts = self._words.drain()
            return words.view(pa.large_string()), Numbers(counts)
        return columns.concat(self._keys), self._totals.states()


def _is(vector: Vector, number: int) -> bool:
    return isinstance(vector, Constant) and vector.kind is int and vector.value == number


def has_simple_keys(keys: Vector) -> bool:
    """Whether `Numbering` tells these apart exactly as the shuffle does."""
    if isinstance(keys, Constant):
        return keys.value is None or has_simple_keys(pack([keys.value]))
    if isinstance(keys, Fields):
        return keys.kind is tuple and all(map(has_simple_keys, keys.items))
    if isinstance(keys, Mixed):
        return all(has_simple_keys(part) for _, part in keys.parts())
    return isinstance(keys, Texts | Numbers) or keys.kind is dt.date
