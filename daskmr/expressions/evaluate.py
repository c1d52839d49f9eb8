"""Running a program on all the records of a batch at once.

A branch runs on the rows that take it, and the body of a loop on a row for each item, so nothing is worked
out for a record that Python would not work out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from daskmr.base import counters
from daskmr.columns.buffers import Array, bounds_of
from daskmr.columns.hashed import Hashed, Views
from daskmr.columns.numbering import Numbering
from daskmr.columns.texts import Texts
from daskmr.columns.vector import MAX_BYTES, MAX_ROWS, Numbers, UnfitBatchError, Vector, check_rows
from daskmr.columns.vectors import FAILED, Constant, Failure, Fields, Lists, Mixed, Piece, merge, spread
from daskmr.expressions.compiler.program import (
    OUTPUT,
    Assign,
    Body,
    Collect,
    Emit,
    For,
    If,
    Increment,
    Known,
    Labelled,
    Leave,
    Operand,
    Program,
    Raise,
    Statement,
    walk,
)
from daskmr.expressions.totals import IDENTITIES, can_start, can_update, updated

# A loop that runs in turn costs the same for each round, however few rows are left in it.
_FEW_ROWS, _ROUNDS_FOR_FEW, _MOST_ROUNDS = 64, 32, 200


_HARMLESS_REPEATS = 32
_COPY_NOTHING = frozenset({"getitem", "get", "slice", "len", "bool"})


class Outcome(NamedTuple):
    """What a program emitted, in order, for the records that it is sure of."""

    values: Vector
    #: The record of each value. It is a function, since most callers never ask.
    records: Callable[[], Array]
    #: The records that are left to Python, in order.
    unsure: Array
    #: Adds what those that it is sure of counted to the task's counters.
    add_counts: Callable[[], None]


def evaluate(program: Program, *arguments: Vector) -> Outcome:
    """Raises UnfitBatchError if the batch cannot run on columns.

    It has no effects until `add_counts` is called.
    """
    level = _Level(len(arguments[0]))
    run, everything = _Run(level.size), _Selection(level, None)
    given = {
        name: _Binding(everything, vector) for name, vector in zip(program.parameters, arguments, strict=True)
    }
    try:
        run.block(program.body, _Frame(everything, given))
    except RecursionError:
        raise UnfitBatchError from None
    rows, values = _in_order(level.sinks.pop(OUTPUT, ()))
    if not run.unsure.any():
        return Outcome(values, rows, np.empty(0, np.int64), run.add_counts)
    sure = (~run.unsure[rows()]).nonzero()[0]
    return Outcome(values.take(sure), partial(rows().take, sure), run.unsure.nonzero()[0], run.add_counts)


#: Some emitted values, and a function that gives the row of each.
_Emitted = tuple[Callable[[], Array], Vector]


@dataclass(eq=False)
class _Level:
    """The records of the batch, or the items of one loop, as rows."""

    size: int
    #: The loop's lists, and the rows of the level around it that they belong to.
    lists: Lists | None = None
    around: _Selection | None = None
    #: The most rows that one record may have.
    repeats: int = 1
    #: These refer back to the level, so each is taken out when it is done with, or the batch would live on.
    sinks: defaultdict[str, list[_Emitted]] = field(default_factory=lambda: defaultdict(list))


class _Selection:
    """Some rows of a level, in order, or with None all of them."""

    def __init__(self, level: _Level, rows: Array | None) -> None:
        self.level, self._rows = level, None if rows is not None and len(rows) == level.size else rows
        self.size = level.size if rows is None else len(rows)
        #: Variables of wider selections, narrowed to these rows.
        self.narrowed: dict[_Binding, Vector] = {}

    def rows(self) -> Array:
        return np.arange(self.size) if self._rows is None else self._rows

    def rows_at(self, positions: Array) -> Array:
        return positions if self._rows is None else self._rows.take(positions)

    def positions_of(self, rows: Array) -> Array:
        """Where some of its rows are in it."""
        return rows if self._rows is None else self._positions.take(rows)

    @cached_property
    def _positions(self) -> Array:
        positions = np.empty(self.level.size, np.int64)
        positions[self.rows()] = np.arange(self.size)
        return positions


def _outer_rows(level: _Level, rows: Callable[[], Array], outer: _Level | None) -> Array:
    """The rows of an outer level that some rows came from. None stands for the records."""
    found = rows()
    while level is not outer and level.lists is not None and level.around is not None:
        owners = level.lists.owners
        found, level = level.around.rows_at(owners.take(found)), level.around.level
    return found


class _Binding:
    """A variable's value in a selection. Where branches join it is merged only if someone reads it."""

    def __init__(self, selection: _Selection, value: Vector | Callable[[], Vector]) -> None:
        self.selection, self._value = selection, value

    @property
    def vector(self) -> Vector:
        if not isinstance(self._value, Vector):
            self._value = self._value()
        return self._value


class _Frame(NamedTuple):
    """The rows that have reached a statement, which are never none, and their variables."""

    selection: _Selection
    variables: dict[str, _Binding]

    def read(self, operand: Operand) -> Vector:
        here = self.selection
        if isinstance(operand, Known):
            return Constant(operand.value, here.size)
        binding = self.variables.get(operand)
        if binding is None:
            return Constant(FAILED, here.size)
        there = binding.selection
        if there.level is here.level and there.size == here.size:
            return binding.vector
        if isinstance(binding.vector, Constant):
            return Constant(binding.vector.value, here.size)
        if binding not in here.narrowed:
            here.narrowed[binding] = binding.vector.take(
                there.positions_of(_outer_rows(here.level, here.rows, there.level))
            )
        return here.narrowed[binding]

    def write(self, name: str, vector: Vector) -> _Frame:
        self.variables[name] = _Binding(self.selection, vector)
        return self

    def where(self, mask: Array) -> _Frame | None:
        positions = mask.nonzero()[0]
        if len(positions) == len(mask):
            return self
        if not len(positions):
            return None
        return _Frame(
            _Selection(self.selection.level, self.selection.rows_at(positions)), dict(self.variables)
        )


def _check_sizes(vectors: Sequence[Vector], frame: _Frame) -> None:
    for vector in vectors if frame.selection.level.repeats > _HARMLESS_REPEATS else ():
        _check_size(vector, frame.selection.level)


def _check_size(vector: Vector, level: _Level) -> None:
    """A loop may repeat a long value for each of many items, which is harmless until each is copied."""
    if isinstance(vector, Fields):
        for item in vector.items:
            _check_size(item, level)
    elif isinstance(vector, Texts | Lists):
        if vector.sizes.sum() > (MAX_BYTES if isinstance(vector, Texts) else MAX_ROWS):
            raise UnfitBatchError
    elif isinstance(vector, Hashed | Views):
        _check_size(vector.entries if isinstance(vector, Hashed) else vector.dicts, level)
    elif isinstance(vector, Mixed):
        for _, part in vector.parts():
            _check_size(part, level)
    elif vector.kind is dict and level.repeats * level.size > MAX_BYTES // 16:  # taken to go with its list
        raise UnfitBatchError


def _joined(before: _Selection, maybe_frames: Sequence[_Frame | None]) -> _Frame | None:
    """One frame of the rows that went different ways from a selection."""
    frames = [frame for frame in maybe_frames if frame is not None]
    if len(frames) <= 1:
        return frames[0] if frames else None
    selection = before
    if sum(frame.selection.size for frame in frames) < before.size:
        present = np.zeros(before.level.size, np.bool_)
        for frame in frames:
            present[frame.selection.rows()] = True
        selection = _Selection(before.level, present.nonzero()[0])

    def merged(name: str) -> Vector:
        return merge(
            selection.size, [(selection.positions_of(one.selection.rows()), one.read(name)) for one in frames]
        )

    variables = dict(frames[0].variables)
    for frame in frames[1:]:
        for name, _ in frames[0].variables.items() ^ frame.variables.items():
            variables[name] = _Binding(selection, partial(merged, name))
    return _Frame(selection, variables)


def _in_order(emitted: Sequence[_Emitted]) -> _Emitted:
    """Values in the order of their rows, and within a row in the order that they were emitted."""
    if len(emitted) <= 1:
        return emitted[0] if emitted else (partial(np.empty, 0, np.int64), Constant(None, 0))
    rows = np.concatenate([rows() for rows, _ in emitted])
    check_rows(len(rows))
    order, places = np.argsort(rows, kind="stable"), np.empty(len(rows), np.int64)
    places[order] = np.arange(len(rows))
    bounds = bounds_of(np.array([len(vector) for _, vector in emitted]))
    pieces: list[Piece] = [
        (places[start:end], vector)
        for (_, vector), start, end in zip(emitted, bounds, bounds[1:], strict=False)
    ]
    return partial(rows.take, order), merge(len(rows), pieces)


class _Run:
    def __init__(self, records: int) -> None:
        self.unsure = np.zeros(records, np.bool_)
        self._left: defaultdict[str, list[_Frame]] = defaultdict(list)
        self._increments: list[tuple[_Selection, Vector, Array]] = []

    def block(self, body: Body, start: _Frame | None) -> _Frame | None:
        """Run statements, and give the rows that reach their end. The frame that is passed is used up."""
        frame = start
        for statement in body:
            if frame is None:
                break
            frame = self._statement(statement, frame)
        return frame

    def add_counts(self) -> None:
        for selection, names, amounts in self._increments:
            if self.unsure.any():
                sure = (~self.unsure[_outer_rows(selection.level, selection.rows, None)]).nonzero()[0]
                names, amounts = names.take(sure), amounts.take(sure)
            if not len(amounts):
                continue
            codes, firsts = Numbering().number(names)
            totals = np.zeros(len(firsts), np.int64)
            np.add.at(totals, codes, amounts)
            for (group, name), code in zip(names.take(firsts).tolist(), codes[firsts], strict=True):
                counters.increment(group, name, int(totals[code]))

    def _statement(self, statement: Statement, frame: _Frame) -> _Frame | None:
        match statement:
            case Assign(target, operation, operands, keywords):
                given = list(map(frame.read, operands))
                if operation and operation.name not in _COPY_NOTHING:
                    _check_sizes(given, frame)
                return self._assign(
                    frame, target, operation(*given, keywords=keywords) if operation else given[0]
                )
            case If(test, body, otherwise):
                if (mask := mask_of(frame.read(test))).all():
                    return self.block(body, frame)
                chosen, other = frame.where(mask), frame.where(~mask)
                return _joined(frame.selection, [self.block(body, chosen), self.block(otherwise, other)])
            case Labelled(label, body, unbound):
                for name in unbound:
                    frame.variables.pop(name, None)
                ended = self.block(body, frame)
                return _joined(frame.selection, [ended, *self._left.pop(label, ())])
            case Leave(label):
                self._left[label].append(frame)
                return None
            case Emit(sink, value):
                _check_sizes([frame.read(value)], frame)
                frame.selection.level.sinks[sink].append((frame.selection.rows, frame.read(value)))
            case For(in_turn=in_turn, totals=totals):
                if in_turn and not (
                    totals and all(can_start(frame.read(name), how) for name, how in totals.items())
                ):
                    return self._in_turn(statement, frame)
                return self._at_once(statement, frame)
            case Collect(target, body):
                return self._collect(target, body, frame)
            case Increment(operands):
                return self._increment(frame, operands)
            case Raise():
                return self._give_up(frame, np.ones(frame.selection.size, np.bool_))
        return frame

    def _assign(self, frame: _Frame, target: str, value: Vector) -> _Frame | None:
        frame.write(target, value)
        if value.kind is Failure:
            return self._give_up(frame, np.ones(len(value), np.bool_))
        if failures := [rows for rows, part in value.parts() if part.kind is Failure]:
            failed = np.zeros(len(value), np.bool_)
            failed[np.concatenate(failures)] = True
            return self._give_up(frame, failed)
        return frame

    def _give_up(self, frame: _Frame, mask: Array) -> _Frame | None:
        """Leave the records of some rows to Python, and give the other rows."""
        here = frame.selection
        self.unsure[_outer_rows(here.level, lambda: here.rows_at(mask.nonzero()[0]), None)] = True
        return frame.where(~mask)

    def _at_once(self, loop: For, frame: _Frame) -> _Frame | None:
        lists, outer = _lists(frame.read(loop.lists)), frame.selection.level
        totals = {name: frame.read(name) for name in loop.totals}
        check_rows(lists.sizes.sum())
        if not len(lists.flat):
            return frame
        for statement in walk(loop.body):  # so that reading what another round left fails
            frame.variables.pop(getattr(statement, "target", ""), None)
        level = _Level(len(lists.flat), lists, frame.selection, outer.repeats * int(lists.sizes.max()))
        inner = _Frame(_Selection(level, None), dict(frame.variables)).write(loop.target, lists.flat)
        for name, update in loop.totals.items():
            inner.write(name, Constant(IDENTITIES[update], level.size))
        ended = self.block(loop.body, inner)
        while level.sinks:
            sink, emitted = level.sinks.popitem()
            rows, values = _in_order(emitted)
            outer.sinks[sink].append((partial(_outer_rows, level, rows, outer), values))
        if ended is None:  # the rounds that did not end are of records that are unsure already
            return frame
        for name, total in totals.items():
            if not can_update(total, loop.totals[name], terms := ended.read(name)):
                return self._give_up(frame, np.ones(frame.selection.size, np.bool_))
            frame.write(
                name, updated(total, loop.totals[name], lists.owners.take(ended.selection.rows()), terms)
            )
        return frame

    def _in_turn(self, loop: For, start: _Frame) -> _Frame | None:
        sizes = _lists(start.read(loop.lists)).sizes
        most = _ROUNDS_FOR_FEW if np.count_nonzero(sizes > _ROUNDS_FOR_FEW) < _FEW_ROWS else _MOST_ROUNDS
        frame, finished = self._give_up(start, sizes > most), []
        for number in range(most + 1):
            if frame is None:
                break
            goes_on = _lists(frame.read(loop.lists)).sizes > number
            finished.append(frame.where(~goes_on))
            if frame := frame.where(goes_on):
                lists = _lists(frame.read(loop.lists))
                frame = self.block(
                    loop.body, frame.write(loop.target, lists.items.take(lists.starts + number))
                )
        return _joined(start.selection, finished)

    def _collect(self, target: str, body: Body, start: _Frame) -> _Frame | None:
        frame, level = self.block(body, start), start.selection.level
        rows, items = _in_order(level.sinks.pop(target, ()))
        if frame is None:
            return None
        lists = Lists.of(items, bounds_of(np.bincount(rows(), minlength=level.size)))
        return frame.write(
            target, lists if frame.selection.size == level.size else lists.take(frame.selection.rows())
        )

    def _increment(self, frame: _Frame, operands: Sequence[Operand]) -> _Frame | None:
        group, name, amount = (spread(frame.read(one)) for one in operands)
        is_integer = isinstance(amount, Numbers) and amount.kind is not float and amount.magnitude < 2**40
        if not (is_integer and isinstance(amount, Numbers) and _are_names(group) and _are_names(name)):
            return self._give_up(frame, np.ones(frame.selection.size, np.bool_))
        given = [frame.read(one) for one in operands[:2]]
        is_fixed = all(isinstance(one, Constant) for one in given)
        names = Constant(tuple(one.value for one in given), len(amount)) if is_fixed else Fields(tuple, given)  # type: ignore[attr-defined]
        self._increments.append((frame.selection, names, amount.values.astype(np.int64, copy=False)))
        return frame


def _are_names(vector: Vector) -> bool:
    return isinstance(vector, Texts) and int(vector.sizes.max()) <= counters.MAX_NAME_LENGTH


def mask_of(truths: Vector) -> Array:
    """A program tests only the result of `bool`."""
    if isinstance(truths, Constant):
        return np.full(len(truths), bool(truths.value))
    assert isinstance(truths, Numbers)
    return truths.values


def _lists(vector: Vector) -> Lists:
    """A program loops only over the result of "iterate"."""
    assert isinstance(vector, Lists)
    return vector
