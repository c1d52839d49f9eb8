"""Functions of a group for which only some of its values are shuffled, against the whole group."""

# ruff: noqa: E501 (rows of programs)

import random

import pytest
from against_python import ROUNDS, both_ways, define, exactly
from functions_of_groups import IMPORTS

import daskmr as mr
from daskmr.execution.shuffle.routing import Routing

THINNED = [
    "max(rows, key=lambda r: r[2])",
    "min(rows, key=lambda r: (r[1], r[2])), max(rows, key=lambda r: r[2]), rows[0]",
    "len(rows), max(r[3] for r in rows), min([r for r in rows if r[2] > 3], key=lambda r: r[1], default=None)",
    "Counter(r[1] for r in rows).most_common(), len(rows)",
    "Counter((r[1], r[2] % 2) for r in rows if r[2]), max(rows, key=lambda r: r[3])",
    "sum(int(r[2]) for r in rows) / len(rows), sum(1 for r in rows if r[1] == 'a')",
    "sorted({r[1] for r in rows}), list({n for r in rows for n in range(r[2])}), any(r[2] == 5 for r in rows)",
    "list(dict.fromkeys(r[1] for r in rows)), len([n for r in rows for n in range(r[2])])",
    "len(rows), bool([r for r in rows if r[3] > 0.999])",
]
WHOLE = [
    "sum(r[3] for r in rows)",
    "rows[-1], len(rows)",
    "max(r[2] - rows[0][2] for r in rows)",
    "max(r[2] + key for r in rows)",
    "sorted(rows, key=lambda r: r[2])[:2]",
    "max(rows, key=lambda r: r[2]), [r[1] for r in rows]",
    "max(enumerate(rows), key=lambda p: p[1][2])",
]


def rows_of(seed):
    chance = random.Random(seed)
    return [
        (
            chance.choice([0, 0, 1, chance.randrange(20)]),
            chance.choice("abé"),
            chance.randrange(6),
            chance.random(),
        )
        for _ in range(3000)
    ]


def job_of(expression, rows, as_reducer):
    """With the function that a loop would call for each group."""
    function = define(f"{IMPORTS}def f(key, rows):\n    return {expression}\n")
    bag = mr.from_sequence(rows, npartitions=2)
    if as_reducer:
        reducer = define(f"{IMPORTS}def f(key, values):\n    rows = list(values)\n    yield ({expression})\n")
        return function, mr.map_reduce(bag.map(lambda row: (row[0], row)), None, reducer)
    return function, bag.groupby(0).starmap(function)


@pytest.mark.parametrize("as_reducer", [False, True])
@pytest.mark.parametrize("expression", THINNED + WHOLE)
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_answer_is_that_of_the_whole_group(seed, expression, as_reducer, monkeypatch):
    rows, shuffled, block = rows_of(seed), [], Routing.block
    monkeypatch.setattr(
        Routing,
        "block",
        lambda self, keys, values, *more: (
            shuffled.append(values.sizes.sum()) or block(self, keys, values, *more)
        ),
    )
    function, job = job_of(expression, rows, as_reducer)
    expected = [
        function(key, [row for row in rows if row[0] == key]) for key in sorted({row[0] for row in rows})
    ]
    assert exactly(both_ways(job).value) == exactly(expected)
    assert sum(shuffled) - len(rows) in (range(1, len(rows) // 3) if expression in THINNED else [len(rows)])


@pytest.mark.parametrize("odd", [None, "7", float("nan"), 2**70, 5.0, [1]])
@pytest.mark.parametrize("expression", THINNED[1:6:2])
def test_an_odd_value_gives_the_answer_or_the_error_that_python_does(expression, odd):
    rows = rows_of(1)
    rows[2000] = (0, "a", odd, 0.5)
    both_ways(job_of(expression, rows, as_reducer=False)[1])


def test_a_group_whose_length_alone_is_read_is_only_counted():
    job = mr.from_sequence(rows_of(2), npartitions=2).groupby(1).map(lambda group: len(group[1]))
    assert "combined on the map side" in job.explain()
    assert both_ways(job).value == [sum(row[1] == key for row in rows_of(2)) for key in "abé"]
