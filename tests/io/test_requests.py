"""What a shuffle asks of a store: few requests, at the same time, and nothing unpickled unchecked."""

import random
import threading
from collections import Counter

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support import bag_of, grouped, listed, value

import daskmr as mr
from daskmr.columns.sizes import dumps
from daskmr.io.storage.blobs import MARKER, BlobWriter
from daskmr.io.storage.location import Location


@pytest.fixture
def store(monkeypatch, tmp_path):
    """A store in memory that takes every run, however small. `before_read` sees each request."""

    class Store:
        url = f"memory://{tmp_path.name}"

        def __init__(self):
            self.reads = Counter()

        def before_read(self, path, start):
            self.reads[path] += 1

    def cat_file(fs, path, start=None, end=None):
        store.before_read(path, start)
        return fs.store[fs._strip_protocol(path)].getvalue()[start:end]

    store = Store()
    monkeypatch.setattr(MemoryFileSystem, "cat_file", cat_file)
    monkeypatch.setattr("daskmr.execution.shuffle.phases._INLINE_BYTES_PER_RUN", 0)
    return store


def shuffled(maps, records, **options):
    chance = random.Random(0)
    pairs = [(chance.randrange(5000), index) for index in range(records)]
    return mr.map_reduce(bag_of(pairs, maps), None, listed, **options), grouped(pairs)


@pytest.mark.parametrize("reducers", [None, 300])
def test_many_small_runs_are_merged_first(store, reducers):
    job, expected = shuffled(70, 7000, reducers=reducers)
    assert sorted(value(job, scratch=store.url)) == expected
    assert store.reads.total() < 70 * job.npartitions / 10


def test_a_reducer_asks_once_for_each_run_and_for_all_at_once(store):
    job, expected = shuffled(8, 80_000, reducers=1)
    all_asked = threading.Barrier(8, timeout=30)
    store.before_read = lambda path, start: (store.reads.update([path]), all_asked.wait())
    assert value(job.filter(lambda pair: pair[0] < 9), scratch=store.url) == expected[:9]
    assert list(store.reads.values()) == [1] * 8


def test_a_request_that_fails_is_made_again(store):
    def fail_first(path, start):
        store.reads[path, start] += 1
        if store.reads[path, start] == 1:
            raise ConnectionResetError

    job, expected = shuffled(3, 300)
    store.before_read = fail_first
    assert value(job, scratch=store.url) == expected


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize("request_bytes", [1, 7, 100, 10**6])
@pytest.mark.parametrize("is_local", [False, True])
def test_any_stretch_of_a_blob_is_read_and_any_change_is_found(store, tmp_path, request_bytes, is_local):
    folder = Location.parse(tmp_path if is_local else store.url)
    (folder / MARKER).write(b"")
    values = ["a" * length for length in (0, 90, 3, 200)]
    writer = BlobWriter(folder)
    for one in [*values, Trap()]:
        writer.append(dumps(one), None)
    blob = writer.finish()
    offsets, _ = blob.request_table()()

    def read(start, end):
        return [one for one, _, _ in blob.values(offsets[start], offsets[end], request_bytes)]

    assert all(read(start, end) == values[start:end] for end in range(5) for start in range(end + 1))
    sound = blob.content.read()
    for at in [offsets[4], offsets[4] + 7, offsets[4] + 12, offsets[5] - 1]:
        for damaged in (sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :], sound[:at]):
            blob.content.write(damaged)
            with pytest.raises(mr.ClusterError, match="fail their checksum"):
                read(3, 5)


def test_small_inputs_are_fetched_at_once_and_read_in_order(store):
    for number in range(10):
        (Location.parse(store.url) / f"{number}.txt").write(b"line %d\n" % number)
    all_asked = threading.Barrier(10, timeout=30)
    store.before_read = lambda path, start: all_asked.wait()
    assert value(mr.read_text(store.url)) == [f"line {number}" for number in range(10)]
