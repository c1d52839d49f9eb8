"""Batches are measured in bytes of memory. `benchmarks/memory.py` runs such inputs at full size."""

import re
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import bag_of, value, write

import daskmr as mr
from daskmr.base import context
from daskmr.columns import strings
from daskmr.columns.sizes import chunked
from daskmr.execution.shuffle.blocks import Block
from daskmr.io.storage.location import Location

SMALL, LARGE = 20_000, 1000
LIMIT = {"memory_limit": "260MB"}


def text_of(number):
    return str(number).rjust(100_000 * (number >= SMALL))


def texts(_):
    return map(text_of, range(SMALL + LARGE))


def count(key, values):
    yield key, sum(1 for _ in values)


def peak_of(job, **options):
    value(
        mr.sort(mr.from_sequence(range(40_000), npartitions=1).map(lambda n: str(n).rjust(0))).count()
    )  # for its imports
    tracemalloc.start()
    try:
        return value(job, **LIMIT, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


GROWING = {
    "mapper": lambda: (
        mr.map_reduce(bag_of([0], 1), lambda _: ((0, one) for one in texts(_)), count).pluck(1).sum()
    ),
    "reducer": lambda: mr.map_reduce(bag_of([(0, 0)], 1), None, lambda *_: (yield from texts(0))).count(),
    "map": lambda: mr.from_sequence(range(SMALL + LARGE), npartitions=1).map(text_of).count(),
    "flatten and sort": lambda: mr.sort(bag_of([0], 1).map(texts).flatten()).count(),
}


@pytest.mark.parametrize("name", GROWING)
def test_records_that_suddenly_grow(name):
    records, peak = peak_of(GROWING[name](), vectorize=False)
    assert records == SMALL + LARGE and peak < 80 * 10**6  # the large records come to 100 MB


@pytest.mark.parametrize("record", [str, lambda text: {**dict.fromkeys(range(20), 0), "body": [text]}])
def test_a_chunk_ends_soon_after_its_records_grow(record):
    chunks = chunked(record(text_of(number)) for number in range(SMALL + LARGE))
    large = [sum(len(str(one)) > 10**5 for one in chunk) for chunk in chunks]
    assert max(large) <= 127 and sorted(large)[-2] <= 11 and len(large) < 150


def test_pieces_of_a_block_are_cut_by_their_own_bytes():
    keys = [b"x"] * 5000 + [b"y" * 10_000] * 100
    pieces = list(Block.of(strings.of_bytes(keys)).pieces(np.arange(len(keys)), 50_000))
    assert [key for piece in pieces for key in piece.keys.to_pylist()] == keys
    assert max(piece.keys.nbytes for piece in pieces) < 70_000


def test_large_right_values_of_one_key_are_not_held_together():
    right = mr.from_sequence(range(60), npartitions=1).map(lambda n: ("key", str(n).rjust(10**6)))
    job = mr.join(bag_of([("key", "a"), ("key", "b")], 1), right, reducers=1).map(
        lambda row: row[1][1].strip()
    )
    found, peak = peak_of(job)
    assert found == list(map(str, range(60))) * 2 and peak < 40 * 10**6


@pytest.mark.parametrize("nested", [False, True])
def test_a_parquet_dictionary_is_not_spelled_out_all_at_once(nested, tmp_path):
    codes = pa.array([None] * 3000 + [0] * 3000 + [1] * 6000, pa.int32())
    column = pa.DictionaryArray.from_arrays(codes, ["short", "s" * 8000])
    column = pa.ListArray.from_arrays(np.arange(0, 12_001, 2, np.int32), column) if nested else column
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", store_schema=False)
    rows = mr.read_parquet(tmp_path / "a.parquet")
    source = rows.step.source.listing()
    sizes = [(len(batch), batch.nbytes) for batch in source.read(source.splits[0])]
    assert sum(length for length, _ in sizes) == len(column) and max(size for _, size in sizes) < 12 * 10**6


def test_a_wide_row_group_is_read_some_columns_at_a_time(tmp_path):
    numbers = np.random.default_rng(0).random((150, 12_000))
    fields = {f"c{index}": column for index, column in enumerate(numbers)}
    table = pa.table({**fields, "nested": [{"a": [n], "b": str(n % 7)} for n in range(12_000)]})
    pq.write_table(table, tmp_path / "a.parquet")

    source = mr.read_parquet(tmp_path / "a.parquet").step.source.listing()
    with context.entered(context.TaskContext(2**20, scratch=Location.parse(tmp_path))) as task:
        read = pa.concat_tables(batch.table for batch in source.read(source.splits[0]))
    assert read == table and task.spills > 1 and len(list(tmp_path.iterdir())) == 1


def test_a_line_that_a_worker_cannot_hold_is_refused_with_what_it_needs(tmp_path):
    lines = mr.read_text(write(tmp_path / "a.txt", "a\nb\n" + "x" * 20 * 10**6 + "\nc\n")).map(len)
    with pytest.raises(mr.InputError, match=r"a\.txt, line 3: the line has 20,000,000 bytes") as caught:
        value(lines, **LIMIT)
    (needed,) = re.findall(r"--memory-limit (\S+GB)", str(caught.value))
    assert value(lines, memory_limit=needed) == [1, 1, 20 * 10**6, 1]
