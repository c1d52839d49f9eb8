"""A row with many matches in a join."""

import pytest
from support import value

import daskmr as mr

HOW = [{"broadcast": True}, {"broadcast": True, "how": "left"}, {}]


def marked(pair):
    _, (number, row) = pair
    row["seen"] += number * eval("1")  # which keeps this in Python
    return row["seen"]


@pytest.mark.parametrize("how", HOW)
@pytest.mark.parametrize("rows", [1, 50])
def test_each_match_has_its_own_row_however_few_the_rows_are(rows, how):
    numbers = mr.from_sequence([(0, number) for number in range(20)], npartitions=2)
    table = mr.from_sequence([(key, {"seen": 0}) for key in range(rows)], npartitions=1)
    assert value(mr.join(numbers, table, **how).map(marked)) == list(range(20))


@pytest.mark.parametrize("how", HOW)
@pytest.mark.parametrize("long", ["é" * 20_000, list(range(1000))])
@pytest.mark.parametrize("is_left", [False, True])
def test_a_long_value_is_not_copied_for_each_match(long, is_left, how):
    many = mr.from_sequence([(0, number) for number in range(1000)], npartitions=1)
    few = mr.from_sequence([(0, (long, 1)), (1, (None, 2))], npartitions=1)
    joined = value(
        mr.join(*((few, many) if is_left else (many, few)), **how).filter(lambda pair: not pair[0])
    )
    found = [sides[not is_left][0] for _, sides in joined]
    assert found == [long] * 1000
    assert len(set(map(id, found))) < 100  # one for each batch
