"""The engine against a naive reference, whatever the splits, memory, reducers and scheduler."""

import random
import tracemalloc
from itertools import accumulate, islice

import dask.bag as db
import numpy as np
import pytest
from support import FRAMEWORK, TINY, bag_of, grouped, listed, parts, run, total, value, words, write

import daskmr as mr
from daskmr.columns import strings
from daskmr.columns.numbering import Numbering
from daskmr.columns.texts import Bytes
from daskmr.execution.shuffle.blocks import Block


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Or one chunk of a mapper's output would overfill a `TINY` buffer, and few tasks would spill twice."""
    monkeypatch.setattr("daskmr.columns.sizes.MAX_CHUNK_RECORDS", 100)


def random_pairs(seed, count):
    chance = random.Random(seed)
    spread = chance.choice([1, 5, 300, 10**6])
    make = chance.choice([int, str, lambda n: n / 4, lambda n: (n % 7, str(n)), lambda n: "x" * 300 + str(n)])
    return [(make(0 if chance.random() < 0.3 else chance.randrange(spread)), index) for index in range(count)]


def joined(key, lists):
    yield key, [item for some in lists for item in some]


@pytest.mark.parametrize("seed", range(30))
def test_groups_are_sorted_and_values_keep_input_order(seed):
    chance = random.Random(-seed)
    pairs = random_pairs(seed, chance.choice([0, 1, 50, 6000]))
    reducers, combiner = chance.choice([None, None, 1, 4]), chance.choice([None, joined])
    job = mr.map_reduce(
        bag_of(pairs, chance.choice([1, 3, 17])),
        lambda pair: [(pair[0], [pair[1]])],
        joined,
        combiner=combiner,
        reducers=reducers,
    )
    result = run(job.map_partitions(lambda part: [list(part)]), **chance.choice([{}, TINY, TINY]))
    groups = [group for part in result.value for group in part]
    assert (groups if reducers is None else sorted(groups)) == grouped(pairs)
    assert all(part == sorted(part) for part in result.value)
    counted = result.counters[FRAMEWORK]
    assert counted["Map input records"] == counted["Map output records"] == len(pairs)
    assert counted["Reduce input groups"] == counted["Reduce output records"] == len(groups)


@pytest.mark.parametrize("combiner", [None, total])
def test_one_answer_on_every_scheduler(combiner, client, tmp_path):
    chance = random.Random(0)
    text = "".join(f"w{int(chance.paretovariate(0.4))}" + chance.choice("   \t\n") for _ in range(20_000))
    path = write(tmp_path / "a.txt", text)
    expected = "".join(f"{word}\t{len(ones)}\n" for word, ones in grouped(words(text))).encode()

    def mapper(line):
        mr.increment("Lines", "odd" if len(line) % 2 else "even")
        yield from words(line)

    odd = sum(len(line) % 2 for line in text.splitlines())
    for number, scheduler in enumerate(["sync", "threads", "processes", client, None]):
        job = mr.map_reduce(
            mr.read_text(path, split_size=60_000 // (number + 1)), mapper, total, combiner=combiner
        )
        result = mr.write_text(job, tmp_path / str(number), scheduler=scheduler)
        assert b"".join(parts(tmp_path / str(number))) == expected
        assert result.counters["Lines"] == {"odd": odd, "even": len(text.splitlines()) - odd}


@pytest.mark.parametrize("memory_limit", ["20MB", "60MB", None])
def test_a_combiner_sees_each_value_once_and_in_order_in_buffers_of_any_size(memory_limit):
    chance = random.Random(0)
    pairs = [(f"word {int(chance.paretovariate(0.2))}", index) for index in range(70_000)]
    job = mr.map_reduce(bag_of(pairs, 1), None, joined, combiner=listed)
    assert value(job, memory_limit=memory_limit) == grouped(pairs)


def test_a_plain_compute_works_too(client):
    pairs = random_pairs(3, 500)
    job = mr.map_reduce(db.from_sequence(pairs, npartitions=4), None, listed)
    assert job.compute(scheduler="threads") == job.compute(scheduler=client) == grouped(pairs)


def test_too_many_runs_for_memory_are_merged_in_passes():
    pairs = [(number * 7919 % 1000, "v" * 200 + str(number)) for number in range(8000)]
    result = run(mr.map_reduce(bag_of(pairs, 2), None, listed, reducers=1), **TINY)
    assert result.value == grouped(pairs)
    assert result.counters[FRAMEWORK]["Spilled Records"] >= 3 * len(pairs)


def test_ranges_share_out_the_keys():
    pairs = [(random.Random(number).random(), 0) for number in range(16_000)]
    sizes = value(mr.map_reduce(bag_of(pairs, 8), None).map_partitions(lambda part: [len(part)]))
    assert len(sizes) == 8
    assert all(1500 < size < 2500 for size in sizes)


def test_one_huge_key_is_streamed_in_and_out(tmp_path):
    def mapper(_):
        for number in range(40_000):
            yield "hot", f"{number:01000}"

    def reducer(key, texts):
        for text in texts:
            yield key, text

    job = mr.map_reduce(db.range(1, 1), mapper, reducer)
    value(mr.map_reduce(db.range(1, 1), lambda _: [("imports", "happen first")]))
    tracemalloc.start()
    mr.write_text(job, tmp_path / "out", scheduler="sync", memory_limit="100MB")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * 10**6
    assert parts(tmp_path / "out") == [b"".join(b"hot\t%01000d\n" % number for number in range(40_000))]


def test_a_reducer_may_leave_values_unread():
    pairs = random_pairs(5, 8000)
    job = mr.map_reduce(bag_of(pairs, 3), None, lambda key, items: [(key, list(islice(items, 2)))])
    assert value(job, **TINY) == [(key, items[:2]) for key, items in grouped(pairs)]


@pytest.mark.parametrize("seed", range(8))
def test_secondary_sort_and_descending_keys(seed):
    pairs, descending = random_pairs(seed, 3000), bool(seed % 2)
    job = mr.map_reduce(
        bag_of(pairs, 5),
        None,
        listed,
        descending=descending,
        sort_values=lambda item: mr.Descending(item % 10),
    )
    expected = [(key, sorted(items, key=lambda item: -(item % 10))) for key, items in grouped(pairs)]
    assert value(job, **TINY) == (expected[::-1] if descending else expected)


def test_a_custom_partitioner_places_keys():
    pairs = db.from_sequence([(word, 1) for word in ["bb", "a", "ccc", "aa", "b"]])
    job = mr.map_reduce(pairs, None, reducers=3, partitioner=lambda word, reducers: len(word) % reducers)
    assert value(job.map_partitions(lambda part: [[word for word, _ in part]])) == [
        ["ccc"],
        ["a", "b"],
        ["aa", "bb"],
    ]
    with pytest.raises(mr.JobError, match="partitioner gave 3 for key 'ccc'"):
        value(mr.map_reduce(pairs, None, reducers=3, partitioner=lambda word, _: len(word)))
    with pytest.raises(mr.JobError, match="Set reducers=N"):
        mr.map_reduce(pairs, None, partitioner=len)


@pytest.mark.parametrize("seed", range(6))
def test_the_kernels_sort_stably_and_group_any_bytes(seed):
    chance = random.Random(seed)
    alphabet = chance.choice([b"\0\xff", b"ab", bytes(range(256))])
    prefix = b"p" * chance.choice([0, 6, 7, 50])
    keys = [
        prefix + bytes(chance.choices(alphabet, k=chance.randrange(18)))
        for _ in range(strings.KERNEL_ROWS + 5)
    ]
    offsets = np.fromiter(accumulate(map(len, keys), initial=0), np.int64)
    block = Block.of(strings.of(offsets, b"".join(keys))[5:])
    order = block.order()
    assert order.tolist() == sorted(range(len(block)), key=keys[5:].__getitem__)
    assert block.take(order).keys.to_pylist() == sorted(keys[5:])
    numbers = {}
    codes, firsts = Numbering().number(Bytes(block.keys))
    assert codes.tolist() == [numbers.setdefault(key, len(numbers)) for key in keys[5:]]
    assert firsts.tolist() == np.unique(codes, return_index=True)[1].tolist()
