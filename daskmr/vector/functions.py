"""A user's function in a task: on columns where it can be, and in Python for the records that are left."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from daskmr.data.batches import AnyBatch, placed, places_of
from daskmr.data.columns import Array, Column
from daskmr.errors import JobError
from daskmr.vector import usage
from daskmr.vector.batches import TOO_FEW, derived, is_small, vector_of, vector_of_column
from daskmr.vector.compiler.program import Program, UntranslatableError
from daskmr.vector.compiler.source import Sources
from daskmr.vector.compiler.translate import Usage, translate
from daskmr.vector.evaluate import Outcome, evaluate
from daskmr.vector.vectors import UnfitBatchError, Vector, merge, pack

_MOSTLY_UNSURE = "most records fell back"
_UNFIT = "a value is very large, or is changed in place"
_REBOUND = "a variable that it reads is changed by another function"
#: After this many records that mostly fell back, a task stops trying.
_PATIENCE = 20_000


@dataclass(frozen=True)
class Translation:
    """What the driver found out about a function. It travels with the tasks, which translate it again:
    names must stand for what they hold there, after a job's `setup`."""

    #: Its step's number in the plan, and its name.
    label: str
    usage: Usage
    sources: Sources
    #: Why it runs in Python, if it does.
    obstacle: str | None = None

    def __fingerprint__(self) -> object:
        """For the cache. How a function runs changes none of its results."""
        return ()

    def start(self, function: Callable[..., Any]) -> ColumnRunner:
        return ColumnRunner(self, function)


class ColumnRunner:
    """One function in one task."""

    def __init__(self, translation: Translation, function: Callable[..., Any]) -> None:
        self._translation, self._function = translation, function
        self._program: Program | None = None
        self._sure = self._unsure = 0
        #: Why no more batches will run on columns.
        self.obstacle = translation.obstacle

    def on(self, batch: AnyBatch) -> tuple[Vector, Outcome] | None:
        """A batch's records and their outcome, with its counts added. None leaves all of it to the caller."""
        vector = self.records(batch)
        outcome = None if vector is None else self.run(vector)
        return None if vector is None or outcome is None else (vector, outcome)

    def records(self, batch: AnyBatch) -> Vector | None:
        """A batch as a vector. If it cannot be one, it is noted as left to Python."""
        vector = self.obstacle or (TOO_FEW if is_small(batch) else vector_of(batch))
        if isinstance(vector, str):
            self.note_in_python(len(batch), vector)
            return None
        return vector

    def vectors(self, keys: Column, values: Column) -> tuple[Vector, Vector] | str:
        """Two columns of the shuffle, or the reason why they cannot be vectors."""
        first = self.obstacle or vector_of_column(keys)
        second = first if isinstance(first, str) else vector_of_column(values)
        return str(second) if isinstance(first, str) or isinstance(second, str) else (first, second)

    def run(self, *arguments: Vector) -> Outcome | None:
        outcome = self.attempt(*arguments)
        if outcome is None:
            self.note_in_python(len(arguments[0]))
        else:
            outcome.add_counts()
            self.note_on_columns(len(arguments[0]), len(outcome.unsure))
        return outcome

    def attempt(self, *arguments: Vector) -> Outcome | None:
        """`run`, with nothing counted or noted."""
        if not self.obstacle and (program := self._current_program()):
            try:
                return evaluate(program, *arguments)
            except UnfitBatchError:
                self.obstacle = _UNFIT
        return None

    def note_on_columns(self, records: int, unsure: int = 0) -> None:
        usage.note(self._translation.label, usage.ON_COLUMNS, records - unsure)
        usage.note(self._translation.label, usage.FELL_BACK, unsure)
        self._sure, self._unsure = self._sure + records - unsure, self._unsure + unsure
        if self._unsure > max(self._sure, _PATIENCE):
            self.obstacle = _MOSTLY_UNSURE

    def note_in_python(self, records: int, reason: str = TOO_FEW) -> None:
        usage.note(self._translation.label, usage.IN_PYTHON, records, self.obstacle or reason)

    def _current_program(self) -> Program | None:
        known = self._translation
        if self._program is None:
            try:
                self._program = translate(self._function, known.usage, known.sources)
            except UntranslatableError as error:
                self.obstacle = str(error)
        elif not self._program.is_current():
            self.obstacle = _REBOUND
        return None if self.obstacle else self._program


def completed(
    source: AnyBatch, records: Vector, outcome: Outcome, in_python: Callable[[Any, int], Sequence[Any]]
) -> Iterator[AnyBatch]:
    """An outcome's values, with what `in_python(record, row)` gives for each unsure record in its place.

    If that raises, the values before the record are handed on first, so that errors come in input order.
    """
    if not len(outcome.unsure):
        yield derived(source, outcome.values, outcome.records)
        return
    results: list[Sequence[Any]] = []
    try:
        for record, row in zip(records.take(outcome.unsure).tolist(), outcome.unsure.tolist(), strict=True):
            results.append(in_python(record, row))
    except JobError:
        yield _interleaved(source, outcome, results, outcome.unsure[len(results)])
        raise
    yield _interleaved(source, outcome, results, len(records))


def _interleaved(source: AnyBatch, outcome: Outcome, results: list[Sequence[Any]], end: int) -> AnyBatch:
    sure = outcome.records()
    count = int(np.searchsorted(sure, end))
    values, sure = (
        outcome.values if count == len(sure) else outcome.values.take(np.arange(count)),
        sure[:count],
    )
    extra = list(chain.from_iterable(results))
    owners = np.repeat(outcome.unsure[: len(results)], list(map(len, results)))
    rows: Array = np.empty(count + len(extra), np.int64)
    ours, theirs = (
        np.arange(count) + np.searchsorted(owners, sure),
        np.arange(len(extra)) + np.searchsorted(sure, owners),
    )
    rows[ours], rows[theirs] = sure, owners
    try:
        return derived(source, merge(len(rows), [(ours, values), (theirs, pack(extra))]), lambda: rows)
    except RecursionError:  # too deeply nested to take apart
        everything = [*values.tolist(), *extra]
        places = places_of(derived(source, values, lambda: rows))
        return placed([everything[at] for at in np.argsort(np.concatenate([ours, theirs]))], places)
