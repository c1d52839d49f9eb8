"""Applying an operation to vectors: with a kernel where one fits, and else with Python's own function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, repeat
from typing import Any, Literal, NamedTuple, TypeAlias, get_args, get_type_hints

import numpy as np

from daskmr.columns.buffers import Array
from daskmr.columns.numbering import Numbering
from daskmr.columns.packing import pack
from daskmr.columns.plain import SCALARS
from daskmr.columns.sizes import MOST_UNMEASURED, quick_size
from daskmr.columns.texts import CodedTexts, Texts, coded_by
from daskmr.columns.vector import MAX_BYTES, Decimals, Numbers, Objects, Times, UnfitBatchError, Vector
from daskmr.columns.vectors import Constant, Failure, Lists, Mixed, Struct, failure, merge, replaced

#: What is known of a result. A "plain" one has no number in it but ints. An "alike" one is an int, a number
#: or plain if all the arguments are.
Gives = Literal["bool", "int", "number", "plain", "alike", ""]

# With fewer rows, looking for repeated values costs more than it could save.
_REPEATS_FROM = 200


class Partly(NamedTuple):
    """A kernel's result, which is right but for the rows of a mask."""

    vector: Vector
    unsure: Array | None


#: None says that the kernel cannot do these arguments.
Result: TypeAlias = Vector | Partly | None


@dataclass(frozen=True, eq=False)
class PureFunction:
    """A function with no effects.

    A kernel's annotations say what it takes: a class of vector, or the exact type of a constant, which it is
    given bare. It needs to be right only where it claims to be, since `python` does all the rest.
    """

    name: str
    python: Callable[..., Any]
    kernels: Sequence[Callable[..., Result]] = ()
    gives: Gives = ""
    #: Whether it gives a part of its first argument, and makes nothing new.
    looks_up: bool = field(default=False, kw_only=True)
    #: Whether it only holds its arguments, so that their types do not matter to it.
    holds: bool = field(default=False, kw_only=True)
    #: Whether the user's own code raises just what `python` does. Not so if `python` checks a guess of the
    #: translator's, or reads further in an iterator than that code might.
    fails_alike: bool = field(default=True, kw_only=True)

    def __repr__(self) -> str:
        return f"{self.name}<{id(self)}>"

    def __call__(self, *arguments: Vector, keywords: tuple[str, ...] = ()) -> Vector:
        """Its result for each row, or a `Failure` where it raises. The last arguments go by `keywords`."""
        for argument in arguments:
            if isinstance(argument, Mixed) and self.kernels and not self.holds:
                pieces = []
                for rows, part in argument.parts():
                    some = [part if other is argument else other.take(rows) for other in arguments]
                    pieces.append((rows, self(*some, keywords=keywords)))
                return merge(len(argument), pieces)
        if all(isinstance(argument, Constant) for argument in arguments):
            (value,) = self._results([[argument.value] for argument in arguments], keywords)  # type: ignore[attr-defined]
            if (
                self.looks_up
                or type(value) in (bool, int, str, Failure)
                or not _is_shared_wrongly(pack([value]), lists=True)
            ):
                return Constant(value, len(arguments[0]))
        elif not self.holds and (on_dictionaries := self._on_dictionaries(arguments, keywords)) is not None:
            return on_dictionaries
        for kernel in self.kernels:
            given = _fitted(kernel, arguments, keywords)
            result = None if given is None else kernel(*given)
            if isinstance(result, Partly):
                if result.unsure is None:
                    return result.vector
                return replaced(
                    result.vector,
                    result.unsure,
                    lambda rows: self._in_python([one.take(rows) for one in arguments], keywords),
                )
            if result is not None:
                return result
        return self._in_python(arguments, keywords)

    def _on_dictionaries(self, arguments: Sequence[Vector], keywords: tuple[str, ...]) -> Vector | None:
        """Work out each combination of coded texts once, if nothing else varies and there are few."""
        coded = [one for one in arguments if isinstance(one, CodedTexts)]
        if not coded or len(coded) + sum(isinstance(one, Constant) for one in arguments) < len(arguments):
            return None
        sizes = [len(one.dictionary) for one in coded]
        if 4 * math.prod(sizes) > len(coded[0]):
            return None
        combinations = np.indices(sizes).reshape(len(sizes), -1)
        each = iter(combinations)
        few = [
            one.dictionary.take(next(each)) if isinstance(one, CodedTexts) else one.take(combinations[0])
            for one in arguments
        ]
        results = self(*few, keywords=keywords)
        if not self.looks_up and _is_shared_wrongly(results):
            return None
        codes = coded[0].codes
        for one in coded[1:]:
            codes = codes * len(one.dictionary) + one.codes
        return coded_by(results, codes)

    def _in_python(self, arguments: Sequence[Vector], keywords: tuple[str, ...]) -> Vector:
        """Python's answer, worked out once for each distinct value if only one argument varies."""
        self._check_plain(arguments)
        varying = [argument for argument in arguments if not isinstance(argument, Constant)]
        if len(varying) == 1 and len(varying[0]) >= _REPEATS_FROM and _is_known_by_equality(varying[0]):
            codes, firsts = Numbering().number(varying[0])
            if len(firsts) <= len(codes) * 3 // 4:
                distinct = pack(self._results([one.take(firsts).tolist() for one in arguments], keywords))
                if self.looks_up or not _is_shared_wrongly(distinct):
                    return coded_by(distinct, codes)
        return pack(self._results([argument.tolist() for argument in arguments], keywords))

    def _check_plain(self, arguments: Sequence[Vector]) -> None:
        """Python would call the methods of an object of the user's, which may have effects."""
        if not (self.holds or all(isinstance(one, Constant) or one.is_plain for one in arguments)):
            raise UnfitBatchError

    def _results(self, arguments: Sequence[Sequence[Any]], keywords: tuple[str, ...]) -> list[Any]:
        function, plain = self.python, len(arguments) - len(keywords)
        if keywords:
            named = map(dict, map(zip, repeat(keywords), zip(*arguments[plain:], strict=True)))
            calls = map(lambda extra, *given: function(*given, **extra), named, *arguments[:plain])
        else:
            calls = map(function, *arguments)
        results: list[Any] = []
        step, size = 1, 0
        while len(results) < len(arguments[0]):
            before = len(results)
            try:
                results.extend(islice(calls, step))  # it keeps what it got before an error
            except UnfitBatchError:
                raise
            except Exception as error:
                is_known = self.fails_alike and not isinstance(error, MemoryError | RecursionError)
                results.append(failure(type(error) if is_known else None))
                continue
            size += quick_size(results[-1]) * (len(results) - before)
            if size > MAX_BYTES // 2:  # packing them takes two more copies
                raise UnfitBatchError
            step = min(4 * step, MOST_UNMEASURED)
        return results


def _is_known_by_equality(vector: Vector) -> bool:
    """Whether equal values are alike in every way, as 0.0 and -0.0 are not."""
    return isinstance(vector, Texts | Numbers | Decimals | Times) and vector.kind is not float


def _is_shared_wrongly(vector: Vector, *, lists: bool = False) -> bool:
    """Whether anyone could tell if rows shared these objects.

    Unless `lists`, each row makes its lists and dicts anew.
    """
    if isinstance(vector, Objects):
        return vector.kind is float or vector.kind not in SCALARS
    if isinstance(vector, Struct | Lists):
        inner = vector.items if isinstance(vector, Struct) else [vector.items]
        return (lists and vector.kind is not tuple) or any(
            _is_shared_wrongly(one, lists=lists) for one in inner
        )
    return isinstance(vector, Mixed) and any(
        _is_shared_wrongly(one, lists=lists) for _, one in vector.parts()
    )


def _fitted(
    kernel: Callable[..., Result], arguments: Sequence[Vector], keywords: tuple[str, ...]
) -> list[Any] | None:
    """The arguments in the order and the form that a kernel takes, if they fit it."""
    parameters = _parameters(kernel, len(arguments), keywords)
    if parameters is None:
        return None
    given = []
    for position, classes, default in parameters:
        argument = None if position is None else arguments[position]
        if argument is None:
            given.append(default)
        elif isinstance(argument, classes):
            given.append(argument)
        elif not isinstance(argument, Constant):
            return None
        elif argument.kind in classes:
            given.append(argument.value)
        elif isinstance(spread := argument.spread(), classes):
            given.append(spread)
        else:
            return None
    return given


@cache
def _parameters(
    kernel: Callable[..., Result], count: int, keywords: tuple[str, ...]
) -> list[tuple[int | None, tuple[type, ...], Any]] | None:
    """For each of a kernel's parameters: its argument's position, the classes that it takes, its default."""
    signature, hints, plain = inspect.signature(kernel), get_type_hints(kernel), count - len(keywords)
    try:
        bound = signature.bind(
            *range(plain), **dict(zip(keywords, range(plain, count), strict=True))
        ).arguments
    except TypeError:
        return None
    found: list[tuple[int | None, tuple[type, ...], Any]] = []
    for name, parameter in signature.parameters.items():
        classes = get_args(hints[name]) or (hints[name],)
        positions = bound.get(name, ()) if parameter.kind is parameter.VAR_POSITIONAL else [bound.get(name)]
        found += [(position, classes, parameter.default) for position in positions]
    return found
