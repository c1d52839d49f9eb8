"""Folds, combiners and reducers with `vectorize` on and off: combining early changes no answer."""

import json
import random
from collections import Counter
from operator import add, itemgetter

import pytest
from against_python import ROUNDS, both_ways, define, small_batches_too, usage_of  # noqa: F401
from support import TINY, bag_of, grouped, listed, total, words, write

import daskmr as mr

pytestmark = pytest.mark.usefixtures("small_batches_too")

KEYS = [
    ["a", "b", "é", "a" * 20],
    [1, 2, 3],
    [1, 1.0, True, None, "1", 0.5],
    [("a", 1), ("a", 1.0), ("b", None)],
    list(range(300)),
]
VALUES = [
    [1, 2, -3], [0.1, 0.2, 1e16, -0.0, 0.0], [1, 0.1, 2**40, 1.0], [2**62, 1], [True, 1],
    [0.5, float("nan"), float("inf"), -float("inf")],
    ["a", "b"], [1, None],
]  # fmt: skip
FOLDS = [
    "lambda n, x: n + 1, 0, operator.add, 0",
    "lambda n, x: n + 1, 5",
    "lambda n, x: n + x[1], 0, operator.add, 0",
    "lambda n, x: x[1] + n, 0.0, operator.add",
    "lambda n, x: n + x[1], 0",
    "lambda n, x: (n[0] - x[1], max(x[1], n[1])), (0.0, 0)",
    "lambda n, x: n - int(x[1]), 0",
    "lambda n, x: n + x[1] + 1, 0, operator.add, 0",
    "lambda n, x: n + x[1] if x[1] != 1 else n, 0, lambda a, b: a + b, 0",
    "lambda n, x: n + 1 if x[1] != 1 else 0, 0",
    "lambda n, x: max(n, x[1]), 0, max, 0",
    "lambda n, x: min(x[1], n), 1, min",
    "lambda n, x: max(n, x[1]), -math.inf",
    "lambda n, x: min(n, x[1]), 1",
    "lambda n, x: x[1] if x[1] > n else n, 0, lambda a, b: a if a > b else b",
    "lambda n, x: (n[0] + x[1], n[1] + 1), (0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0, 0)",
    "lambda n, x: (n[1] + x[1], n[0]), (0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0, 0)",
    "lambda a, b: (a[0], a[1] + b[1]), combine=lambda a, b: (a[0], a[1] + b[1])",
    "lambda a, b: (a[0], max(a[1], b[1])), combine=lambda a, b: (a[0], max(b[1], a[1]))",
    "lambda a, b: (a[0], a[1] + b[1])",
    "lambda a, b: (a[0], b[1] + a[1]), (None, 0.5)",
    "lambda a, b: (a[0], a[1] - b[1])",
    "lambda a, b: (a[0], a[1] + b[1] * 2)",
    "lambda a, b: (a[0], a[1] + 1)",
    "lambda a, b: (a[0], max(b[1], a[1]))",
    "lambda a, b: (a[0], min(a[1], b[1]))",
    "lambda a, b: (a[0], a[1] + b[1]) if b[1] > 0 else a",
]
REDUCERS = [
    "yield key, sum(values)",
    "yield key, max(values)",
    "mr.increment('G', 'keys')\n yield min(values), key",
    "n = 0\n for value in values:\n  n += value\n yield key, n",
    "values = list(values)\n yield key, sum(values) / len(values)",
    "yield key, sum(1 for _ in values)",
    "yield key, 6 // (len(list(values)) % 7)",
    "n = 0\n for _ in values:\n  n += 2\n yield key, n",
    "for value in values:\n  yield key",
    "for value in values:\n  pass\n yield key, value",
    "best = 0\n for value in values:\n  if value > best:\n   best = value\n yield key, best",
    "best = None\n for one in values:\n  if best is None or one < best:\n   best = one\n yield key, best",
    "best = 0\n for value in values:\n  if value > best:\n   best = value\n yield key, (best, value)",
    "yield key, sum(values), max(values)",
    "yield key, len(values)",
    "return [(key, list(values)[:3])]",
]


def random_pairs(chance):
    """Stretches of each kind of value, so that a task meets one kind after another."""
    keys, records = chance.choice(KEYS), []
    for values in chance.choices(VALUES, [8, 6, 4, 1, 1, 1, 0.5, 0.5], k=chance.randint(1, 3)):
        records += [(chance.choice(keys), chance.choice(values)) for _ in range(chance.choice([5, 400]))]
    pairs = bag_of(records, chance.choice([1, 3]))
    return pairs.map(lambda pair: pair) if chance.random() < 0.5 else pairs


@pytest.mark.parametrize("fold", FOLDS)
def test_a_fold_gives_the_same_on_columns(fold):
    foldby = define(f"f = lambda pairs: pairs.foldby(0, {fold})")
    for seed in range(8 * ROUNDS):
        pairs = random_pairs(random.Random(f"{fold} {seed}"))
        both_ways(foldby(pairs.map(lambda pair: (pair[0], int(pair[1]))) if seed % 4 == 3 else pairs))


@pytest.mark.parametrize(
    "fold",
    [
        "operator.add",
        "operator.add, initial=10",
        "operator.add, operator.add, 0.0",
        "operator.sub",
        "max",
        "lambda a, b: min(b, a), initial=1",
        "lambda n, x: n + 1, initial=0",
        "lambda n, x: (n[0] + x, n[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0, 0)",
    ],
)
def test_a_fold_of_a_whole_bag_gives_the_same_on_columns(fold):
    folded = define(f"f = lambda values: values.fold({fold})")
    for seed in range(6 * ROUNDS):
        values = random_pairs(random.Random(f"{fold} {seed}")).pluck(1)
        both_ways(
            folded(
                values.filter(lambda one: isinstance(one, (int, float)))
                if seed % 2
                else values.map(bool).map(int)
            )
        )


def test_ints_that_are_added_to_a_float_are_added_one_by_one():
    ones = bag_of([1] * 600, 2).map(lambda one: int(one))
    assert both_ways(ones.fold(add, initial=1e16)).value == 1e16
    pairs = ones.map(lambda one: ("a", one)).foldby(0, lambda a, b: (b[0], a[1] + b[1]), ("", 1e16))
    kept = ones.map(lambda one: ("a", one)).foldby(0, lambda a, b: (a[0], a[1] + b[1]), ("a", 1e16))
    assert both_ways(pairs).value == both_ways(kept).value == [("a", ("a", 1e16))]


def test_a_fold_that_moved_before_the_shuffle_fails_under_its_own_name():
    pairs = bag_of([("a", 1), ("a", None)], 1)
    error = both_ways(pairs.foldby(0, lambda most, pair: max(most, pair[1]), 0))
    assert str(error).startswith("foldby failed with TypeError")


def add_counts(first, second):
    word, count = first
    return word, count + second[1]


def bigrams(line):
    words = line.split()
    for first, second in zip(words, words[1:]):  # noqa: B905, RUF007
        yield (first, second), 1


def how_many(key, values):
    yield key, sum(1 for _ in values)


def least(key, values):
    best = None
    for value in values:
        if best is None or value < best:
            best = value
    yield key, best


def greatest(key, values):
    yield key, max(values)


@pytest.mark.parametrize(
    "job",
    [
        lambda lines: lines.map(str.split).flatten().map(lambda word: (word, 1)).foldby(0, add_counts),
        lambda lines: mr.map_reduce(lines, bigrams, total),
        lambda lines: mr.map_reduce(
            lines, lambda line: [(line[0], (int(line.replace(" ", "")), line))], greatest
        ),
        lambda lines: mr.map_reduce(lines, lambda line: [(line[0], line)], how_many),
        lambda lines: mr.map_reduce(lines, lambda line: [(line[0], int(line[2]) / 3)], least),
        lambda lines: lines.map(len).fold(add),
    ],
    ids=["pairs with no start", "tuples as keys", "the greatest tuple", "a count", "a loop", "a whole bag"],
)
def test_little_is_moved_between_tasks_where_a_function_only_adds_or_picks(tmp_path, job):
    chance = random.Random(0)
    lines = [" ".join(chance.choices("12345", k=5)) for _ in range(20_000)]
    result = both_ways(job(mr.read_text(write(tmp_path / "a.txt", "\n".join(lines)), split_size="70kB")))
    assert result.counters["Map-Reduce Framework"].get("Reduce shuffle bytes", 0) < 20_000
    assert all(on_columns for name, (on_columns, _, _) in usage_of(result).items() if "reducer" not in name)


@pytest.mark.parametrize("pick", ["min", "max"])
def test_the_least_or_greatest_tuple_is_the_same_on_columns(pick):
    reducer = define(f"def f(key, values):\n yield key, {pick}(values)")
    for seed in range(16 * ROUNDS):
        pairs = random_pairs(random.Random(f"{pick} {seed}"))
        mapper = lambda pair: [(pair[1] == 1, (pair[1], pair[0]))]  # noqa: E731
        both_ways(mr.map_reduce(pairs, mapper, reducer, combiner=reducer if seed % 2 else None))


@pytest.mark.parametrize("body", REDUCERS)
def test_a_reducer_gives_the_same_on_columns(body):
    reducer = define(f"def f(key, values):\n {body}")
    mappers = [None, lambda pair: [pair], lambda pair: [(pair[0], int(pair[1]))]]
    for seed in range(9 * ROUNDS):
        chance = random.Random(f"{body} {seed}")
        both_ways(
            mr.map_reduce(random_pairs(chance), mappers[seed % 3], reducer, reducers=chance.choice([1, 2]))
        )


@pytest.mark.parametrize("seed", range(12 * ROUNDS))
def test_keyed_methods_and_summaries_give_the_same_on_columns(seed):
    pairs = random_pairs(random.Random(seed)).map(lambda pair: (pair[0], pair[1]))
    values = pairs.pluck(1)
    for bag in (
        pairs.pluck(0).frequencies(),
        pairs.groupby(lambda pair: pair[0]),
        pairs.distinct(itemgetter(0)),
        pairs.pluck(0).distinct(),
        pairs.topk(3, key=1),
        mr.fold_by_key(pairs, mr.folds.max),
        # A combiner may run any number of times, so only sums that round nothing have one answer.
        mr.map_reduce(
            pairs.filter(lambda pair: pair[1] not in (0.1, 0.2, 1e16, 2**62)), None, total, combiner=total
        ),
        mr.sort(pairs, key=lambda pair: str(pair[0]), reverse=True),
        mr.join(pairs.filter(lambda pair: pair[1] == 1), bag_of([(1, 2), ("a", 3)], 1)),
        values.sum(),
        values.min(),
    ):
        both_ways(bag)


@pytest.mark.parametrize("options", [{}, TINY])
def test_a_sum_of_ints_is_combined_with_no_combiner_and_a_sum_of_floats_is_not(tmp_path, options):
    chance = random.Random(0)
    lines = [" ".join(chance.choices("abcdef", k=9)) for _ in range(3000)]
    text = mr.read_text(write(tmp_path / "a.txt", "\n".join(lines)), split_size="20kB")
    counts, thirds = (
        mr.map_reduce(text, one, total)
        for one in (words, lambda line: [(word, len(line) / 3) for word in line.split()])
    )
    assert "combined on the map side" in counts.explain() and "combined" not in thirds.explain()
    result = both_ways(counts, **options)
    assert result.value == sorted(Counter(" ".join(lines).split()).items())
    assert result.counters["Map-Reduce Framework"]["Spilled Records"] < 100
    both_ways(thirds, **options)


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_a_combiner_of_sums_and_counts_gives_the_same_on_columns(seed):
    def combiner(key, pairs):
        total = count = 0
        for value, one in pairs:
            total += value
            count += one
        yield key if seed else "another key", (total, count)

    pairs = random_pairs(random.Random(seed)) if seed > 1 else bag_of([("a", 0.1), ("b", 2)] * 99, 1)
    result = both_ways(
        mr.map_reduce(pairs, lambda pair: [(pair[0], (pair[1], 1))], combiner, combiner=combiner)
    )
    assert seed != 1 or usage_of(result)["combiner: combiner"][0]


@pytest.mark.parametrize("later", [("a", 2), ("b", 0.5), (7, 1), (None, 1)])
def test_a_count_of_words_goes_on_as_a_sum_of_anything(later):
    pairs = bag_of([("a", 1), ("é", 1), ("b" * 40, 1)] * 200 + [later] * 200 + [("a", 1)] * 200, 1)
    result = both_ways(pairs.foldby(0, lambda count, pair: count + pair[1], 0, add, 0))
    assert dict(result.value)["é"] == 200


@pytest.mark.parametrize("options", [{}, TINY])
@pytest.mark.parametrize("rare", ["1", "1.0", str(2**53 + 1), "true", "null", '"1"'])
def test_ints_and_floats_keep_their_types_through_the_shuffle(tmp_path, rare, options):
    chance = random.Random(rare)
    amounts = chance.choices(["1", "1.0", "-0.0", "0", "2.5"], k=3000) + [rare] + ["7"] * 1000
    lines = [f'{{"key": {chance.randrange(3)}, "amount": {amount}}}' for amount in amounts]
    rows = mr.read_jsonl(write(tmp_path / "a.jsonl", "\n".join(lines)), split_size="25kB")
    result = both_ways(mr.map_reduce(rows, lambda row: [(row["key"], row["amount"])], listed), **options)
    assert repr(result.value) == repr(grouped(map(itemgetter("key", "amount"), map(json.loads, lines))))
