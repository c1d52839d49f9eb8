"""Translating the calls that make a container, or sum one up."""

from __future__ import annotations

import ast
import inspect
import itertools
import math
import statistics
from abc import ABC
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from daskmr.expressions.compiler.calls import CallTranslator
from daskmr.expressions.compiler.program import Known, UntranslatableError
from daskmr.expressions.compiler.writing import Iterated, Value
from daskmr.expressions.operations.group_table import DEFAULTDICT, TOPS, TRANSPOSED
from daskmr.expressions.operations.mappings import FACTORIES
from daskmr.expressions.operations.table import FUNCTIONS, ITERATORS, SYNTAX

#: They read their first argument to its end, be it an iterator or not.
_READ_ALL = (
    *(Counter, dict.fromkeys, math.prod, statistics.mean, statistics.fmean),
    *(statistics.median, statistics.median_low, statistics.median_high),
    *(statistics.variance, statistics.pvariance, statistics.stdev, statistics.pstdev),
)
#: How many of their arguments they loop over.
_LOOP_OVER: dict[Any, int | None] = {
    **dict.fromkeys([itertools.chain, itertools.product]),
    **dict.fromkeys(
        [itertools.accumulate, itertools.combinations, itertools.permutations, itertools.pairwise], 1
    ),
    itertools.chain.from_iterable: 1,
}


class GroupCallTranslator(CallTranslator, ABC):
    def _built_in(
        self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value | None:
        if function in (list, dict, set, Counter) and not (arguments or keywords):
            arguments = [Known(())]
        elif function in _READ_ALL and arguments:
            arguments = [self.read_through(arguments[0]), *arguments[1:]]
        elif function in _LOOP_OVER:
            looped = [self.lists(one, to_the_end=False) for one in arguments[: _LOOP_OVER[function]]]
            arguments = [*looped, *arguments[len(looped) :]]
        elif function in TOPS:
            return self._top(function, arguments, keywords)
        elif function is defaultdict and not keywords:
            match arguments:
                case [Known(type() as factory)] if factory in FACTORIES.values():
                    return self.apply(DEFAULTDICT, Known(factory.__name__))
        return super()._built_in(function, arguments, keywords)

    def _top(self, function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        try:
            given = inspect.signature(function).bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise UntranslatableError(f"{function.__name__}: {error}") from None
        count, key, items = given["n"], given.get("key", Known(None)), self.lists(given["iterable"])
        if not (isinstance(count, Known) and count.value != 0):  # for which nothing is read
            raise UntranslatableError(f"{function.__name__} of a number that is not a constant")
        if not (isinstance(key, Known) and key.value is None):
            key = self._mapped(key, items, keep_items=False).variable
        return self.apply(
            TOPS[function], items, key, count, Known(not isinstance(given["iterable"], Iterated))
        )

    def called_with_each(self, callee: Value, whole: Value) -> Iterated:
        """`callee(*whole)`, for one that `takes_any_number`."""
        is_zip = isinstance(callee, Known) and callee.value is zip
        operation = TRANSPOSED if is_zip else ITERATORS[itertools.chain.from_iterable]
        return Iterated(self.apply(operation, self.lists(whole)), counts=False)

    def set_display(self, items: Sequence[Value]) -> Value:
        if len(items) > 2 and all(isinstance(one, Known) for one in items):
            raise UntranslatableError("a set of constants that is kept")  # Python's compiler orders it
        return self.apply(FUNCTIONS[set], self.apply(SYNTAX["tuple display"], *items))


def takes_any_number(callee: Value) -> bool:
    return isinstance(callee, Known) and (callee.value is zip or callee.value is itertools.chain)


def value_of(keyword: ast.keyword) -> ast.expr:
    """A method that is given as a key, as in `max(counts, key=counts.get)`, is written as a lambda."""
    match keyword:
        case ast.keyword("key", ast.Attribute(ast.Name(owner), "get" | "count" | "index" as name)):
            written = ast.parse(f"lambda {owner}_item: {owner}.{name}({owner}_item)", mode="eval").body
            return ast.increment_lineno(written, keyword.lineno - 1)
    return keyword.value
