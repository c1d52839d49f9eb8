"""A persisted table is stored by column, and gives back all that it was given."""

import datetime as dt
import gc
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import daskmr as mr
from daskmr.runtime import persisting

ROWS = 3_000


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(persisting, "_HELD_BYTES", 1)
    made = pa.table(
        {
            "small": [number % 100 - 50 for number in range(ROWS)],
            "wide": [number << 40 for number in range(ROWS)],
            "short": pa.array([number % 7 or None for number in range(ROWS)], pa.int16()),
            "kind": [["a", "b", None][number % 3] for number in range(ROWS)],
            "name": [f"name {number}" for number in range(ROWS)],
            "price": pa.array([Decimal(number).scaleb(-2) for number in range(ROWS)], pa.decimal128(15, 2)),
            "time": [dt.datetime(2024, 1, 1, number % 24, tzinfo=dt.UTC) for number in range(ROWS)],
        }
    )
    pq.write_table(made, tmp_path / "in.parquet", row_group_size=700)
    return made


def test_it_has_its_records_and_its_schema(table, tmp_path):
    kept, rows = mr.read_parquet(tmp_path / "in.parquet").persist(scheduler="sync"), table.to_pylist()
    assert kept.compute(scheduler="sync") == rows
    pairs = kept.map(lambda row: (row["kind"], row["small"] * 1_000))
    assert pairs.compute(scheduler="sync") == [(row["kind"], row["small"] * 1_000) for row in rows]
    mr.write_parquet(kept, tmp_path / "out", scheduler="sync")
    assert pq.read_table(tmp_path / "out") == table


def test_a_bag_that_is_persisted_from_it_outlives_it(table, tmp_path, monkeypatch):
    first = mr.read_parquet(tmp_path / "in.parquet").persist(scheduler="sync")
    monkeypatch.setattr(persisting, "_HELD_BYTES", 2**30)
    second = first.persist(scheduler="sync")
    del first
    gc.collect()
    assert second.compute(scheduler="sync") == table.to_pylist()


def test_an_error_in_it_names_the_row_of_the_file(table, tmp_path):
    kept = mr.read_parquet(tmp_path / "in.parquet").persist(scheduler="sync")
    with pytest.raises(mr.UserCodeError, match=r"(?s)in.parquet, row 1,?501.*'small': -50"):
        kept.map(lambda row: 1 // (row["wide"] - (1_500 << 40))).sum().compute(scheduler="sync")
