"""Parquet in and out, checked against DuckDB and Arrow's own reader."""

import datetime as dt
import json
import random
from collections import namedtuple
from dataclasses import make_dataclass
from decimal import Decimal

import dask.bag as db
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import daskmr as mr
from daskmr.api.bag import plan_of
from daskmr.io.formats.parquet.reader import _may_not_fit

BIG = 2**53 + 1
NOON = dt.datetime(2020, 2, 29, 12, 30)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def write(records, path, partitions=1, **options):
    bag = db.from_sequence(records, npartitions=partitions)
    return mr.write_parquet(bag, path, **{"scheduler": "sync", **options})


def read(path, **options):
    return mr.compute(mr.read_parquet(path, **options), scheduler="sync").value


def test_values_of_every_type_come_back_equal(out):
    row = {
        "code": "01001",
        "count": BIG,
        "huge": 10**30,
        "share": 0.1,
        "flag": True,
        "raw": b"\xff",
        "day": NOON.date(),
        "local": NOON,
        "moment": NOON.replace(tzinfo=dt.UTC),
        "fine": pd.Timestamp("2020-01-01 00:00:00.000000001"),
        "span": dt.timedelta(days=-1, microseconds=1),
        "price": Decimal("19.99"),
        "tags": [BIG, None],
        "gaps": [None] * 5,
        "nested": {"a": [{"b": 1}], "c": "x"},
    }
    records = [row, dict.fromkeys(row), row]
    write(records, out, 3)
    assert read(out) == records


def test_int64_with_nulls_is_exact(tmp_path):
    pq.write_table(pa.table({"v": [5, None, BIG]}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [{"v": 5}, {"v": None}, {"v": BIG}]


@pytest.mark.parametrize("partitions", [1, 2])
def test_types_are_widened_and_no_field_is_lost(out, partitions):
    result = write([{"v": 1}, {"v": 2.7, "extra": 1}], out, partitions)
    assert duckdb.sql(f"select v, extra from '{out}/*.parquet'").fetchall() == [(1.0, None), (2.7, 1)]
    assert {str(pq.read_schema(path).types) for path in result.paths} == {str([pa.float64(), pa.int64()])}


def test_the_schema_does_not_depend_on_the_partitioning(tmp_path):
    zones = [dt.UTC, dt.timezone(dt.timedelta(hours=2))]
    makers = {
        "number": [lambda: 1, lambda: 2.5, lambda: np.int8(3), lambda: np.float32(0.5)],
        "money": [lambda: 7, lambda: Decimal("0.001"), lambda: Decimal("12345.6")],
        "items": [list, lambda: [1], lambda: [None, 0.5]],
        "moment": [lambda zone=zone: NOON.replace(tzinfo=zone) for zone in zones],
    }
    for seed in range(5):
        rng = random.Random(seed)
        records = [
            {"n": n, **{name: rng.choice(some)() for name, some in makers.items() if rng.random() < 0.5}}
            for n in range(12)
        ]
        results = [write(records, tmp_path / f"{seed}-{parts}", parts) for parts in (1, 3, 12)]
        schemas = [pq.read_schema(path) for result in results for path in result.paths]
        assert all(schema == schemas[0] for schema in schemas)
        assert read(tmp_path / f"{seed}-12") == [
            {**dict.fromkeys(schemas[0].names), **row} for row in records
        ]


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize(
    "values",
    [
        [BIG, 0.5],
        [1, "1"],
        [True, 2.5],
        ["a", b"a"],
        [NOON.date(), NOON],
        [NOON, NOON.replace(tzinfo=dt.UTC)],
        [Decimal("0.1"), 0.1],
        [[True], [2.5]],
        [{"a": BIG}, {"a": 0.5}],
        [{1: 2}, None],
        [object(), None],
        ["\ud800", None],
        [10**40, 1],
    ],
    ids=lambda values: repr(values).partition(" at 0x")[0],
)
def test_values_that_no_type_holds_are_an_error(out, values, partitions):
    with pytest.raises(mr.JobError, match="write_parquet: field 'v'"):
        write([{"v": value} for value in values], out, partitions)
    assert not out.exists()


@pytest.mark.parametrize(
    ("record", "kind", "message"),
    [
        ({"v": 2.7}, int, "2.7"),
        ({"v": "01"}, int, "'01' is not of type int64"),
        ({"v": 1}, str, "1 is not of type string"),
        ({"v": 300}, pa.int8(), "300"),
        ({"v": 0.1}, pa.float32(), "would change 0.1"),
        ({"v": NOON}, dt.date, "not of type date32"),
        ({"v": [2.7]}, pa.list_(pa.int64()), "2.7"),
        ({"v": {"a": 1, "b": 2}}, pa.struct([("a", pa.int64())]), "no field 'b'"),
        ({"v": 1, "extra": 1}, int, "'extra' is not in the schema"),
    ],
)
def test_a_given_schema_changes_no_value(out, record, kind, message):
    with pytest.raises(mr.JobError, match=message):
        write([record], out, schema={"v": kind})


def test_a_given_schema_is_the_schema_of_the_files(out):
    schema = pa.schema(
        [
            pa.field("n", pa.int16(), nullable=False),
            ("price", pa.decimal128(5, 2)),
            ("kind", pa.dictionary(pa.int8(), pa.string())),
            ("counts", pa.map_(pa.int32(), pa.int64())),
            ("absent", pa.string()),
        ]
    )
    result = write([{"n": 1.0, "price": 3, "kind": "a", "counts": {7: 1}}], out, schema=schema)
    assert pq.read_schema(result.paths[0]) == schema
    assert read(out) == [{"n": 1, "price": Decimal(3), "kind": "a", "counts": {7: 1}, "absent": None}]
    with pytest.raises(mr.JobError, match="allows no nulls"):
        write([{"price": 3}], out, schema=schema, overwrite=True)


@pytest.mark.parametrize(
    ("record", "row"),
    [
        (("a", 1), {"key": "a", "value": 1}),
        ((("01", 2), (3.5, "x")), {"key_0": "01", "key_1": 2, "value_0": 3.5, "value_1": "x"}),
        (("a", {"rows": 2}), {"key": "a", "rows": 2}),
        (("a", {"y", "x"}), {"key": "a", "value": ["x", "y"]}),
        (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        ({"at": make_dataclass("Point", "x")(1)}, {"at": {"x": 1}}),
        ("line", {"value": "line"}),
        (pa.record_batch({"x": [1]}), {"x": 1}),
        (pd.DataFrame({"x": [1]}), {"x": 1}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_shape_of_record_is_a_row(out, record, row):
    mr.write_parquet(mr.from_splits(lambda _: [[record]], [0]), out, scheduler="sync")
    assert read(out) == [row]


def test_a_schema_names_the_fields_of_pairs(out):
    counts = mr.fold_by_key(db.from_sequence([("a", 1), ("a", 2)]), mr.folds.sum)
    mr.write_parquet(counts, out, schema={"word": str, "count": int}, scheduler="sync")
    assert read(out) == [{"word": "a", "count": 3}]


@pytest.mark.parametrize("where", ["sync", "cluster"])
def test_upstream_functions_run_once(out, tmp_path, where, request):
    log = tmp_path / "calls"

    def row(number):
        mr.increment("Test", "rows")
        with open(log, "a") as file:
            file.write("x")
        return {"n": number, "half": number / 2 if number > 15 else number}

    scheduler = request.getfixturevalue("client") if where == "cluster" else where
    result = mr.write_parquet(db.range(20, npartitions=4).map(row), out, scheduler=scheduler)
    assert len(log.read_text()) == result.counters["Test"]["rows"] == 20
    assert sorted(path.name for path in out.iterdir())[:3] == [
        "_SUCCESS",
        "_report.json",
        "part-00000.parquet",
    ]
    assert result.to_pandas()["n"].tolist() == list(range(20))


def test_folders_keep_their_text(out):
    states = ["01", "1", " ", None, "a/../b", "50% é", "a._COPYING_", "01"]
    records = [{"n": n, "state": state} for n, state in enumerate(states)]
    write(records, out, 2, partition_by="state", metadata={"source": "test"})
    assert sorted(read(out), key=lambda row: row["n"]) == records
    assert read(out / "state=01") == read(out / "state=0*") == [records[0], records[-1]]
    assert read(out / "state=01", columns=["state"]) == [{"state": "01"}] * 2
    stored = pq.read_schema(out / "state=01" / "part-00000.parquet")
    assert (stored.names, stored.metadata[b"source"]) == (["n"], b"test")
    theirs = duckdb.sql(
        f"select state from read_parquet('{out}/*/*.parquet') where n in (0, 4, 5) order by n"
    )
    assert theirs.fetchall() == [("01",), ("a/../b",), ("50% é",)]


def test_folders_are_named_as_spark_reads_them(out):
    """Spark takes each escape for one character, and skips a name that ends in ._COPYING_."""
    records = [{"n": n, "the k": k} for n, k in enumerate(["é漢😀", "a b+%\n", "x._COPYING_", "NULL", None])]
    write(records, out, partition_by="the k")
    values = ["NULL", "__HIVE_DEFAULT_PARTITION__", "a%20b%2B%25%0A", "x%2E_COPYING_", "é漢😀"]
    assert sorted(path.name for path in out.glob("*=*")) == [f"the k={value}" for value in values]
    assert ds.dataset(out, partitioning="hive").to_table().sort_by("n").to_pylist() == records
    assert duckdb.sql(f"from '{out}/*/*.parquet' order by n").fetchall() == [
        tuple(row.values()) for row in records
    ]


@pytest.mark.parametrize("value", ["", "__HIVE_DEFAULT_PARTITION__", "é" * 127], ids=lambda text: text[:9])
def test_a_value_that_no_folder_holds_is_refused(out, value):
    write([{"k": "old", "n": 1}], out, partition_by="k")
    with pytest.raises(mr.OutputError, match="cannot partition by 'k'"):
        write([{"k": value, "n": 1}], out, partition_by="k", overwrite=True)
    assert read(out) == [{"k": "old", "n": 1}]


def test_to_pandas_gives_partition_columns_their_own_types(out):
    records = [{"year": 2010, "n": BIG, "day": NOON.date(), "ok": True, "none": None}]
    result = write(records, out, partition_by=["year", "day", "ok", "none"])
    assert result.to_pandas().to_dict("records") == records
    assert read(out, columns=["year", "ok"]) == [{"year": "2010", "ok": "true"}]


def test_more_folders_than_open_files_and_more_rows_than_memory(out, monkeypatch):
    monkeypatch.setattr("daskmr.io.output.folder_files._WRITE_BYTES", 1000)
    monkeypatch.setattr("daskmr.io.output.folder_files._MAX_OPEN_FILES", 2)
    records = [{"n": n, "k": str(n % 5)} for n in range(1000)]
    result = write(records, out, partition_by="k")
    assert len(result.paths) > 5
    assert read(out) == sorted(records, key=lambda row: row["k"])


@pytest.mark.parametrize(
    ("by", "message"),
    [("typo", "no field 'typo'"), ("_id", "readers skip"), ("x", "of type double"), ("a/b", "Rename it")],
)
def test_columns_that_folders_cannot_hold_are_refused(out, by, message):
    with pytest.raises(mr.JobError, match=message):
        write([{"_id": "a", "x": 0.5, "a/b": 1}], out, partition_by=by)


@pytest.mark.parametrize("options", [{}, {"partition_by": "k"}, {"schema": {"k": str}}])
def test_an_empty_bag_is_an_empty_table(out, options):
    result = write([], out, **options)
    assert read(out) == [] and result.to_pandas().empty


def test_rows_are_the_same_at_every_split_size(tmp_path):
    table = pa.table({"n": range(1000), "text": [str(n) for n in range(1000)], "a.b": [0] * 1000})
    pq.write_table(table[:700], tmp_path / "a.parquet", row_group_size=100)
    pq.write_table(table[700:], tmp_path / "b.parquet")
    assert mr.read_parquet(tmp_path, split_size=1).npartitions == 8
    for size in (1, 70_000, None):
        assert read(tmp_path, split_size=size) == table.to_pylist()
    assert read(tmp_path, columns=["a.b", "n"]) == table.select(["a.b", "n"]).to_pylist()


def test_only_the_chosen_columns_are_read(tmp_path):
    pq.write_table(pa.table({"n": [1] * 999, "noise": np.random.default_rng(0).random(999)}), tmp_path / "a")
    result = mr.compute(mr.read_parquet(tmp_path / "a", columns=["n"]).count(), scheduler="sync")
    assert result.counters["Map-Reduce Framework"]["Bytes Read"] < 999
    with pytest.raises(mr.InputError, match=r"no column 'N'\. There are n, noise"):
        mr.read_parquet(tmp_path, columns=["N"])


def test_files_of_different_schemas_are_widened_or_named(tmp_path):
    pq.write_table(pa.table({"v": pa.array([1], pa.int8())}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"w": ["x"], "v": [BIG]}), tmp_path / "b.parquet")
    assert read(tmp_path) == [{"v": 1, "w": None}, {"v": BIG, "w": "x"}]
    pq.write_table(pa.table({"v": ["one"]}), tmp_path / "c.parquet")
    with pytest.raises(mr.InputError, match=r"c\.parquet does not match .* field 'v'"):
        read(tmp_path)


def test_old_spark_moments_past_2262_are_right(tmp_path):
    table = pa.table({"until": [dt.datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path) == table.to_pylist()


def test_damaged_files_are_named(out):
    write([{"n": n} for n in range(1000)], out, compression=None)
    part = out / "part-00000.parquet"
    whole = part.read_bytes()
    for damaged in (whole[:-20], b"", b"n\n1\n", whole[:500] + b"\xff" + whole[501:]):
        part.write_bytes(damaged)
        with pytest.raises(mr.InputError, match=r"part-00000\.parquet"):
            read(out)


def test_a_mapper_error_names_the_row(tmp_path, out):
    pq.write_table(pa.table({"n": [1] * 250 + [0]}), tmp_path / "a.parquet", row_group_size=100)
    inverses = mr.map_reduce(
        mr.read_parquet(tmp_path / "a.parquet", split_size=1), lambda row: [(1 / row["n"], 1)]
    )
    with pytest.raises(mr.UserCodeError, match=r"a\.parquet, row 251"):
        mr.compute(inverses, scheduler="sync")
    mr.write_parquet(inverses, out, scheduler="sync", max_bad_records=1)
    assert json.loads((out / "_rejects" / "part-00000.jsonl").read_text())["row"] == 251


def test_overwriting_leaves_no_stale_folder(out):
    write([{"k": "a", "n": 1}, {"k": "b", "n": 2}], out, 2, partition_by="k")
    with pytest.raises(mr.OutputExistsError):
        write([{"k": "c", "n": 3}], out, partition_by="k")
    write([{"k": "c", "n": 3}], out, partition_by="k", overwrite=True)
    assert read(out) == [{"k": "c", "n": 3}]


@pytest.mark.parametrize(
    "cell",
    [
        "'infinity'::date",
        "'-infinity'::timestamp",
        "'infinity'::timestamp_ns",
        "'infinity'::timestamptz",
        "'10000-01-01'::date",
        "'24:00:00'::time",
        "['infinity'::date]",
        "{'a': map {'k': 'infinity'::date}}",
    ],
)
def test_a_value_that_python_lacks_is_a_bad_record(tmp_path, cell):
    rows = f"select n, case n when 2 then {cell} end as until from range(1, 4) t(n)"
    duckdb.sql(f"copy ({rows}) to '{tmp_path}/a.parquet'")
    with pytest.raises(
        mr.InputError, match=r"a\.parquet, row 2: column 'until', of type .* past Python's range"
    ):
        read(tmp_path)
    result = mr.compute(mr.read_parquet(tmp_path).pluck("n"), scheduler="sync", max_bad_records=1)
    assert (result.value, [reject.place.number for reject in result.rejects]) == ([1, 3], [2])
    assert read(tmp_path, columns=["n"]) == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_text_that_is_not_utf8_is_a_bad_record(tmp_path):
    texts = pa.array(["é".encode(), b"\xff", b"a"]).view(pa.string())
    pq.write_table(pa.table({"name": texts}), tmp_path / "a", write_statistics=False)
    with pytest.raises(mr.InputError, match=r"a, row 2: column 'name'.* not UTF-8"):
        read(tmp_path)


def test_small_files_share_a_batch_and_keep_their_places(tmp_path):
    for number in range(5):
        pq.write_table(pa.table({"n": [1, number - 3]}), tmp_path / f"{number}.parquet")
    rows = mr.read_parquet(tmp_path)
    assert mr.map_batches(rows, lambda batch: {"rows": [len(batch)]}).compute(scheduler="sync") == [
        {"rows": 10}
    ]
    with pytest.raises(mr.UserCodeError, match=r"3\.parquet, row 2"):
        mr.compute(rows.pluck("n").filter(lambda n: n < 1).map(lambda n: 1 / n), scheduler="sync")


def test_a_reader_gives_only_the_columns_that_the_plan_uses(tmp_path):
    table = pa.table(
        {
            "few": pa.array(["a", "b", None] * 2000, pa.large_string()),
            "many": [str(n) for n in range(6000)],
            "n": range(6000),
        }
    )
    pq.write_table(table, tmp_path / "a")
    pq.write_table(table[:5].drop_columns("few"), tmp_path / "b")
    listing = plan_of(mr.read_parquet(tmp_path)).source.latest
    (rows,) = listing.read(listing.splits[0], columns=["few", "many"])
    assert rows.table.schema.types == [pa.dictionary(pa.int32(), pa.string()), pa.string()]
    assert rows.records() == read(tmp_path, columns=["few", "many"])


@pytest.mark.parametrize("statistics", [True, False])
def test_an_unused_column_of_dates_is_read_only_where_one_may_be_bad(tmp_path, statistics):
    days = pa.array([0, 1, 2, 2**31 - 1], pa.int32()).view(pa.date32())
    pq.write_table(
        pa.table({"n": range(4), "day": days}), tmp_path / "a", row_group_size=2, write_statistics=statistics
    )
    listing = plan_of(mr.read_parquet(tmp_path, split_size=1)).source.latest
    assert [bool(_may_not_fit(piece, {"day"})) for (piece,) in listing.splits] == [not statistics, True]
    with pytest.raises(mr.InputError, match="row 4: column 'day'"):
        list(listing.read(listing.splits[1], columns=["n"]))
