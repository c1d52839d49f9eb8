"""Loops that add Decimals, and displays with a star, give on columns what Python gives."""

import random
from decimal import Decimal

import pytest

import daskmr as mr


def summing_from(start):
    def reducer(key, values):
        total, dear, count = start, start, 0
        for value in values:
            total = value + total
            if value > 9:
                dear += value
            else:
                dear += 1
            count += 1
        yield key, (total, dear, count)

    return reducer


@pytest.mark.parametrize("start", [0, 7, Decimal(0), Decimal("1.5"), Decimal("0.0001")])
def test_a_reducer_that_adds_decimals_keeps_pythons_types_and_exponents(start):
    draw = random.Random(3)
    pairs = [(draw.randrange(900), Decimal(draw.randrange(-999, 1_200)).scaleb(-2)) for _ in range(3_000)]
    reducer, groups = summing_from(start), {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    expected = [pair for key in sorted(groups) for pair in reducer(key, groups[key])]
    result = mr.compute(
        mr.map_reduce(mr.from_sequence(pairs, npartitions=2), None, reducer), scheduler="sync"
    )
    assert repr(result.value) == repr(expected)
    (usage,) = result.report["functions"]
    assert usage["on_columns"] > 10 * usage["fell_back"]


@pytest.mark.parametrize(
    "function",
    [
        lambda row: (*row[0], row[1]),
        lambda row: [row[1], *row[0], *row[0][1]],
        lambda row: (row[0] < (3, "b"), row[0] <= (row[1], "a"), row[0] == (2, "ab"), row[0] != (1, "a")),
        lambda row: (row[0] > (Decimal("1.5"), "a"), row[0] >= (2.0, "ab"), row[0] == (1, 1)),
    ],
)
def test_stars_and_comparisons_of_tuples(function):
    draw = random.Random(4)
    rows = [((draw.randrange(5), draw.choice(["a", "ab", "b"])), draw.randrange(5)) for _ in range(1_000)]
    result = mr.compute(mr.from_sequence(rows, npartitions=1).map(function), scheduler="sync")
    assert repr(result.value) == repr(list(map(function, rows)))
    (usage,) = result.report["functions"]
    assert usage["on_columns"] > len(rows) // 2 and not usage["fell_back"]  # the first batches are small
