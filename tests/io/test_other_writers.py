"""Parquet, ORC, Arrow and Avro as other programs write them. PySpark 4.3 wrote the stored samples."""

import datetime as dt
import gzip
import math
import random
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import fastavro
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from support import run, value

import daskmr as mr

SPARK = Path(__file__).parents[1] / "stored" / "spark-4.3"
NOON = dt.datetime(2024, 3, 1, 12)
AVRO = {
    "type": "record",
    "name": "row",
    "fields": [
        {"name": "n", "type": "long"},
        {"name": "text", "type": ["null", "string"]},
        {"name": "share", "type": ["null", "double"]},
        {"name": "day", "type": ["null", {"type": "int", "logicalType": "date"}]},
        {"name": "at", "type": ["null", {"type": "long", "logicalType": "local-timestamp-micros"}]},
        {
            "name": "price",
            "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}],
        },
        {"name": "tags", "type": ["null", {"type": "array", "items": "long"}]},
    ],
}


def seeded_rows(count=600):
    rng = random.Random(22)

    def maybe(one):
        return None if rng.random() < 0.15 else one

    return [
        {
            "n": n,
            "text": maybe("".join(rng.choices("aé\n😀,", k=rng.randrange(9)))),
            "share": maybe(rng.random()),
            "day": maybe(NOON.date() - dt.timedelta(rng.randrange(40_000))),
            "at": maybe(NOON + dt.timedelta(microseconds=rng.randrange(10**14))),
            "price": maybe(Decimal(rng.randrange(-(10**8), 10**8)).scaleb(-2)),
            "tags": maybe([rng.getrandbits(63) for _ in range(rng.randrange(3))]),
        }
        for n in range(count)
    ]


def write_avro(path, records, schema=AVRO, **options):
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, **{"sync_interval": 500, **options})


def write_ipc(new, table, path):
    with new(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=50)


WRITERS = {
    "duckdb parquet": (
        mr.read_parquet,
        lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
    ),
    "polars parquet": (mr.read_parquet, lambda table, path: pl.from_arrow(table).write_parquet(path)),
    "arrow orc": (
        mr.read_orc,
        lambda table, path: orc.write_table(table, path, stripe_size=1, batch_size=50),
    ),
    "arrow file": (mr.read_arrow, lambda table, path: write_ipc(pa.ipc.new_file, table, path)),
    "arrow stream": (mr.read_arrow, lambda table, path: write_ipc(pa.ipc.new_stream, table, path)),
    "polars arrow": (
        mr.read_arrow,
        lambda table, path: pl.from_arrow(table).write_ipc(path, compression="zstd"),
    ),
    "fastavro": (mr.read_avro, lambda table, path: write_avro(path, table.to_pylist(), codec="snappy")),
    "polars avro": (mr.read_avro, lambda table, path: pl.from_arrow(table).write_avro(path)),
}
SPLIT = ["arrow orc", "arrow file", "fastavro"]


def written(writer, path, rows):
    read, write = WRITERS[writer]
    path.parent.mkdir(parents=True, exist_ok=True)
    write(pa.Table.from_pylist(rows), path)
    return read


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_go_there_and_back(tmp_path, writer):
    rows = seeded_rows()
    read = written(writer, tmp_path / "in", rows)
    for size in (None, 1, 50_000):
        assert value(read(tmp_path / "in", split_size=size)) == rows
    assert value(read(tmp_path / "in").map(lambda row: (row["text"] or "") + "!")) == [
        (row["text"] or "") + "!" for row in rows
    ]
    kept = read(tmp_path / "in").filter(lambda row: row["n"] % 7 > 0)
    result = mr.write_parquet(mr.sort(kept, key=lambda row: row["n"]), tmp_path / "out", scheduler="sync")
    assert pl.read_parquet(result.paths).to_dicts() == [row for row in rows if row["n"] % 7]


@pytest.mark.parametrize("writer", SPLIT)
def test_a_file_is_shared_and_an_error_names_its_row(tmp_path, writer):
    rows = written(writer, tmp_path / "in", seeded_rows())(tmp_path / "in", split_size=1)
    assert rows.npartitions > 3
    with pytest.raises(mr.UserCodeError, match=r"(?s)in, row 556\b.*'price'"):
        value(rows.map(lambda row: 1 // (row["n"] - 555)))


@pytest.mark.parametrize("writer", SPLIT)
def test_folders_are_columns_that_filters_skip_and_the_cache_keeps(tmp_path, writer):
    rows = seeded_rows(40)
    for day in "12":
        read = written(writer, tmp_path / "in" / f"k={day}" / "a", rows)
    second = read(tmp_path / "in").filter(lambda row: row["k"] == "2").map(lambda row: (row["k"], row["n"]))
    assert "skipping 1 of 2 files" in second.explain()
    assert value(second) == [("2", n) for n in range(40)]
    assert value(read(tmp_path / "in", columns=["k"])) == [{"k": "1"}] * 40 + [{"k": "2"}] * 40
    total = read(tmp_path / "in").pluck("n").sum()
    first, again = (run(total, cache=tmp_path / "cache") for _ in range(2))
    assert first.value == again.value == 1560
    assert "Tasks run" in first.counters["Cache"] and not again.counters["Cache"].get("Tasks run")


def test_orc_files_are_skipped_by_their_statistics(tmp_path):
    rows = [
        {"s": {"a": 1}, "n": n - 4, "text": f"é{n}", "day": dt.date(1969, 12, 28) + dt.timedelta(n)}
        for n in range(9)
    ]
    for start in (0, 3, 6):
        orc.write_table(pa.Table.from_pylist(rows[start : start + 3]), tmp_path / f"{start}.orc")
    last = dt.date(1969, 12, 30)
    for test in (lambda row: row["n"] == -2, lambda row: row["text"] >= "é6", lambda row: row["day"] <= last):
        kept = mr.read_orc(tmp_path).filter(test)
        assert "skipping 2 of 3 files" in kept.explain()
        assert value(kept) == list(filter(test, rows))


@pytest.mark.parametrize("writer", ["duckdb parquet", *SPLIT])
def test_a_wrong_reader_is_told_the_right_one_and_a_cut_file_is_named(tmp_path, writer):
    read = written(writer, tmp_path / "in", seeded_rows())
    for other in {mr.read_parquet, mr.read_orc, mr.read_arrow, mr.read_avro} - {read}:
        with pytest.raises(mr.InputError, match=read.__name__):
            other(tmp_path / "in")
    whole = (tmp_path / "in").read_bytes()
    (tmp_path / "in.gz").write_bytes(gzip.compress(whole))
    assert value(read(tmp_path / "in.gz").count()) == 600
    for size in (0, 3, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(mr.InputError, match="cut: not a readable"):
            value(read(tmp_path / "cut", split_size=1))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (["null", "long", "string"], [1, "1", None]),
        ({"type": "string", "logicalType": "uuid"}, [uuid.UUID(int=5)]),
        (["null", "row"], [{"v": {"v": None}}]),
        ({"type": "map", "values": {"type": "enum", "name": "e", "symbols": ["A"]}}, [{"k": "A"}, {}]),
        ({"type": "long", "logicalType": "timestamp-millis"}, [NOON.replace(tzinfo=dt.UTC)]),
        ({"type": "fixed", "name": "f", "size": 2}, [b"\xff\0"]),
    ],
)
def test_avro_gives_what_fastavro_gives(tmp_path, kind, values):
    records = [{"v": one} for one in values]
    write_avro(
        tmp_path / "a", records, {"type": "record", "name": "row", "fields": [{"name": "v", "type": kind}]}
    )
    assert value(mr.read_avro(tmp_path / "a")) == records
    with pytest.raises(mr.InputError, match="no column 'w'"):
        mr.read_avro(tmp_path / "a", columns=["w"])
    write_avro(tmp_path / "b", ["x", "y"], "string")
    assert value(mr.read_avro(tmp_path / "b")) == ["x", "y"]


def test_to_avro_writes_every_value_unchanged_or_no_file(tmp_path):
    rows = seeded_rows(100)
    paths = mr.from_sequence(rows, npartitions=2).to_avro(
        tmp_path / "*.avro", AVRO, codec="deflate", scheduler="sync"
    )
    for wrong, message in [({"n": 2.5}, "row.n"), ({"other": 1}, "'other' is not in the schema")]:
        with pytest.raises(mr.OutputError, match=rf"(?s){message}.*record 2"):
            mr.from_sequence([rows[0], rows[1] | wrong]).to_avro(tmp_path / "*.avro", AVRO, scheduler="sync")
    found = []
    for path in paths:
        with open(path, "rb") as file:
            found += fastavro.reader(file)
    assert found == rows


def test_sparks_times_are_what_it_meant_and_stay_so(tmp_path):
    at, took = NOON.replace(tzinfo=dt.UTC), dt.timedelta(1, 7384)
    nested = [{"at": dt.datetime(9999, 12, 31, tzinfo=dt.UTC)}]
    rows = mr.read_parquet(SPARK / "times.parquet")
    assert value(rows) == [{"at": at, "local": NOON, "nested": nested, "m": {"a": at}, "took": took}]
    (path,) = mr.write_parquet(rows, tmp_path / "out", scheduler="sync").paths
    assert duckdb.read_parquet(path).types[:2] == ["TIMESTAMP WITH TIME ZONE", "TIMESTAMP"]
    assert value(mr.read_orc(SPARK / "times.orc", columns=["at", "local", "took", "d"])) == [
        {"at": NOON, "local": NOON, "took": took, "d": dt.date(1500, 3, 1)}
    ]


def test_sparks_old_calendar_is_converted_or_refused():
    days = mr.read_parquet(SPARK / "legacy.parquet", columns=["day"]).pluck("day")
    assert list(map(str, value(days))) == [
        "2024-03-01",
        "0001-01-01",
        "1500-03-01",
        "1582-10-04",
        "1582-10-15",
        "None",
    ]
    with pytest.raises(mr.InputError, match="row 2: column 'at' has a time before 1900"):
        value(mr.read_parquet(SPARK / "legacy.parquet"))


def test_intervals_are_durations_and_those_of_months_are_refused(tmp_path):
    duckdb.sql("from (values (null), (interval '2 days 3 ms')) t(took)").write_parquet(str(tmp_path / "a"))
    assert value(mr.read_parquet(tmp_path / "a").pluck("took")) == [None, dt.timedelta(2, milliseconds=3)]
    duckdb.sql("select interval 1 month as age").write_parquet(str(tmp_path / "b"))
    for path in (tmp_path / "b", SPARK / "months.parquet"):
        with pytest.raises(mr.InputError, match=r"column 'age' .* of months"):
            value(mr.read_parquet(path))
    assert value(mr.read_parquet(SPARK / "months.parquet", columns=["n"])) == [{"n": 1}]


@pytest.mark.parametrize(
    ("read", "write"),
    [
        (mr.read_parquet, lambda frame, path: frame.to_parquet(path, row_group_size=2)),
        (mr.read_arrow, lambda frame, path: frame.to_feather(path, chunksize=2)),
    ],
)
def test_pandas_index_of_consecutive_years_is_a_column_and_periods_are_refused(tmp_path, read, write):
    frame = pd.DataFrame({"n": range(5)}, pd.RangeIndex(2028, 2018, -2, name="year"))
    write(frame, tmp_path / "a")
    assert value(read(tmp_path / "a", split_size=1)) == frame.reset_index().to_dict("records")
    assert value(read(tmp_path / "a").pluck("year").filter(lambda year: year < 2023)) == [2022, 2020]
    write(frame.assign(month=pd.period_range("2024-01", periods=5, freq="M")), tmp_path / "b")
    with pytest.raises(mr.InputError, match="column 'month' holds pandas periods"):
        read(tmp_path / "b")


def test_names_that_differ_in_case_between_files_are_refused(tmp_path):
    pq.write_table(pa.table({"n": [1], "Amount": [1]}), tmp_path / "a")
    pq.write_table(pa.table({"n": [2], "amount": [2]}), tmp_path / "b")
    with pytest.raises(mr.InputError, match=r"'amount' where the files before it have 'Amount'"):
        mr.read_parquet(tmp_path, columns=["amount"])
    assert value(mr.read_parquet(tmp_path, columns=["n"]).pluck("n")) == [1, 2]


def test_polars_views_of_text_are_plain_text(tmp_path):
    frame = pl.DataFrame(
        {"k": ["b", "a"], "kind": pl.Series(["x", None], dtype=pl.Categorical), "s": [{"l": ["y"]}] * 2}
    )
    frame.write_ipc(tmp_path / "a")
    rows = mr.reduce_batches(mr.read_arrow(tmp_path / "a"), "k", lambda batch: batch)
    assert value(rows) == frame.sort("k").to_dicts()


def hidden(row):
    return eval("dict(row)")


def test_a_map_is_a_dict_and_is_written_as_a_map_again(tmp_path):
    duckdb.sql("from (values (map {1: 'a'}), (map {2: 'b'})) t(m)").write_parquet(str(tmp_path / "a"))
    rows = mr.read_parquet(tmp_path / "a")
    assert value(rows.map(lambda row: row["m"].get(2))) == [None, "b"]
    (path,) = mr.write_parquet(rows.map(hidden), tmp_path / "out", scheduler="sync").paths
    assert duckdb.read_parquet(path).fetchall() == [({1: "a"},), ({2: "b"},)]


@pytest.mark.parametrize("keys", ["aa", "ab"])
def test_a_map_stays_one_through_a_join_and_what_is_made_of_it_does_not(tmp_path, keys):
    maps = pa.array([{key * 2: 1} for key in keys], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"n": [0, 1], "m": maps}), tmp_path / "a")
    rows = mr.read_parquet(tmp_path / "a")
    joined = rows.join(mr.from_sequence([0, 1]), lambda row: row["n"], lambda n: n).map(lambda pair: pair[1])
    listed = rows.map(hidden).map(lambda row: {"m": list(row["m"])})
    for bag, expected in [(joined, maps), (listed, pa.array([[key * 2] for key in keys]))]:
        paths = mr.write_parquet(bag, tmp_path / "out", overwrite=True, scheduler="sync").paths
        assert pq.read_table(paths)["m"].to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("least", [0, 1, 2], ids=["some", "only gaps", "none"])
def test_a_field_that_a_map_passes_on_keeps_its_type(tmp_path, least):
    price, small = pa.decimal128(12, 2), pa.int16()
    columns = {"n": pa.array([0, 1], small), "price": pa.array([Decimal("1.50"), None], price)}
    pq.write_table(pa.table(columns), tmp_path / "in")
    rows = mr.read_parquet(tmp_path / "in").filter(lambda row: row["n"] >= least)
    mapped = rows.map(lambda row: {"cost": row["price"], "id": row["n"], "n": row["n"]})
    mapped = mapped.map(lambda row: {**row, "n": row["n"] + 1})
    (path,) = mr.write_parquet(mapped, tmp_path / "out", scheduler="sync").paths
    made = pa.int64() if least < 2 else pa.null()
    assert pq.read_schema(path) == pa.schema({"cost": price, "id": small, "n": made})


def night(path, day, **fields):
    rows = mr.from_sequence([{"day": day, **fields}])
    return mr.write_parquet(rows, path, partition_by="day", overwrite="partitions", scheduler="sync")


def test_a_new_partition_has_the_types_of_those_that_stay(tmp_path):
    out = tmp_path / "out"
    night(out, 1, share=2.75, note="a", price=Decimal("1.25"), n=1)
    night(out, 2, share=3, note=None, price=Decimal("1234.5"))
    for wrong in ({"n": 2.75}, {"price": Decimal("0.125")}, {"note": 1}):
        with pytest.raises(mr.JobError, match=rf"field '{next(iter(wrong))}'.* types of those that stay"):
            night(out, 3, **wrong)
    first, second = map(pq.read_schema, sorted(out.glob("*/*.parquet")))
    assert first == second
    assert duckdb.sql(f"select share, note, price, n from '{out}/*/*.parquet' order by day").fetchall() == [
        (2.75, "a", Decimal("1.25"), 1),
        (3, None, Decimal("1234.5"), None),
    ]
    night(tmp_path / "again", 1, n=1)
    night(tmp_path / "again", 1, n="one")
    assert value(mr.read_parquet(tmp_path / "again").pluck("n")) == ["one"]


def test_the_gaps_of_a_pandas_merge_are_nulls(tmp_path):
    rates = pd.DataFrame({"k": [1], "rate": [2.5], "since": [NOON.date()]})
    rows = mr.from_sequence([{"k": 1}, {"k": 2}], npartitions=2)
    merged = mr.map_batches(rows, lambda frame: frame.merge(rates, how="left"), format="pandas")
    mr.write_parquet(merged, tmp_path / "out", scheduler="sync")
    assert duckdb.sql(f"select sum(rate), count(since) from '{tmp_path}/out/*.parquet'").fetchall() == [
        (2.5, 1)
    ]
    assert math.isnan(value(mr.map_batches(rows, lambda batch: {"x": pa.array([math.nan])}))[0]["x"])
