"""`re`. The kernel matches ASCII, so any other character is replaced by one that the pattern takes alike."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.kernels import regex
from daskmr.columns.packing import pack
from daskmr.columns.texts import Texts
from daskmr.columns.vector import Numbers, Vector, check_rows
from daskmr.columns.vectors import Constant, Dicts, Fields, Lists, none_at, replaced
from daskmr.expressions.operations import text as texts
from daskmr.expressions.operations.characters import WideCharacters, are_many, length, not_ascii
from daskmr.expressions.operations.dispatch import Partly, Result
from daskmr.expressions.operations.regex_programs import NO_STAND_IN, RegexProgram, regex_program

_MODES = {"match": regex.MATCH, "fullmatch": regex.FULLMATCH, "search": regex.SEARCH}
_TEMPLATE_PART = re.compile(r"([^\\]+)|\\([1-9])(?![0-9])|\\g<([0-9]{1,2}|[A-Za-z_]\w*)>|\\(.?)", re.ASCII)
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}


class Matches(Vector):
    """What a pattern's `method` found in some texts.

    `marks` has a row for each group's starts and one for its ends, with -1 where it took no part. Match n is
    in `text` at `owners[n]`. Only the `chosen` matches are in the vector, or with None all of them.
    """

    kind = re.Match

    def __init__(
        self,
        pattern: re.Pattern[str],
        method: str,
        text: Texts,
        owners: Array,
        marks: Array,
        chosen: Array | None,
    ) -> None:
        self.pattern, self._method, self._text = pattern, method, text
        self._owners, self._marks, self._chosen = owners, marks, chosen

    def __len__(self) -> int:
        return len(self._owners if self._chosen is None else self._chosen)

    def take(self, rows: Array) -> Vector:
        chosen = rows if self._chosen is None else self._chosen.take(rows)
        return Matches(self.pattern, self._method, self._text, self._owners, self._marks, chosen)

    def tolist(self) -> list[Any]:
        if self._method == "finditer":
            owners = self._of(self._owners)
            distinct = np.unique(owners)
            each = map(self.pattern.finditer, self._text.take(distinct).tolist())
            found = dict(zip(distinct.tolist(), map(list, each), strict=True))
            ranks = self._of(np.arange(len(self._owners))) - np.searchsorted(self._owners, owners)
            return [found[owner][rank] for owner, rank in zip(owners.tolist(), ranks.tolist(), strict=True)]
        return list(
            map(getattr(self.pattern, self._method), self._text.take(self._of(self._owners)).tolist())
        )

    def compact(self) -> Vector:
        return pack(self.tolist())

    def group(self, number: int) -> Vector:
        starts, ends = self._of(self._marks[2 * number]), self._of(self._marks[2 * number + 1])
        if starts.min(initial=0) >= 0:
            return self._text.between(starts, ends)
        return replaced(_group(self._text, starts, ends), starts < 0, none_at)

    def position(self, mark: int) -> Numbers:
        """In characters, or -1."""
        found, starts = self._of(self._marks[mark]), self._text.starts.take(self._of(self._owners))
        before = length(self._text.between(starts, np.maximum(found, starts)))
        return Numbers(np.where(found < 0, -1, before.values))

    def _of(self, values: Array) -> Array:
        return values if self._chosen is None else values.take(self._chosen)


def _group(text: Texts, starts: Array, ends: Array) -> Texts:
    """A group that took no part is empty."""
    return text.between(np.maximum(starts, 0), np.maximum(ends, 0))


class _Found(NamedTuple):
    #: The same texts, in the data that the marks are of.
    text: Texts
    marks: Array
    #: Where each row's matches begin among the marks.
    offsets: Array
    unsure: Array


def _run(pattern: re.Pattern[str], mode: int, text: Texts) -> _Found | None:
    program = regex_program(pattern)
    if program is None:
        return None
    unsure = not_ascii(text)
    if program.stand_in is None or not are_many(unsure):
        return _run_on_ascii(program, pattern, mode, text, unsure)
    wide = WideCharacters(text)
    stand_ins = wide.each(program.stand_in)
    found = _run_on_ascii(program, pattern, mode, wide.narrowed(stand_ins), None)
    unsure = found.unsure | wide.rows_of(stand_ins == NO_STAND_IN)
    return _Found(wide.text, wide.widened(found.marks), found.offsets, unsure)


def _run_on_ascii(
    program: RegexProgram, pattern: re.Pattern[str], mode: int, text: Texts, others: Array | None
) -> _Found:
    rows, width = len(text), 2 * (pattern.groups + 1)
    offsets, unsure = np.empty(rows + 1, np.int64), np.zeros(rows, np.bool_) if others is None else others
    work = np.empty(width, np.int64), width, np.empty(regex.STACK, np.int64)
    room = int(text.sizes.sum()) // 4 + 16 if mode == regex.FIND_ALL else rows
    while True:
        marks = np.empty((width, room), np.int64)
        results = marks, room, offsets, unsure.view(np.uint8)
        arguments: tuple[Any, ...] = (
            *program[:3],
            *texts.needle_of(program.required),
            mode,
            *text.spans,
            *work,
            *results,
        )
        count = regex.run(*arguments)
        if count >= 0:
            return _Found(text, marks[:, :count], offsets, unsure)
        check_rows(room)
        room *= 4


def matcher(method: str) -> Callable[..., Result]:
    def kernel(pattern: re.Pattern, text: Texts, /) -> Result:  # type: ignore[type-arg]
        if (found := _run(pattern, _MODES[method], text)) is None:
            return None
        matched = found.offsets[1:] > found.offsets[:-1]
        matches = replaced(
            none_at(matched),
            matched,
            lambda rows: Matches(pattern, method, found.text, rows, found.marks, None),
        )
        return Partly(matches, found.unsure)

    return kernel


def find_all(pattern: re.Pattern, text: Texts, /) -> Result:  # type: ignore[type-arg]
    if (found := _run(pattern, regex.FIND_ALL, text)) is None:
        return None
    groups = [
        _group(found.text, *found.marks[2 * number : 2 * number + 2])
        for number in range(1, pattern.groups + 1) or [0]
    ]
    return Partly(Lists.of(Fields(tuple, groups) if groups[1:] else groups[0], found.offsets), found.unsure)


def find_each(pattern: re.Pattern, text: Texts, /) -> Result:  # type: ignore[type-arg]
    if (found := _run(pattern, regex.FIND_ALL, text)) is None:
        return None
    owners = np.repeat(np.arange(len(text)), np.diff(found.offsets))
    matches = Matches(pattern, "finditer", found.text, owners, found.marks, None)
    return Partly(Lists.of(matches, found.offsets), found.unsure)


def all_groups(pattern: re.Pattern[str], text: Texts) -> Partly | None:
    """Tuples of the groups of a match at the start. It is unsure where there is none."""
    if (found := _run(pattern, regex.MATCH, text)) is None or not found.marks.size:
        return None
    marks = found.marks.take(found.offsets[:-1], axis=1, mode="clip")
    groups = [_group(found.text, marks[at], marks[at + 1]) for at in range(2, len(marks), 2)]
    return Partly(Fields(tuple, groups), found.unsure | (np.diff(found.offsets) == 0))


def _between_matches(found: _Found) -> tuple[Texts, Array]:
    """Each row has one more of these texts than it has matches. Also where each row's begin."""
    starts = np.insert(found.marks[1], found.offsets[:-1], found.text.starts)
    ends = np.insert(found.marks[0], found.offsets[1:], found.text.ends)
    return found.text.between(starts, ends), found.offsets + np.arange(len(found.offsets))


def split(pattern: re.Pattern, text: Texts, /) -> Result:  # type: ignore[type-arg]
    found = None if pattern.groups else _run(pattern, regex.FIND_ALL, text)
    return found and Partly(Lists.of(*_between_matches(found)), found.unsure)


def _template(pattern: re.Pattern[str], replacement: str) -> list[str | int] | None:
    """Its plain texts, and the numbers of its groups."""
    parts: list[str | int] = []
    for plain, digit, name, escaped in _TEMPLATE_PART.findall(replacement):
        if plain or escaped in _ESCAPES:
            parts.append(plain or _ESCAPES[escaped])
            continue
        name = digit or name
        parts.append(number := int(name) if name.isdigit() else pattern.groupindex.get(name, -1))
        if not 0 <= number <= pattern.groups:
            return None
    return parts if texts.is_utf8(replacement) else None


def substitute(pattern: re.Pattern, replacement: str, text: Texts, /) -> Result:  # type: ignore[type-arg]
    template = _template(pattern, replacement)
    if template is None or (found := _run(pattern, regex.FIND_ALL, text)) is None:
        return None
    between, offsets = _between_matches(found)
    has_match = np.ones(len(between), np.bool_)  # after it
    has_match[offsets[1:] - 1] = False

    def after_each(part: str | int) -> Texts:
        bounds = np.zeros((2, len(between)), np.int64)
        if isinstance(part, str):
            data, size = texts.needle_of(part)
            return Texts(data, bounds[0], has_match * size, part.isascii())
        bounds[:, has_match] = found.marks[2 * part : 2 * part + 2]
        return _group(found.text, *bounds)

    joined = texts.concatenate(between, *map(after_each, template))
    return joined and Partly(
        joined.between(joined.starts[offsets[:-1]], joined.ends[offsets[1:] - 1]), found.unsure
    )


def compiling(kernel: Callable[..., Result]) -> Callable[..., Result]:
    """The kernel for a function of the module, from the one for a pattern's method."""

    def of_module(pattern: Constant, text: Texts, /, flags: int | re.RegexFlag = 0) -> Result:
        compiled = _compiled(pattern.value, flags)
        return compiled and kernel(compiled, text)

    return of_module


def substitute_compiling(
    pattern: Constant, replacement: str, text: Texts, /, count: int = 0, flags: int | re.RegexFlag = 0
) -> Result:
    compiled = None if count else _compiled(pattern.value, flags)
    return compiled and substitute(compiled, replacement, text)


def split_compiling(pattern: Constant, text: Texts, /, *, flags: int | re.RegexFlag = 0) -> Result:
    return compiling(split)(pattern, text, flags)


def _compiled(pattern: Any, flags: int) -> re.Pattern[str] | None:
    try:
        return re.compile(pattern, flags)
    except Exception:  # the user's own call will raise it again
        return None


def _group_numbers(matches: Matches, names: Sequence[int | str]) -> list[int] | None:
    numbers = [matches.pattern.groupindex.get(name, -1) if isinstance(name, str) else name for name in names]
    return numbers if all(0 <= number <= matches.pattern.groups for number in numbers) else None


def group(matches: Matches, /, *names: int | str) -> Result:
    if (numbers := _group_numbers(matches, names or [0])) is None:
        return None
    return Fields(tuple, list(map(matches.group, numbers))) if numbers[1:] else matches.group(numbers[0])


def position(*sides: int) -> Callable[..., Result]:
    """Of a group's start, which is side 0, or its end, or both."""

    def kernel(matches: Matches, name: int | str = 0, /) -> Result:
        if (numbers := _group_numbers(matches, [name])) is None:
            return None
        found = [matches.position(2 * numbers[0] + side) for side in sides]
        return Fields(tuple, found) if found[1:] else found[0]

    return kernel


def groups(matches: Matches, /) -> Result:
    count = matches.pattern.groups
    return Fields(tuple, [matches.group(number + 1) for number in range(count)]) if count else None


def group_dict(matches: Matches, /) -> Result:
    numbers = matches.pattern.groupindex
    return Dicts(list(numbers), lambda name: matches.group(numbers[name]), len(matches))


def truth(matches: Matches, /) -> Result:
    return Constant(True, len(matches))
