"""A fold of a whole Bag that begins on columns, and meets values that only Python can take."""

import math
import operator
from fractions import Fraction
from functools import reduce

import pytest
from against_python import exactly
from support import value

import daskmr as mr

PLAIN = [(at * 37 % 101, at) for at in range(900)]


def later_if_greater(best, pair):
    return pair if pair[0] >= best[0] else best


def total(held, pair):
    return held + pair[0]


@pytest.mark.parametrize("odd_at", [[0], [450], [899], [10, 450, 899]])
@pytest.mark.parametrize(("partitions", "split_every"), [(1, None), (3, None), (9, 2)])
@pytest.mark.parametrize(
    ("binop", "odd", "settings"),
    [
        (later_if_greater, math.nan, {}),
        (later_if_greater, math.nan, {"initial": (5, "start")}),
        (total, Fraction(1, 3), {"initial": 10, "combine": operator.add}),
    ],
)
def test_it_goes_on_in_order(binop, odd, settings, partitions, split_every, odd_at):
    pairs = [(odd, at) if at in odd_at else pair for at, pair in enumerate(PLAIN)]
    folded = mr.from_sequence(pairs, npartitions=partitions).fold(binop, split_every=split_every, **settings)
    start = [settings["initial"]] if settings else []
    assert exactly(value(folded)) == exactly(reduce(binop, pairs, *start))


def test_its_states_cross_between_workers_and_come_from_the_cache(client, tmp_path):
    pairs = [(math.nan, at) if at % 400 == 399 else pair for at, pair in enumerate(PLAIN)]
    folded = mr.from_sequence(pairs, npartitions=3).fold(total, operator.add, 10)
    picked = mr.from_sequence(pairs, npartitions=3).fold(later_if_greater, later_if_greater, (5, "start"))
    for options in ({}, {"cache": tmp_path}, {"cache": tmp_path}):
        result = mr.compute([folded, picked], client=client, **options).value
        assert math.isnan(result[0]) and result[1] == reduce(later_if_greater, pairs)


def test_an_error_says_where_its_record_is():
    pairs = [*PLAIN[:700], (None, "bad"), *PLAIN[700:]]
    with pytest.raises(mr.UserCodeError, match=r"record 701\n  value: \(None, 'bad'\)"):
        value(mr.from_sequence(pairs, npartitions=3).fold(later_if_greater))
