"""A user's function in a task: on columns for as long as that works, and with a count of what ran where."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from daskmr.columns.batches import AnyBatch
from daskmr.columns.vector import UnfitBatchError, Vector
from daskmr.expressions import usage
from daskmr.expressions.batches import TOO_FEW, is_small, vector_of
from daskmr.expressions.compiler.program import Program, UntranslatableError
from daskmr.expressions.evaluate import Outcome, evaluate
from daskmr.expressions.udf import Udf

_SWITCHED_OFF = "vectorize is off"
_MOSTLY_UNSURE = "most records fell back"
_UNFIT = "a value is very large, is of a class of your own, or is changed in place"
_REBOUND = "a variable that it reads is changed by another function"
#: After this many records that mostly fell back, a task stops trying.
_PATIENCE = 20_000


class ColumnRunner:
    """One function in one task."""

    def __init__(self, udf: Udf, function: Callable[..., Any]) -> None:
        self._udf, self.function = udf, function
        self._program: Program | None = None
        self._sure = self._unsure = 0
        #: Why no more batches will run on columns.
        self.obstacle = udf.obstacle if udf.label else _SWITCHED_OFF

    def on(self, batch: AnyBatch) -> tuple[Vector, Outcome] | None:
        """A batch's records and their outcome, with its counts added. None leaves all of it to the caller."""
        vector = self.records(batch)
        outcome = None if vector is None else self.run(vector)
        return None if vector is None or outcome is None else (vector, outcome)

    def records(self, batch: AnyBatch) -> Vector | None:
        """A batch as a vector. If it cannot be one, it is noted as left to Python."""
        if isinstance(vector := self.vector_for(batch), str):
            self.note_in_python(len(batch), vector)
            return None
        return vector

    def vector_for(self, batch: AnyBatch) -> Vector | str:
        """A batch as a vector, or the reason why it is left to Python."""
        return self.obstacle or (TOO_FEW if is_small(batch) else vector_of(batch))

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
        if not self.obstacle and (program := self.program()):
            try:
                return evaluate(program, *arguments)
            except UnfitBatchError:
                self.obstacle = _UNFIT
        return None

    def note_on_columns(self, records: int, unsure: int = 0) -> None:
        usage.note(self._udf.label, usage.ON_COLUMNS, records - unsure)
        usage.note(self._udf.label, usage.FELL_BACK, unsure)
        self._sure, self._unsure = self._sure + records - unsure, self._unsure + unsure
        if self._unsure > max(self._sure, _PATIENCE):
            self.obstacle = _MOSTLY_UNSURE

    def note_in_python(self, records: int, reason: str = TOO_FEW) -> None:
        usage.note(self._udf.label, usage.IN_PYTHON, records, self.obstacle or reason)

    def program(self) -> Program | None:
        if self._program is None:
            try:
                self._program = self._udf.translated(self.function)
            except UntranslatableError as error:
                self.obstacle = str(error)
        elif not self._program.is_current():
            self.obstacle = _REBOUND
        return None if self.obstacle else self._program
