"""What reaches a function of a group: few large keys, only the fields that it reads, or a refusal."""

import statistics
from collections import Counter

import dask
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from against_python import both_ways, define, usage_of
from distributed import Client, LocalCluster
from functions_of_groups import IMPORTS

import daskmr as mr
from daskmr.execution.shuffle.routing import Routing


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


PRUNED = {
    "len(rows)": [],
    "Counter(sorted(row['a'] for row in rows)).most_common(1)": ["a"],
    "max(rows, key=lambda row: row['a'])['b']": ["a", "b"],
    "[row['b'] for row in sorted(rows, key=lambda row: row['a'], reverse=True)[:3]]": ["a", "b"],
    "[row for row in rows if row['a'] > 1][::-1][0]['c']": ["a", "c"],
    "sum(one['a'] < other['b'] for one, other in zip(rows, rows[1:]))": ["a", "b"],
    "[(n, row['b']) for n, row in enumerate(heapq.nlargest(2, rows, key=operator.itemgetter('a')))]": [
        "a",
        "b",
    ],
    "[rows[n]['a'] - rows[n - 1]['a'] for n in range(1, len(rows))]": ["a"],
    "[p['b'] * q['c'] for p, q in itertools.combinations(rows[:4], 2)]": ["b", "c"],
    "min(rows, key=lambda row: row['a'])": ["a", "b", "c", "k"],
    "sorted(rows, key=lambda row: row['a'])[-2:]": ["a", "b", "c", "k"],
    "[sorted(row) for row in reversed(rows)]": ["a", "b", "c", "k"],
    "[row[name] for row in rows for name in 'a b'.split()[: row['a']]]": ["a", "b", "c", "k"],
}


@pytest.mark.parametrize("expression", PRUNED)
def test_only_the_fields_that_are_read_of_a_group_are_shuffled(expression, monkeypatch, tmp_path):
    rows = [{"k": n % 7, "a": n * n % 11, "b": n % 13, "c": n} for n in range(500)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    function, shuffled = define(f"{IMPORTS}def f(key, rows):\n    return {expression}\n"), set()
    block = Routing.block

    def noting(routing, keys, values):
        shuffled.update(getattr(getattr(values, "flat", None), "keys", ()))
        return block(routing, keys, values)

    monkeypatch.setattr(Routing, "block", noting)
    got = mr.read_parquet(tmp_path / "rows.parquet").groupby("k").starmap(function).compute(scheduler="sync")
    assert got == [function(key, rows[key::7]) for key in range(7)]
    assert sorted(shuffled) == PRUNED[expression]
