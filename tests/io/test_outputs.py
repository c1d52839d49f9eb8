"""How the writers share records among files: folders, parts of a size, and replacing some folders."""

import datetime as dt
import random
import shutil
from functools import partial
from pathlib import Path

import duckdb
import pytest
from support import bag_of, report, run, value

import daskmr as mr
from daskmr.io.storage.location import Location

TABLES = {
    "parquet": (mr.write_parquet, mr.read_parquet),
    "csv": (mr.write_csv, partial(mr.read_csv, types={"n": int})),
    "jsonl": (mr.write_jsonl, mr.read_jsonl),
}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def days(*pairs):
    return [{"n": n, "day": day} for day, n in pairs]


def write_days(kind, records, out, **options):
    return TABLES[kind][0](bag_of(records, 2), out, **{"partition_by": "day", "scheduler": "sync", **options})


def files_in(out):
    return sorted(str(path.relative_to(out)) for path in out.rglob("part-*"))


@pytest.mark.parametrize("kind", TABLES)
def test_folders_hold_a_column_for_us_and_for_duckdb(out, kind):
    records = days(("01", 1), ("é/", 2), (None, 3), ("01", 4))
    write_days(kind, records, out)
    read = TABLES[kind][1]
    assert sorted(value(read(out)), key=lambda row: row["n"]) == records
    assert value(read(out / "day=01")) == value(read(out / "day=0*" / "*")) == days(("01", 1), ("01", 4))
    assert b"01" not in next((out / "day=01").iterdir()).read_bytes() or kind == "parquet"
    assert duckdb.sql(f"select day, n from '{out}/*/*.{kind}' order by n").fetchall() == [
        (row["day"], row["n"]) for row in records
    ]


@pytest.mark.parametrize("kind", TABLES)
def test_to_pandas_gives_the_folders_their_types(out, kind):
    records = [{"n": 1, "year": 2010, "day": dt.date(2020, 2, 29), "ok": True}]
    assert (
        write_days(kind, records, out, partition_by=["year", "day", "ok"]).to_pandas().to_dict("records")
        == records
    )
    with pytest.raises(mr.JobError, match="no field 'dya'"):
        write_days(kind, records, out, partition_by="dya", overwrite=True)


def test_a_folders_column_of_csv_takes_a_type_and_can_be_read_alone(out):
    write_days("csv", days((1, "a"), (2, "b"), (2, "c")), out, columns=["day", "n"], compression="gzip")
    assert value(mr.read_csv(out, columns=["day"], types={"day": int})) == [{"day": day} for day in (1, 2, 2)]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_output_whose_own_name_looks_like_a_partition_gains_no_column(out, kind):
    TABLES[kind][0](bag_of([{"n": 1}], 1), out / "day=1", scheduler="sync")
    assert value(TABLES[kind][1](out)) == [{"n": 1}]


@pytest.mark.parametrize("kind", TABLES)
def test_only_the_folders_that_a_job_has_rows_for_are_replaced(out, kind):
    write_days(kind, days(("1", 1), ("2", 2), ("2", 3), ("2", 4)), out, overwrite="partitions")
    with pytest.raises(mr.OutputExistsError, match='overwrite="partitions"'):
        write_days(kind, days(("3", 5)), out)
    result = write_days(kind, days(("2", 5), ("3", 6)), out, overwrite="partitions")
    assert value(TABLES[kind][1](out)) == days(("1", 1), ("2", 5), ("3", 6))
    assert report(out)["files"] == result.report["files"] == files_in(out)
    assert result.to_pandas()["n"].tolist() == [5, 6]
    write_days(kind, [], out, overwrite="partitions")
    assert len(files_in(out)) == 3 and (out / "_SUCCESS").exists()
    write_days(kind, days(("4", 7)), out, overwrite=True)
    assert value(TABLES[kind][1](out)) == days(("4", 7))


def test_folders_of_the_first_release_are_replaced_under_their_new_names(out):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "parquet-0.1.0", out)
    mr.write_parquet(
        bag_of([{"n": 9, "k": "é"}], 1), out, partition_by="k", overwrite="partitions", scheduler="sync"
    )
    assert sorted(value(mr.read_parquet(out).pluck("n"))) == [0, 1, 3, 9]


def test_each_jobs_rejects_are_kept(out):
    for day in "12":
        rows = bag_of([1, 0], 1).map(lambda n, day=day: {"n": 1 // n, "day": day})
        mr.write_jsonl(
            rows, out, partition_by="day", overwrite="partitions", scheduler="sync", max_bad_records=1
        )
    assert report(out)["files"] == files_in(out)
    assert files_in(out)[:2] == ["_rejects/part-00000.jsonl", "_rejects/part-00001.jsonl"]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("jsonl", {}, r"day=1/part-00001\.csv is not a \.jsonl file"),
        ("csv", {"partition_by": "n"}, "in folders by n"),
        ("csv", {"delimiter": ";"}, "it was written with"),
        ("csv", {"partition_by": None}, "with partition_by"),
        ("csv", {"overwrite": "append"}, "not 'append'"),
    ],
)
def test_folders_of_another_kind_are_not_added(out, kind, options, message):
    write_days("csv", days(("1", 1)), out)
    with pytest.raises(mr.JobError, match=message):
        write_days(kind, days(("2", 2)), out, **{"overwrite": "partitions", **options})
    assert value(mr.read_csv(out, types={"n": int})) == days(("1", 1))


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_commit_of_some_folders_that_fails_leaves_them_all(out, monkeypatch, failing):
    write_days("jsonl", days(("1", 1), ("2", 2)), out)
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    move, calls = Location.move_to, []

    def move_or_fail(source, target):
        calls.append(target)
        if len(calls) == failing:
            raise OSError(5, "Input/output error")
        move(source, target)

    monkeypatch.setattr(Location, "move_to", move_or_fail)
    with pytest.raises(mr.OutputError):
        write_days("jsonl", days(("2", 3), ("3", 4)), out, overwrite="partitions")
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("partitions", [1, 40])
@pytest.mark.parametrize(
    ("write", "options"),
    [
        (mr.write_text, {}),
        (mr.write_text, {"compression": "zstd"}),
        (mr.write_jsonl, {"compression": "gzip"}),
        (mr.write_csv, {}),
        (mr.write_parquet, {}),
        (mr.write_parquet, {"schema": {"key": int, "value": str}}),
    ],
)
def test_parts_have_about_their_size_and_keep_the_order(out, write, options, partitions):
    rng = random.Random(0)
    records = [(n, "ab" * 9 + rng.randbytes(rng.randrange(30)).hex()) for n in range(6000)]
    result = write(bag_of(records, partitions), out, part_size="20kB", scheduler="sync", **options)
    sizes = [Path(path).stat().st_size for path in result.paths]
    assert len(sizes) > 3 and 15_000 < min(sizes) <= max(sizes) < 25_000
    assert result.paths == sorted(map(str, out.glob("part-*")))
    assert list(result.to_pandas().itertuples(index=False, name=None)) == records


def test_each_folder_is_cut_alone_and_functions_run_once(out, client):
    def row(n):
        mr.increment("Test", "rows")
        return {"n": n, "day": "small" if n % 100 == 0 else "large"}

    result = mr.write_csv(
        bag_of(list(range(5000)), 7).map(row), out, partition_by="day", part_size=8000, client=client
    )
    assert files_in(out) == [*(f"day=large/part-0000{n}.csv" for n in range(3)), "day=small/part-00000.csv"]
    assert result.counters["Test"]["rows"] == 5000
    assert value(mr.read_csv(out / "day=large", types={"n": int}).pluck("n")) == [
        n for n in range(5000) if n % 100
    ]


def test_no_records_make_one_part_and_a_size_must_be_one(out):
    assert len(mr.write_csv(bag_of([], 3), out, columns=["a"], part_size="1MB", scheduler="sync").paths) == 1
    with pytest.raises(mr.JobError, match="part_size must be"):
        mr.write_text(bag_of([], 1), out, part_size="large")


def test_outputs_of_one_pass(tmp_path):
    rows = bag_of(days(("1", 1), ("2", 2)), 2).map(lambda row: mr.increment("Test", "rows") or row)
    outputs = [
        write(rows, tmp_path / kind, part_size="1MB", compute=False) for kind, (write, _) in TABLES.items()
    ]
    result = run(outputs)
    assert result.counters["Test"]["rows"] == 2
    assert [one.to_pandas()["n"].tolist() for one in result.value] == [[1, 2]] * 3
