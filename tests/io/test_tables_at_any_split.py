"""Records that differ in their fields or types make the same table however they are split."""

import datetime as dt
from decimal import Decimal

import dask
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import TINY, bag_of, parts, run, value

import daskmr as mr

#: Records, and the rows of their table.
RAGGED = [
    ([{"n": 1}, {"n": 2.5, "x": 1}], [{"n": 1.0, "x": None}, {"n": 2.5, "x": 1}]),
    ([{"n": 1}, {"n": 2.0}], [{"n": 1.0}, {"n": 2.0}]),
    ([{"n": 2.5}, {"n": 1}], [{"n": 2.5}, {"n": 1.0}]),
    ([{"n": None}, {"n": "a"}], [{"n": None}, {"n": "a"}]),
    ([{"a": 1, "b": 2}, {"b": 3, "a": 4}], [{"a": 1, "b": 2}, {"a": 4, "b": 3}]),
    ([{"n": [1]}, {"n": [0.5]}], [{"n": [1.0]}, {"n": [0.5]}]),
    ([{"n": {"a": 1}}, {"n": {"b": 2}}], [{"n": {"a": 1, "b": None}}, {"n": {"a": None, "b": 2}}]),
    ([{"n": Decimal("1.5")}, {"n": Decimal("1.25")}], [{"n": Decimal("1.50")}, {"n": Decimal("1.25")}]),
    ([{"n": 1}, {"n": 2**70}], [{"n": Decimal(1)}, {"n": Decimal(2**70)}]),
]
CLASHING = [[1, "a"], [2**53 + 1, 0.5], [True, 2], [0.5, Decimal(1)], [dt.date.max, dt.datetime.max]]


def keyed(records):
    return [{"key": number, **record} for number, record in enumerate(records)]


def both_operators(bag, **options):
    yield mr.map_batches(bag, lambda batch: batch, **options)
    yield mr.reduce_batches(bag, "key", lambda batch: batch, **options)


@pytest.mark.parametrize(("records", "rows"), RAGGED)
def test_batches_have_the_columns_that_hold_every_record(records, rows):
    for partitions in (1, 2, 3):
        for format in ("arrow", "pandas"):
            for bag in both_operators(bag_of(keyed(records), partitions), format=format):
                assert repr(value(bag)) == repr(keyed(rows))


@pytest.mark.parametrize("values", CLASHING)
def test_values_that_no_type_holds_are_refused_at_any_split(values):
    for partitions in (1, 2):
        for bag in both_operators(bag_of(keyed({"n": one} for one in values), partitions), name="step"):
            with pytest.raises(mr.JobError, match="step: field 'n'"):
                value(bag)


def test_records_that_wait_in_scratch_space_are_made_and_counted_once(client, tmp_path):
    def row(number):
        mr.increment("Rows", "made")
        return {"n": number} if number < 29_999 else {"n": 0.5, "last": True}

    rows = mr.from_sequence(range(30_000), npartitions=3).map(row)
    types = mr.map_batches(rows, lambda batch: {"types": [str(batch.schema.types)]}).pluck("types").distinct()
    cached = {"scheduler": "sync", "cache": tmp_path}
    for options in ({"scheduler": "sync", **TINY}, {"client": client, "scratch": "workers"}, cached, cached):
        result = mr.compute(types, **options)
        assert result.value == [str([pa.float64(), pa.bool_()])]
        assert result.counters["Rows"] == {"made": 30_000}


def test_with_a_schema_records_do_not_wait():
    schema = {"key": int, "n": float, "x": str}
    for bag in both_operators(bag_of([(0, 1), (1, 2.5)], 2), schema=schema):
        assert repr(value(bag)) == repr([{"key": 0, "n": 1.0, "x": None}, {"key": 1, "n": 2.5, "x": None}])
        assert "gathered" not in bag.explain()
    for bag in both_operators(bag_of([{"key": 0, "y": 1}], 1), schema=schema):
        with pytest.raises(mr.JobError, match="'y' is not in the schema"):
            value(bag)


def test_a_readers_rows_keep_its_types_through_a_filter_in_python(tmp_path):
    table = pa.table({"key": pa.array([1, 2], pa.int8()), "n": pa.array([None, 1], pa.float32())})
    pq.write_table(table, tmp_path / "in.parquet")
    first = mr.read_parquet(tmp_path / "in.parquet").filter(lambda row: row["key"] == 1)
    types = mr.map_batches(first, lambda batch: {"types": [str(batch.schema.types)]})
    for vectorize in (True, False):
        assert value(types, vectorize=vectorize) == [{"types": str(table.schema.types)}]
    assert "gathered" not in types.explain()


@pytest.mark.parametrize("records", [records for records, _ in RAGGED])
def test_a_dask_frame_is_the_same_or_asks_for_a_schema(records):
    with dask.config.set(scheduler="sync"):
        whole = mr.to_dask_dataframe(bag_of(records, 1)).compute()
        try:
            split = mr.to_dask_dataframe(bag_of(records, 2)).compute()
        except mr.JobError as error:
            assert "Pass a schema=" in str(error)
        else:
            assert split.reset_index(drop=True).equals(whole)


@pytest.mark.parametrize("writer", [mr.write_parquet, mr.write_csv, mr.write_jsonl])
def test_writers_and_frames_do_not_depend_on_the_split(writer, tmp_path):
    for records, _ in RAGGED:
        seen = set()
        for partitions in (1, 2):
            bag = bag_of(records, partitions)
            written = writer(bag, tmp_path / "out", overwrite=True, scheduler="sync")
            frames = written.to_pandas(), run(bag).to_pandas()
            texts = [] if writer is mr.write_parquet else parts(tmp_path / "out")
            lines = set(b"".join(texts).splitlines())  # each part has the header
            seen.add(repr([sorted(lines), *((frame.to_dict(), frame.dtypes) for frame in frames)]))
        assert len(seen) == 1, seen
