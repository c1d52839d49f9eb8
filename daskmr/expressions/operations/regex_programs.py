"""Compiling a pattern for `kernels/regex.py`, from the tree that Python's own parser makes of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import groupby
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import regex
from daskmr.columns.kernels.regex import RANGES, SET_BYTES, TOO_MANY, WIDTH

#: A byte that is in no set.
NO_STAND_IN = 128
_MAX_STEPS = 500
_UNBOUNDED = 2**40
_ONE_CHARACTER = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_OF_LINES = {"AT_BEGINNING": r"(?<![^\n])", "AT_END": r"(?![^\n])"}
_EVERY_BYTE = np.ones(256, np.uint8)


class RegexProgram(NamedTuple):
    steps: Array
    sets: Array
    #: The set of the bytes that a match can begin with.
    opening: int
    #: A text that every match has in it, which may be empty.
    required: str
    #: From any character to the code of one in ASCII that is in all the same sets. None if the pattern
    #: compares characters with each other.
    stand_in: Callable[[str], int] | None


class _UnsupportedError(Exception):
    """The kernel lacks a construct, or Python has ways of its own with it."""


@lru_cache(256)
def regex_program(pattern: re.Pattern[str]) -> RegexProgram | None:
    if not isinstance(pattern.pattern, str):
        return None
    tree = _parser.parse(pattern.pattern, pattern.flags)
    writer = _RegexWriter(pattern.flags)
    try:
        writer.write(tree, repeated=False)
    except _UnsupportedError:
        return None
    return writer.finish("" if pattern.flags & re.IGNORECASE else _required(tree))


def _required(items: Sequence[tuple[Any, Any]]) -> str:
    """The longest run of plain characters that is in no repeat and no branch. One alone rules out little."""
    runs = ("".join(run) for is_plain, run in groupby(_characters(items), bool) if is_plain)
    return max((run for run in runs if len(run) > 1), key=len, default="")


def _characters(items: Sequence[tuple[Any, Any]]) -> Iterator[str]:
    for kind, given in items:
        if kind.name == "SUBPATTERN":
            yield from _characters(given[-1])
        else:
            yield chr(given) if kind.name == "LITERAL" else ""


def _stand_ins(tests: Sequence[re.Pattern[str]]) -> Callable[[str], int]:
    def answers(character: str) -> tuple[bool, ...]:
        return tuple(bool(test.match(character)) for test in tests)

    @cache
    def by_answers() -> dict[tuple[bool, ...], int]:
        return {answers(chr(code)): code for code in range(128) if code != ord("\n")}  # which `$` looks for

    return lru_cache(2**14)(lambda character: by_answers().get(answers(character), NO_STAND_IN))


def _with_ranges(table: Array) -> Array:
    edges = np.flatnonzero(np.diff(table[:128], prepend=0, append=0)).reshape(-1, 2)
    ranges = np.zeros((RANGES, 2), np.uint8)
    if len(edges) > RANGES:
        ranges[0, 1] = TOO_MANY
    else:
        ranges[: len(edges)] = np.column_stack([edges[:, 0], edges[:, 1] - edges[:, 0]])
    return np.concatenate([table, ranges.ravel()])


class _RegexWriter:
    """Until `finish`, a jump's target is a step's number, and a set is its number in `sets`."""

    def __init__(self, flags: int) -> None:
        self._flags = flags
        self._steps: list[list[int]] = []
        self._sets: list[Array] = []
        self._tests: list[re.Pattern[str]] = []

    def write(self, items: Sequence[tuple[Any, Any]], *, repeated: bool) -> None:
        for item in items:
            kind, given = item[0].name, item[1]
            if kind in _ONE_CHARACTER:
                self._add(regex.ONE, self._set_of(item))
            elif kind in ("MAX_REPEAT", "MIN_REPEAT"):
                self._repeat(*given, greedy=kind == "MAX_REPEAT", repeated=repeated)
            elif kind == "SUBPATTERN":
                self._group(*given, repeated=repeated)
            elif kind == "BRANCH":
                self._branch(given[1], repeated=repeated)
            elif kind == "AT":
                self._anchor(given.name)
            elif kind == "GROUPREF" and not self._flags & re.IGNORECASE:
                self._add(regex.AGAIN, 2 * given)
            elif kind in ("ASSERT", "ASSERT_NOT"):
                self._look(*given, negative=kind == "ASSERT_NOT")
            else:
                raise _UnsupportedError

    def finish(self, required: str) -> RegexProgram:
        self._steps.append([regex.DONE, 0, 0, 0, 0])
        for number, step in enumerate(self._steps):
            if step[0] in (regex.RUN, regex.LAZY_RUN):
                follow = self._next_bytes(number + 1)
                helps = step[2] < step[3] and (
                    step[0] == regex.LAZY_RUN or (follow & self._sets[step[1]]).any()
                )
                step[4] = SET_BYTES * self._keep(follow) if helps else -1
        opening = SET_BYTES * self._keep(self._next_bytes(0))
        for step in self._steps:
            if step[0] in (regex.FORK, regex.JUMP):
                step[1], step[2] = step[1] * WIDTH, step[2] * WIDTH
            elif step[0] == regex.LOOK:
                step[1] *= WIDTH
            elif step[0] in (regex.ONE, regex.RUN, regex.LAZY_RUN, regex.BOUNDARY):
                step[1] *= SET_BYTES
        return RegexProgram(
            np.array(self._steps, np.int64),
            np.concatenate(list(map(_with_ranges, self._sets))),
            opening,
            required,
            None if any(step[0] == regex.AGAIN for step in self._steps) else _stand_ins(self._tests),
        )

    def _next_bytes(self, number: int) -> Array:
        """The bytes at which the steps from `number` on may succeed."""
        found, pending, seen = np.zeros(256, np.uint8), [number], set()
        while pending:
            seen.add(number := pending.pop())
            code, first, second, *_ = self._steps[number]
            if code in (regex.DONE, regex.AT_END, regex.LOOKED, regex.AGAIN):
                return _EVERY_BYTE
            if code in (regex.ONE, regex.RUN, regex.LAZY_RUN):
                found |= self._sets[first]
                following = [number + 1] if code != regex.ONE and second == 0 else []
            else:
                following = {regex.FORK: [first, second], regex.JUMP: [first], regex.LOOK: [first]}.get(
                    code, [number + 1]
                )
            pending += set(following) - seen
        return found

    def _add(self, *step: int) -> list[int]:
        if len(self._steps) > _MAX_STEPS:
            raise _UnsupportedError
        self._steps.append([*step, 0, 0, 0, 0][:WIDTH])
        return self._steps[-1]

    def _keep(self, table: Array) -> int:
        self._sets.append(table)
        return len(self._sets) - 1

    def _set_of(self, item: tuple[Any, Any]) -> int:
        """Python says which characters an item takes, so classes and letter case mean what they do there."""
        state = _parser.State()
        state.flags = self._flags
        alone = _compiler.compile(_parser.SubPattern(state, [item]), self._flags)
        self._tests.append(alone)
        table = np.zeros(256, np.uint8)
        table[list(map(ord, alone.findall("".join(map(chr, range(128))))))] = 1
        return self._keep(table)

    def _look(self, direction: int, items: Any, *, negative: bool) -> None:
        look = self._add(regex.LOOK, 0, negative, items.getwidth()[0] if direction < 0 else 0)
        self.write(items, repeated=True)  # which refuses groups
        self._add(regex.LOOKED)
        look[1] = len(self._steps)

    def _anchor(self, name: str) -> None:
        if self._flags & re.MULTILINE and name in _OF_LINES:
            self.write(_parser.parse(_OF_LINES[name]), repeated=False)
        elif name in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            self._add(regex.AT_START)
        elif name in ("AT_END", "AT_END_STRING"):
            self._add(regex.AT_END, name == "AT_END")
        elif name == "AT_BOUNDARY":
            self._add(regex.BOUNDARY, self._set_of(_parser.parse(r"\w")[0]))
        else:
            raise _UnsupportedError

    def _group(
        self,
        number: int | None,
        more_flags: int,
        fewer_flags: int,
        items: Any,
        *,
        repeated: bool,
        may_repeat: bool = False,
    ) -> None:
        if more_flags or fewer_flags or (number and repeated and not may_repeat):
            raise _UnsupportedError
        if number:
            self._add(regex.SAVE, 2 * number)
        self.write(items, repeated=repeated)
        if number:
            self._add(regex.SAVE, 2 * number + 1)

    def _branch(self, options: Sequence[Any], *, repeated: bool) -> None:
        jumps = []
        for option in options[:-1]:
            fork = self._add(regex.FORK, len(self._steps) + 1)
            self.write(option, repeated=repeated)
            jumps.append(self._add(regex.JUMP))
            fork[2] = len(self._steps)
        self.write(options[-1], repeated=repeated)
        for jump in jumps:
            jump[1] = len(self._steps)

    def _repeat(self, least: int, most: int, items: Any, *, greedy: bool, repeated: bool) -> None:
        unbounded = most == _parser.MAXREPEAT
        if len(items) == 1 and items[0][0].name in _ONE_CHARACTER:
            code = regex.RUN if greedy else regex.LAZY_RUN
            self._add(code, self._set_of(items[0]), least, _UNBOUNDED if unbounded else most)
            return
        if items.getwidth()[0] == 0:
            raise _UnsupportedError
        # Python has ways of its own with groups in a repeat, unless one group is all that is repeated.
        is_whole = len(items) == 1 and items[0][0].name == "SUBPATTERN" and not repeated
        repeated = repeated or most > 1
        once = (
            partial(self._group, *items[0][1], repeated=repeated, may_repeat=True)
            if is_whole
            else partial(self.write, items, repeated=repeated)
        )
        for _ in range(least):
            once()
        forks = []
        for _ in range(1 if unbounded else most - least):
            forks.append((self._add(regex.FORK), len(self._steps)))
            once()
        if unbounded:
            self._add(regex.JUMP, forks[0][1] - 1)
        for fork, body in forks:
            fork[1:3] = (body, len(self._steps)) if greedy else (len(self._steps), body)
