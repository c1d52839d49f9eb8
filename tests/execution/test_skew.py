"""Hot keys and long keys are shared out among reducers, and nothing but the sharing changes."""

import random
from collections import defaultdict
from decimal import Decimal

import pytest
from support import FRAMEWORK, TINY, bag_of, grouped, listed, run, value, write

import daskmr as mr


def in_parts(bag, **options):
    result = run(bag.map_partitions(lambda part: [list(part)]), **options)
    return result.value, result.counters


def joined(parts):
    return [record for part in parts for record in part]


def assert_even(parts):
    assert max(map(len, parts)) <= 2 * sum(map(len, parts)) / len(parts)


def skewed(chance, count, hot, share=0.9):
    return [(hot if chance.random() < share else chance.randrange(100), index) for index in range(count)]


def naive_join(left, right, how):
    lefts, rights = defaultdict(list, grouped(left)), defaultdict(list, grouped(right))
    return [
        (key, (one, other))
        for key in sorted({*lefts, *rights})
        for one in lefts[key] or [None] * (how in ("right", "full"))
        for other in rights[key] or [None] * (how in ("left", "full"))
    ]


@pytest.mark.parametrize("options", [{}, TINY])
@pytest.mark.parametrize(("hot", "reverse"), [(-1, False), (50, False), (50, True), (100, False)])
def test_a_sort_spreads_a_hot_key_and_stays_stable(hot, reverse, options):
    pairs = skewed(random.Random(hot), 12_000, hot)
    parts, counters = in_parts(mr.sort(bag_of(pairs, 8), lambda pair: pair[0], reverse), **options)
    assert joined(parts) == sorted(pairs, key=lambda pair: pair[0], reverse=reverse)
    assert_even(parts)
    assert counters[FRAMEWORK]["Reduce input groups"] == len(grouped(pairs))
    assert counters[FRAMEWORK]["Reduce input records"] == len(pairs)


@pytest.mark.parametrize("shared", [300, 5000])
@pytest.mark.parametrize("distinct", [1, 10**6])
def test_lines_that_share_a_long_start_are_spread(shared, distinct, tmp_path):
    chance = random.Random(0)
    lines = ["x" * shared + str(chance.randrange(distinct)) for _ in range(2000)]
    path = write(tmp_path / "in.txt", "\n".join(lines))
    parts, _ = in_parts(mr.sort(mr.read_text(path, split_size=path.stat().st_size // 8 + 1)))
    assert joined(parts) == sorted(lines) and len(parts) == 8
    assert_even(parts)


def test_a_reducer_of_long_keys_gets_its_share_and_whole_groups():
    pairs = [("x" * 2000 + str(number * 7 % 500), number) for number in range(2000)]
    parts, _ = in_parts(mr.map_reduce(bag_of(pairs, 8), None, listed))
    assert joined(parts) == grouped(pairs)
    assert_even(parts)


@pytest.mark.parametrize("hot_side", ["left", "right"])
@pytest.mark.parametrize("matches", [0, 1, 3, 20])
def test_a_join_spreads_a_hot_key_of_either_side(hot_side, matches):
    many = skewed(random.Random(matches), 4000, 50)
    few = [(key, -key) for key in range(0, 120, 3)] + [(50, -number) for number in range(matches)]
    left, right = (many, few) if hot_side == "left" else (few, many)
    parts, counters = in_parts(mr.join(bag_of(left, 4), bag_of(right, 4), "full"))
    assert joined(parts) == naive_join(left, right, "full")
    assert_even(parts)
    whole = run(mr.join(bag_of(left, 4), bag_of(right, 4), "full", reducers=1)).counters
    assert counters["Join"] == whole["Join"]
    for name in ("Reduce input groups", "Reduce input records", "Reduce output records"):
        assert counters[FRAMEWORK][name] == whole[FRAMEWORK][name]


@pytest.mark.parametrize("seed", range(40))
def test_any_join_of_few_keys_is_the_naive_one(seed):
    chance = random.Random(seed)
    keys, how = chance.choice([1, 2, 5]), chance.choice(["inner", "left", "right", "full"])
    sizes = chance.sample([chance.choice([0, 1, 2, 7, 30]), chance.choice([3, 40, 600])], 2)
    pad = chance.choice(["", "v" * 400])
    left, right = ([(chance.randrange(keys), f"{n}{pad}") for n in range(size)] for size in sizes)
    job = mr.join(bag_of(left, chance.randint(1, 9)), bag_of(right, chance.randint(1, 9)), how)
    result = run(job, **chance.choice([{}, TINY]))
    assert result.value == naive_join(left, right, how)
    lefts, rights = {key for key, _ in left}, {key for key, _ in right}
    assert result.counters["Join"] == {
        "Matched keys": len(lefts & rights),
        "Unmatched left keys": len(lefts - rights),
        "Unmatched right keys": len(rights - lefts),
    }
    assert result.counters[FRAMEWORK]["Reduce input records"] == sum(sizes)


@pytest.mark.parametrize("options", [{}, TINY])
@pytest.mark.parametrize(("lefts", "rights"), [(3000, 0), (0, 3000), (1, 3000), (2, 3000), (3000, 2)])
def test_a_hot_key_that_is_split_is_given_as_it_was_first_spelled(lefts, rights, options):
    def side(count, first):
        return [(-1, "before"), *((0 if number else first, number) for number in range(count)), (1, "after")]

    left, right = side(lefts, -0.0), side(rights, Decimal("0.00"))
    parts, _ = in_parts(mr.join(bag_of(left, 4), bag_of(right, 4), "full"), **options)
    assert joined(parts) == naive_join(left, right, "full")
    assert_even(parts)
    assert {repr(key) for key, _ in joined(parts)} == {"-1", "Decimal('0.00')" if rights else "-0.0", "1"}


def test_a_bags_join_keeps_its_order_with_a_hot_key():
    left, right = skewed(random.Random(0), 3000, 7), [(7, "a"), (7, "b"), (8, "c")]
    matches = bag_of(left, 5).join(bag_of(right, 2), lambda pair: pair[0])
    assert value(matches) == [(other, own) for own in left for other in right if other[0] == own[0]]
