"""Random chains of Bag's methods give plain Python's answer, however the records are split."""

import enum
import functools
import itertools
import math
import random
import statistics
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from operator import add, itemgetter

import dask
import pytest
from support import TINY, grouped, value

import daskmr as mr


class Size(enum.Enum):
    SMALL, LARGE = range(2)


@dataclass(frozen=True)
class Cell:
    row: int
    label: str | None = None


class Remainder:
    """A key that nothing is known of but its `==` and its hash."""

    def __init__(self, number):
        self.number = number

    def __eq__(self, other):
        return isinstance(other, Remainder) and self.number % 5 == other.number % 5

    def __hash__(self):
        return hash(str(self.number % 5))


KEYS = [
    lambda n: n % 7,
    lambda n: str(n % 11),
    lambda n: (n % 2, str(n % 3)),
    lambda n: [n % 3, float(n % 3), Fraction(n % 3), None, Fraction(1, 3)][n % 5],
    lambda n: frozenset({n % 2, str(n % 3)}),
    lambda n: Size(n % 2),
    lambda n: Cell(n % 4),
    Remainder,
    lambda n: (n % 2, Remainder(n)),
]


def by(key, numbers):
    groups = {}
    for number in numbers:
        groups.setdefault(key(number), []).append(number)
    return groups


def mix(state, number):
    """Neither associative nor commutative."""
    return (state * 31 + number) % 1009


def appended(state, number):
    state.append(number)
    return state


def in_order(bag):
    return mr.sort(bag)


def steps(rng):
    """Pairs of functions from ints to ints: on a Bag, and on a list."""
    key, k, parts = rng.choice(KEYS), rng.randrange(40), rng.randint(1, 9)
    others = [rng.randrange(50) for _ in range(rng.randrange(5))]

    def folded(numbers, function, *initial):
        return sorted(functools.reduce(function, group, *initial) for group in by(key, numbers).values())

    def joined(numbers):
        return [mix(other, number) for number in numbers for other in others if key(other) == key(number)]

    return [
        (lambda b: b.map(mix, k), lambda x: [mix(n, k) for n in x]),
        (lambda b: b.map(add, b), lambda x: [n + n for n in x]),
        (lambda b: b.map(add, b.count()), lambda x: [n + len(x) for n in x]),
        (lambda b: b.filter(lambda n: n % 3), lambda x: [n for n in x if n % 3]),
        (lambda b: b.remove(lambda n: n < k), lambda x: [n for n in x if n >= k]),
        (lambda b: b.map(divmod, 7).starmap(mix), lambda x: [mix(*divmod(n, 7)) for n in x]),
        (lambda b: b.map(divmod, 7).pluck(0), lambda x: [n // 7 for n in x]),
        (lambda b: b.map(lambda n: [n] * (n % 3)).flatten(), lambda x: [n for n in x for _ in range(n % 3)]),
        (
            lambda b: b.map(lambda n: (n + m for m in range(n % 3))).flatten(),
            lambda x: [n + m for n in x for m in range(n % 3)],
        ),
        (lambda b: b.map_partitions(lambda part: [n + len(part) - len(list(part)) for n in part]), list),
        (lambda b: b.repartition(parts), list),
        (lambda b: b.persist(), list),
        (lambda b: mr.from_dask_bag(dask.bag.concat([b, b])), lambda x: x + x),
        (lambda b: b.take(k, compute=False), lambda x: x[:k]),
        (lambda b: b.accumulate(mix), lambda x: list(itertools.accumulate(x, mix))),
        (lambda b: b.topk(k, key=lambda n: n % 5), lambda x: sorted(x, key=lambda n: -(n % 5))[:k]),
        (lambda b: b.distinct(), lambda x: sorted(set(x))),
        (lambda b: in_order(b.distinct(key)), lambda x: sorted(group[0] for group in by(key, x).values())),
        (
            lambda b: in_order(b.map(key).frequencies().pluck(1)),
            lambda x: sorted(Counter(map(key, x)).values()),
        ),
        (lambda b: in_order(b.foldby(key, mix).pluck(1)), lambda x: folded(x, mix)),
        (lambda b: in_order(b.foldby(key, mix, 5).pluck(1)), lambda x: folded(x, mix, 5)),
        (lambda b: in_order(b.foldby(key, add, k % 2, add).pluck(1)), lambda x: folded(x, add, k % 2)),
        (
            lambda b: in_order(
                b.foldby(key, appended, [], add, []).starmap(lambda _, group: functools.reduce(mix, group))
            ),
            lambda x: folded(x, mix),
        ),
        (
            lambda b: in_order(b.groupby(key).starmap(lambda _, group: functools.reduce(mix, group))),
            lambda x: folded(x, mix),
        ),
        (lambda b: b.join(others, key).starmap(mix), joined),
        (lambda b: b.join(mr.from_sequence(others, npartitions=2), key).starmap(mix), joined),
    ]


def endings(bag, numbers):
    """Pairs of a lazy value and what it must be."""
    floats = [n * 0.1 + 1e9 for n in numbers]
    lazy_floats = bag.map(lambda n: n * 0.1 + 1e9)
    yield bag, numbers
    yield bag.count(), len(numbers)
    yield bag.any(), any(numbers)
    yield bag.all(), all(numbers)
    yield bag.sum(), sum(numbers)
    yield lazy_floats.sum(), math.fsum(floats)
    yield bag.fold(mix, initial=3), functools.reduce(mix, numbers, 3)
    yield bag.fold(add, add, 10), sum(numbers) + 10
    yield bag.fold(appended, add, []), numbers
    yield bag.reduction(len, sum), len(numbers)
    yield (
        bag.frequencies(sort=True),
        sorted(sorted(Counter(numbers).items()), key=itemgetter(1), reverse=True),
    )
    yield (
        bag.map(lambda n: (n % 3, n)).groupby(0).starmap(lambda key, pairs: (key, [n for _, n in pairs])),
        grouped((n % 3, n) for n in numbers),
    )
    if numbers:
        yield bag.max(), max(numbers)
        yield bag.min(), min(numbers)
        yield lazy_floats.mean(), statistics.mean(floats)
        yield lazy_floats.var(), statistics.pvariance(floats)


@pytest.mark.parametrize("seed", range(120))
def test_a_random_chain_gives_plain_pythons_answer(seed):
    rng = random.Random(seed)
    numbers = [rng.randrange(100) for _ in range(rng.choice([0, 1, 5, 40, 40, 300, 300, 2500]))]
    bag = mr.from_sequence(numbers, npartitions=rng.choice([1, 2, 3, 11]))
    with dask.config.set(scheduler="sync"):
        for _ in range(rng.randint(1, 4)):
            on_bag, on_list = rng.choice(steps(rng))
            bag, numbers = on_bag(bag), on_list(numbers)
    lazy, expected = zip(*[(bag, numbers), *rng.sample(list(endings(bag, numbers)), 4)], strict=True)
    if seed % 4 == 0:  # Dask runs the same plan
        assert dask.compute(*lazy, scheduler="sync") == expected
    else:
        assert value(lazy, **(TINY if seed % 2 else {})) == expected


def test_keys_with_no_order_meet_across_processes(client):
    numbers = list(range(400))
    bag = mr.from_sequence(numbers, npartitions=5)
    groups = mr.compute([bag.groupby(key).pluck(1) for key in KEYS], client=client).value
    assert list(map(sorted, groups)) == [sorted(by(key, numbers).values()) for key in KEYS]
