"""What holds for every record, told from a program without running it.

That is which fields of a row it reads, which of its numbers are ints, and how a fold uses its state. Each
variable is followed as the set of things that it may be.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple, TypeAlias

from daskmr.vector.compiler.program import (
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
    Unreached,
    Update,
    walk,
)


@dataclass(eq=False)
class InputRow:
    """A row of a table reader, and what has been seen to be read of it."""

    #: The fields that hold no number but an int.
    whole: frozenset[str]
    fields: set[str]
    is_used_whole: bool = False


class Display(NamedTuple):
    """A tuple or a dict that a program built, with what may be at each index or key."""

    kind: type
    items: tuple[tuple[Hashable, Shape], ...]


class FoldState(NamedTuple):
    """A fold's state, or one `slot` of it, and the update that it has had."""

    slot: int | None = None
    update: Update | None = None
    is_term_whole: bool = True


#: "whole" is any value with no number in it but ints.
Shape: TypeAlias = "frozenset[Literal['whole', 'other'] | InputRow | Display | FoldState]"
WHOLE: Shape = frozenset({"whole"})
OTHER: Shape = frozenset({"other"})

_Variables: TypeAlias = dict[str, Shape]
_OF_FOLDS = ("getitem", "unpack", "tuple display", "add", "min", "max")
#: A loop could nest displays without end.
_MOST_NESTED = 2
_WHOLE_CONSTANTS = (int, bool, str, type(None))


def is_whole(shape: Shape) -> bool:
    return all(
        one == "whole" or (isinstance(one, Display) and all(is_whole(item) for _, item in one.items))
        for one in shape
    )


def used_whole(shape: Shape) -> bool:
    """Note that anything may be done with a value. Returns whether a fold's state is in it."""
    has_state = False
    for one in shape:
        if isinstance(one, InputRow):
            one.is_used_whole = True
        elif isinstance(one, Display):
            has_state |= any([used_whole(item) for _, item in one.items])  # noqa: C419 (each must be visited)
        has_state |= isinstance(one, FoldState)
    return has_state


def part_of(shape: Shape, key: Hashable) -> Shape:
    """The shape of `value[key]`."""
    parts: list[Shape] = []
    for one in shape:
        if isinstance(one, InputRow) and isinstance(key, str):
            one.fields.add(key)
            parts.append(WHOLE if key in one.whole else OTHER)
        elif isinstance(one, Display):
            index = key + len(one.items) if one.kind is tuple and type(key) is int and key < 0 else key
            parts += [item for name, item in one.items if name == index]
        elif isinstance(one, FoldState):
            is_slot = one == FoldState() and type(key) is int and key >= 0
            parts.append(frozenset({FoldState(key if is_slot else -1)}))  # type: ignore[arg-type]
        else:
            parts.append(WHOLE if one == "whole" else OTHER)
    return _union(parts)


def output_of(program: Program, *arguments: Shape) -> Shape:
    """What a program may emit."""
    return _Flow(program, arguments).output


class FoldForm(NamedTuple):
    """A fold whose state is a number, or a tuple of slots, that each take in one term for each record."""

    #: None for a slot that is only kept.
    updates: tuple[Update | None, ...]
    is_tuple: bool
    are_terms_whole: bool


def fold_form(program: Program, record: Shape) -> FoldForm | None:
    """It also notes what the fold reads of its record."""
    flow = _Flow(program, [frozenset({FoldState()}), record])
    counts = any(isinstance(statement, Increment) for statement in walk(program.body))
    displays = [one for one in flow.output if isinstance(one, Display) and one.kind is tuple]
    others = flow.output - set(displays)
    slots: dict[int | None, Shape] = {None: others}
    if displays and others <= {FoldState()} and len({len(one.items) for one in displays}) == 1:
        slots = {slot: part_of(frozenset(displays), slot) for slot in range(len(displays[0].items))}
    elif displays:
        slots = {None: flow.output}
    used_whole(flow.output)
    updates: list[Update | None] = []
    for slot, shape in slots.items():
        states = [one for one in shape if isinstance(one, FoldState) and one.slot == slot]
        kinds = {state.update for state in states} - {None}
        if flow.misuses_state or counts or len(states) < len(shape) or len(kinds) > 1 or not states:
            return None
        updates.append(next(iter(kinds), None))
    whole = all(isinstance(one, FoldState) and one.is_term_whole for shape in slots.values() for one in shape)
    return FoldForm(tuple(updates), None not in slots, whole)


def is_associative(program: Program, form: FoldForm, record: Shape) -> bool:
    """Whether a run of records can be folded first, and its state then stand for it as one record.

    Each slot must only be kept, or take in the same slot of the record. A sum must be of ints.
    """
    state, other = program.parameters
    made: dict[Operand, Any] = {state: state, other: other}
    for statement in _reached(program.body):
        match statement:
            case Assign(target, operation, operands, ()) if not operation or operation.name in _OF_FOLDS:
                given = [(one.value,) if isinstance(one, Known) else made.get(one) for one in operands]
                is_copy = not operation or (operation.name == "unpack" and given[2] == (-1,))
                made[target] = (operation.name, *given) if operation and not is_copy else given[0]
            case Emit(_, value):
                made[OUTPUT] = made.get(value)
            case _:
                return False

    def slot_of(name: str, slot: int) -> Hashable:
        return ("getitem", name, (slot,)) if form.is_tuple else name

    kind, *results = made[OUTPUT] if form.is_tuple else ("tuple display", made[OUTPUT])
    if kind != "tuple display":
        return False
    for slot, (update, result) in enumerate(zip(form.updates, results, strict=True)):
        own, term, name = slot_of(state, slot), slot_of(other, slot), (update or "").removeprefix("late ")
        is_exact = update != "add" or is_whole(part_of(record, slot) if form.is_tuple else record)
        if update and not (is_exact and result in ((name, own, term), (name, term, own))):
            return False
    return True


def _reached(body: Body) -> Iterator[Statement]:
    """The statements of a program with no branch, in the order that they run."""
    for statement in takewhile(lambda one: not isinstance(one, Leave), body):
        yield from _reached(statement.body) if isinstance(statement, Labelled) else [statement]


def loop_totals(loop: For, variables: Sequence[str]) -> dict[str, Update]:
    """How a loop updates these variables, if that is all that it does with any of them."""
    flow = _Flow(
        Program(variables, loop.body, ()), [frozenset({FoldState(slot)}) for slot in range(len(variables))]
    )
    if flow.at_end is None or flow.misuses_state or used_whole(_union(flow.emitted.values())):
        return {}
    totals: dict[str, Update] = {}
    for slot, name in enumerate(variables):
        states = [one for one in flow.at_end[name] if isinstance(one, FoldState) and one.slot == slot]
        updates = {state.update for state in states if state.update}
        if len(states) < len(flow.at_end[name]) or len(updates) != 1:
            return {}
        (totals[name],) = updates
    return totals


def _depth(shape: Shape) -> int:
    inner = (item for one in shape if isinstance(one, Display) for _, item in one.items)
    return max((1 + _depth(item) for item in inner), default=0)


def _union(shapes: Iterable[Shape]) -> Shape:
    return frozenset().union(*shapes)


def _either(*branches: _Variables | None) -> _Variables | None:
    reached = [branch for branch in branches if branch is not None]
    names = {name for branch in reached for name in branch}
    return (
        {name: _union(branch.get(name, frozenset()) for branch in reached) for name in names}
        if reached
        else None
    )


class _Flow:
    def __init__(self, program: Program, arguments: Sequence[Shape]) -> None:
        self.misuses_state = False
        self.emitted: defaultdict[str, Shape] = defaultdict(frozenset)
        self._left: defaultdict[str, list[_Variables]] = defaultdict(list)
        #: All that each variable has been. An `except` clause may begin with any of it.
        self._ever: _Variables = dict(zip(program.parameters, arguments, strict=True))
        self._loop_depth = 0
        self.at_end = self._block(program.body, dict(self._ever))
        self.output = self.emitted[OUTPUT]

    def _block(self, body: Body, start: _Variables | None) -> _Variables | None:
        now = start
        for statement in body:
            if isinstance(statement, Unreached):
                now = _either(now, self._block(statement.body, dict(self._ever)))
                continue
            if now is None:
                continue
            match statement:
                case Assign(target):
                    self._set(now, target, self._result(statement, now))
                case If(test, chosen, otherwise):
                    self._used([_shape_of(test, now)])
                    now = _either(self._block(chosen, dict(now)), self._block(otherwise, now))
                case Labelled(label, inner):
                    now = _either(self._block(inner, now), *self._left.pop(label, ()))
                case Leave(label):
                    self._left[label].append(now)
                    now = None
                case Emit(sink, value):
                    self.emitted[sink] |= _shape_of(value, now)
                case For():
                    now = self._loop(statement, now)
                case Collect(target, inner):
                    if (now := self._block(inner, now)) is not None:
                        self._set(now, target, self._used([self.emitted[target]]))
                case Increment(operands):
                    self._used([_shape_of(operand, now) for operand in operands])
                case Raise():
                    now = None
        return now

    def _set(self, variables: _Variables, name: str, shape: Shape) -> None:
        variables[name] = shape
        self._ever[name] = self._ever.get(name, frozenset()) | shape

    def _used(self, shapes: Sequence[Shape]) -> Shape:
        """Give up following some values, and give the shape of something that is made of them."""
        for shape in shapes:
            self.misuses_state |= used_whole(shape)
        return WHOLE if all(map(is_whole, shapes)) else OTHER

    def _loop(self, loop: For, start: _Variables) -> _Variables:
        item, now = self._used([_shape_of(loop.lists, start)]), start
        self._loop_depth += 1
        while True:
            self._set(inner := dict(now), loop.target, item)
            after = _either(now, self._block(loop.body, inner)) or now
            if after == now:
                break
            now = after
        self._loop_depth -= 1
        return after

    def _result(self, statement: Assign, variables: _Variables) -> Shape:
        operation, operands = statement.operation, statement.operands
        shapes = [_shape_of(operand, variables) for operand in operands]
        if operation is None:
            return shapes[0]
        name = "" if statement.keywords else operation.name
        fixed = [one.value for one in operands if isinstance(one, Known) and type(one.value) in (int, str)]
        has_fixed_key = (
            len(operands) > 1 and isinstance(operands[1], Known) and type(operands[1].value) in (int, str)
        )
        can_nest = not self._loop_depth or max(map(_depth, shapes)) < _MOST_NESTED
        if name in ("getitem", "get") and has_fixed_key and not isinstance(operands[0], Known):
            return _union([part_of(shapes[0], fixed[0]), *shapes[2:], *[WHOLE] * (name == "get")])
        if name == "pair" or (name == "unpack" and fixed[-1] < 0):
            if not any(isinstance(one, InputRow) or getattr(one, "kind", tuple) is dict for one in shapes[0]):
                return shapes[0] if name == "unpack" else self._pair(shapes[0])
        elif name == "tuple display" and can_nest:
            return frozenset({Display(tuple, tuple(enumerate(shapes)))})
        elif (
            name == "dict display"
            and can_nest
            and all(isinstance(key, Known) and type(key.value) is str for key in operands[::2])
        ):
            keys = [key.value for key in operands[::2] if isinstance(key, Known)]
            return frozenset({Display(dict, tuple(zip(keys, shapes[1::2], strict=True)))})
        elif (
            name in ("add", "sub", "min", "max")
            and len(shapes) == 2
            and (updated := self._updated(name, *shapes))
        ):
            return updated
        made_of = self._used(shapes)
        return {"always": WHOLE, "of ints": made_of, "": OTHER}[operation.gives_ints]

    def _pair(self, shape: Shape) -> Shape:
        return frozenset({Display(tuple, ((0, part_of(shape, 0)), (1, part_of(shape, 1))))})

    def _updated(self, name: str, left: Shape, right: Shape) -> Shape | None:
        """The state after it takes in a term, if that is what this operation does."""
        for states, term, is_late in ((left, right, False), (right, left, True)):
            untouched = [one for one in states if isinstance(one, FoldState) and one.update is None]
            if untouched and len(untouched) == len(states) and not (is_late and name == "sub"):
                update = "add" if name in ("add", "sub") else f"late {name}" if is_late else name
                is_term_whole = self._used([term]) == WHOLE
                return frozenset(FoldState(one.slot, update, is_term_whole) for one in untouched)  # type: ignore[arg-type]
        return None


def _shape_of(operand: Operand, variables: _Variables) -> Shape:
    if isinstance(operand, Known):
        return WHOLE if type(operand.value) in _WHOLE_CONSTANTS else OTHER
    return variables.get(operand, frozenset())
