"""Keys with very many values."""

import statistics
from collections import Counter

import dask
import pytest
from against_python import both_ways, usage_of
from distributed import Client, LocalCluster

import daskmr as mr


def spread_of(key, values):
    values = sorted(values)
    yield key, (statistics.median(values), Counter(values).most_common(1), values[-1])


def test_a_reducer_with_a_few_large_keys_runs_on_columns():
    numbers = mr.from_sequence(range(3), npartitions=3).map(lambda n: range(n, 300_000, 3)).flatten()
    result = both_ways(mr.map_reduce(numbers.map(lambda n: (n % 2, n % 1001 / 8)), None, spread_of))
    assert [use for name, use in usage_of(result).items() if "reducer" in name] == [(2, 0, 0)]


@pytest.fixture(scope="module")
def small_worker():
    """It takes itself to have 37 MB for data, and is not watched."""
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp"}
    with (
        dask.config.set({f"distributed.worker.memory.{one}": False for one in ("target", "spill", "pause")}),
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="260MB", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def one_group(thousands):
    numbers = mr.from_sequence(range(thousands), npartitions=2).map(lambda _: range(1000)).flatten()
    return numbers.map(lambda n: {"k": "hot", "n": n + 1000}).groupby(lambda row: row["k"])


def test_a_group_that_cannot_fit_is_refused_with_its_key(small_worker):
    with pytest.raises(mr.JobError, match=r"groupby: the values of key 'hot' do not fit.*take more.*foldby"):
        mr.compute(
            one_group(700).map(lambda group: max(row["n"] for row in group[1][1:])), scheduler=small_worker
        )


def test_a_group_that_fits_only_on_columns_is_refused_only_to_python(small_worker):
    job = one_group(200).map(lambda group: len({(row["k"], row["n"]) for row in group[1]}))
    assert mr.compute(job, scheduler=small_worker).value == [1000]
    with pytest.raises(mr.JobError, match=r"key 'hot' do not fit.*its 200,000 values would take"):
        mr.compute(job, scheduler=small_worker, vectorize=False)
