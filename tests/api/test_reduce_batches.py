"""`reduce_batches`, against a stable sort of the same rows."""

import datetime as dt
import random
from collections import Counter
from decimal import Decimal
from itertools import groupby, pairwise

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from support import TINY, run, value

import daskmr as mr
from daskmr.execution import reduce_batches

KEYS = {
    "text": ["", "a", "a\0", "ab", "é", None],
    "number": [-0.0, 0.0, -1.5, 2.0, float("inf"), None],
    "int": [-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 1],
    "flag": [True, False, None],
    "day": [dt.date(1969, 12, 31), dt.date(2024, 2, 29), None],
    "moment": [dt.datetime(1969, 12, 31, 23, 59, 59, micro) for micro in (0, 1)] + [dt.datetime(2400, 1, 1)],
    "money": [Decimal("1.10"), Decimal("-0.01"), None],
    "many": list(range(1500)),
}


def of_tables(*partitions):
    return mr.from_splits(iter, partitions)


def numbered_calls(batch):
    """The rows as they came, each with something that tells its call from the others."""
    return batch.append_column("call", pa.repeat(batch["row"][0], len(batch)))


@pytest.mark.parametrize("seed", range(12))
def test_it_is_a_stable_sort_in_which_no_call_has_part_of_a_group(seed, monkeypatch):
    chance = random.Random(seed)
    for name in ("_GROUPED_BYTES", "_SPAN_BYTES", "_CALL_BYTES", "_SLICED_ROWS"):
        monkeypatch.setattr(reduce_batches, name, chance.choice([100, 3_000, 20_000]))
    monkeypatch.setattr("daskmr.execution.shuffle.merge.MAX_BLOCK_BYTES", 5_000)
    by = chance.sample(sorted(KEYS), chance.randint(1, 3))
    rows = []
    while len(rows) < 2_000:
        key = {name: chance.choice(KEYS[name]) for name in by}
        for _ in range(chance.choice([1, 1, 1, 200] if seed % 3 else [1])):
            rows.append(key | {"row": len(rows), "tags": [str(len(rows))] * (len(rows) % 3) or None})
    table = pa.Table.from_pylist(rows)
    cuts = [0, *sorted(chance.choices(range(len(rows)), k=4)), len(rows)]
    bag = of_tables(*(table[a:b].to_batches(chance.choice([70, 900])) for a, b in pairwise(cuts)))

    def key(row):
        return [(row[name] is not None, row[name]) for name in by]

    result = run(mr.reduce_batches(bag, by, numbered_calls), **(TINY if seed % 2 else {}))
    calls = [{row.pop("call") for row in group} for _, group in groupby(result.value, key)]
    assert result.value == sorted(rows, key=key)
    assert set(map(len, calls)) == {1}
    counted = result.counters["Map-Reduce Framework"]
    assert counted["Reduce input groups"] == len(calls)
    for name in ("Map input", "Map output", "Reduce input", "Reduce output"):
        assert counted[f"{name} records"] == len(rows)


@pytest.mark.parametrize("groups", [3, 30_000])
def test_huge_and_tiny_groups_on_a_cluster_match_duckdb(client, groups):
    numbers = np.random.default_rng(1).integers(0, [[groups], [1000]], (2, 100_000))
    table = pa.table({"key": numbers[0], "amount": numbers[1]})

    def medians(frame):
        return frame.groupby("key").median()

    bag = of_tables(*([batch] for batch in table.to_batches(30_000)))
    found = mr.compute(mr.reduce_batches(bag, "key", medians, format="pandas"), client=client).value
    expected = duckdb.sql('select key, median(amount) from "table" group by key order by key').fetchall()
    assert [(row["key"], row["amount"]) for row in found] == expected


def test_files_may_differ_in_their_columns_and_types():
    moment = dt.datetime(2020, 1, 1)
    first = pa.table({"k": pa.array([1, 2], pa.int8()), "at": pa.array([moment] * 2, pa.timestamp("s"))})
    second = pa.table(
        {
            "k": [2.0, 1.5],
            "at": pa.array([moment] * 2, pa.timestamp("ns")),
            "x": pa.array("ab").dictionary_encode(),
        }
    )

    def gather(batch):
        rows = batch.to_pylist()
        return {"xs": [[row.get("x") for row in group] for _, group in groupby(rows, lambda row: row["k"])]}

    grouped = mr.reduce_batches(of_tables([first], [second]), ["at", "k"], gather)
    assert value(grouped.pluck("xs")) == [[None], ["b"], [None, "a"]]


def test_python_records_are_rows_and_a_function_may_yield():
    words = mr.from_sequence([(word, 1) for word in ["b", "a", "b", "c", "a", "b"]], npartitions=3)

    def count(batch):
        for word, times in Counter(batch["key"].to_pylist()).items():
            yield {"word": [word], "times": [times]}

    counted = mr.reduce_batches(words, "key", count, npartitions=2)
    assert counted.npartitions == 2
    assert [tuple(row.values()) for row in value(counted)] == [("a", 2), ("b", 3), ("c", 1)]


def test_no_rows_make_no_call():
    empty = pa.table({"k": pa.array([], pa.int64())})
    assert value(mr.reduce_batches(of_tables([empty], []), "k", lambda batch: 1 / 0)) == []


def test_an_error_names_the_step_and_the_keys():
    def broken(batch):
        raise ValueError("no good")

    with pytest.raises(mr.UserCodeError, match=r"(?s)broken.*no good.*keys 'a' to 'c'"):
        value(mr.reduce_batches(mr.from_sequence([{"k": k} for k in "cab"], npartitions=1), "k", broken))


@pytest.mark.parametrize(
    ("batch", "by", "message"),
    [
        (pa.table({"k": [1]}), "kk", r"no column 'kk' to group by, only \['k'\]"),
        ([{"k": 1}, {"x": 2}], "k", r"(?s)no field 'k'.*\{'x': 2\}"),
        (pa.table({"k": [1.0, float("nan")]}), "k", "column 'k': .* NaN"),
        (pa.table({"k": [[1]]}), "k", "a key is made of plain values"),
        (pa.table({"k": [1]}), [], "by must be a column's name"),
        (pa.table({"k": [1]}), len, "by must be a column's name"),
    ],
)
def test_a_key_that_cannot_group_is_refused(batch, by, message):
    with pytest.raises(mr.JobError, match=message):
        value(mr.reduce_batches(of_tables([batch]), by, lambda rows: rows))
