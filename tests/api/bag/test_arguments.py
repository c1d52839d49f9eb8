"""Whether `topk` gives its key a record or the record's items. It must not depend on the Python."""

import functools
import heapq
import operator
from collections import namedtuple

import pytest

import daskmr as mr

Word = namedtuple("Word", "text")
Pair = namedtuple("Pair", "first second")
#: Spread into arguments, a record of one item gives a wrong answer and no error.
WORDS = [Word("ab"), Word("ba"), Word("ac")]
PAIRS = [(1, 10), (5, 4), (3, 8)]


def last(record):
    return record[-1]


def at(position, record):
    return record[position]


def second(first, second):
    return second


def forwarding(function):
    return lambda *arguments, **keywords: function(*arguments, **keywords)


def decorated(function):
    return functools.wraps(function)(lambda *arguments: function(*arguments))


def starred(function):
    return functools.wraps(function)(lambda record: function(*record))


class Ranker:
    def __call__(self, record):
        return record[-1]

    def last(self, record):
        return record[-1]

    @decorated
    def decorated_last(self, record):
        return record[-1]

    @classmethod
    def last_of(cls, record):
        return record[-1]

    def second(self, first, second):
        return second


OF_A_RECORD = {
    "itemgetter": operator.itemgetter(-1),
    "attrgetter": operator.attrgetter("text"),
    "methodcaller": operator.methodcaller("__getitem__", -1),
    "partial": functools.partial(at, -1),
    "partial with a keyword": functools.partial(lambda record, position: record[position], position=-1),
    "partial of a built-in": functools.partial(max, key=len),
    "default": lambda record, position=-1: record[position],
    "object": Ranker(),
    "method": Ranker().last,
    "decorated method": Ranker().decorated_last,
    "class method": Ranker.last_of,
    "forwarding": forwarding(last),
    "decorated": decorated(last),
    "decorated to take a record": starred(lambda text, *more: text),
    "memoized": functools.cache(last),
    "class": list,
    "built-in": max,
    "built-in method": "-".join,
    "dict's get": {word: word.text for word in WORDS}.get,
}
OF_ITEMS = {
    "function": second,
    "*args": lambda *items: items[1],
    "method": Ranker().second,
    "partial": functools.partial(lambda scale, first, second: scale * second, 2),
    "decorated": decorated(second),
    "memoized": functools.cache(second),
    "class": Pair,
    "built-in": operator.mul,
}


@pytest.mark.parametrize("key", OF_A_RECORD.values(), ids=OF_A_RECORD)
def test_a_key_that_can_take_a_record_gets_it(key):
    top = mr.from_sequence(WORDS, npartitions=2).topk(2, key=key)
    assert top.compute(scheduler="sync") == heapq.nlargest(2, WORDS, key=key)


@pytest.mark.parametrize("key", OF_ITEMS.values(), ids=OF_ITEMS)
def test_a_key_of_several_arguments_gets_the_items(key):
    top = mr.from_sequence(PAIRS, npartitions=2).topk(2, key=key)
    assert top.compute(scheduler="sync") == heapq.nlargest(2, PAIRS, key=lambda pair: key(*pair))
