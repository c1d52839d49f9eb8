import random

import pytest

import daskmr as mr
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.location import Location
from daskmr.io.storage.splits import pack_splits, plan_splits

MIB = 2**20


def files_of(*sizes):
    return [InputFile(Location.parse(f"/data/{number}.txt"), size) for number, size in enumerate(sizes)]


@pytest.mark.parametrize(
    ("sizes", "count"),
    [
        ([0], 1),
        ([MIB], 1),
        ([3 * MIB], 3),
        ([100 * MIB], 8),
        ([1000 * MIB], 8),
        ([1100 * MIB], 16),
        ([10_000] * 20_000, 8),
    ],
)
def test_default_splits_depend_on_the_input_alone(sizes, count):
    assert len(plan_splits(files_of(*sizes))) == count


@pytest.mark.parametrize("seed", range(20))
def test_packing_keeps_every_part_in_order_and_splits_near_their_size(seed):
    draw = random.Random(seed)
    parts = [draw.choice([0, 1, 7, 40, 300]) for _ in range(draw.randrange(200))]
    splits = pack_splits(parts, int, 100)
    assert [part for split in splits for part in split] == parts
    assert all(split and sum(split[1:-1]) <= 100 for split in splits)
    assert len(splits) <= sum(parts) // 100 + 1


@pytest.mark.parametrize("size", [0, -1, "large"])
def test_a_split_size_that_is_no_size_is_refused(size):
    with pytest.raises(mr.JobError, match="split_size must be at least 1 byte"):
        pack_splits([1], int, size)
