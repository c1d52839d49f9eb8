"""Columns from folders and paths, and files that are set aside whole, through every reader."""

import datetime as dt
import gzip
import io
import json
import zipfile

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import FRAMEWORK, run, value, write

import daskmr as mr

READERS = {"csv": mr.read_csv, "jsonl": mr.read_jsonl, "json": mr.read_json, "parquet": mr.read_parquet}
ROWS = [{"n": f"n{n}", "day": str(n // 300 + 8), "_c1": "a b/c" if n % 2 else None} for n in range(900)]
every_format = pytest.mark.parametrize("kind", READERS)


def by_duckdb(folder, kind):
    options = {"jsonl": "json", "json": "json, array true"}.get(kind, kind)
    duckdb.connect().register("rows", pa.Table.from_pylist(ROWS)).sql(
        f"copy rows to '{folder}' (format {options}, partition_by (day, _c1))"
    )
    return folder


def encoded(kind, names):
    rows = [{"n": name} for name in names]
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO(), row_group_size=100)
        return sink.getvalue()
    lines = {"csv": ["n", *names], "jsonl": map(json.dumps, rows), "json": [json.dumps(rows)]}
    return "\n".join(lines[kind]).encode()


def in_order(rows):
    return sorted(rows, key=lambda row: int(row["n"][1:]))


@every_format
def test_folders_are_columns_and_a_filter_skips_them(tmp_path, kind):
    folder, read = by_duckdb(tmp_path / "in", kind), READERS[kind]
    assert in_order(value(read(folder))) == in_order(value(read(folder / "*" / "*", split_size=400))) == ROWS
    later = read(folder, types={"day": int}, split_size=400).filter(lambda row: row["day"] > 9).pluck("n")
    result = run(later)
    assert sorted(result.value) == sorted(row["n"] for row in ROWS[600:])
    assert "skipping 4 of 6 files" in later.explain()
    assert result.counters[FRAMEWORK]["Bytes Read"] <= sum(
        path.stat().st_size for path in (folder / "day=10").rglob("*.*")
    )
    assert value(later, cache=tmp_path / "cache") == value(later, vectorize=False) == result.value
    assert value(read(folder, types="infer").pluck("day").sum()) == 300 * 27
    assert value(read(folder).filter(lambda row: row["day"] == "none")) == []
    with pytest.raises(mr.UserCodeError, match="TypeError"):
        value(read(folder).filter(lambda row: row["day"] > 9))
    with pytest.raises(mr.InputError, match="its folder's day=10 is not of type date"):
        read(folder, types={"day": dt.date})
    with pytest.raises(mr.InputError, match="column 'month'"):
        read(folder, types={"month": int})


@every_format
def test_the_path_column_names_each_rows_file(tmp_path, kind):
    paths = [str(write(tmp_path / f"{n}.{kind}", encoded(kind, [f"n{n}"] * (n + 1)))) for n in range(4)]
    rows = READERS[kind](tmp_path, path_column="file")
    assert value(rows) == [{"n": f"n{n}", "file": paths[n]} for n in range(4) for _ in range(n + 1)]
    assert value(rows.pluck("file").frequencies()) == list(zip(paths, range(1, 5), strict=True))
    last = paths[-1]
    assert value(rows.filter(lambda row: row["file"] == last).pluck("n")) == ["n3"] * 4
    with pytest.raises(mr.JobError, match="a column 'n' already"):
        READERS[kind](tmp_path, path_column="n")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_columns_may_name_those_of_folders(tmp_path, kind):
    folder, read = by_duckdb(tmp_path / "in", kind), READERS[kind]
    assert value(read(folder / "day=8", columns=["day"])) == [{"day": "8"}] * 300
    first = value(read(folder, columns=["day", "n"], path_column="file", types={"day": int}))[0]
    assert (list(first), first["day"]) == (["day", "n", "file"], 10)
    result = mr.write_parquet(read(folder, types={"day": pa.int8()}), tmp_path / "out", scheduler="sync")
    assert pq.read_schema(result.paths[0]).field("day").type == pa.int8()


def test_a_files_own_column_wins(tmp_path):
    assert value(mr.read_csv(write(tmp_path / "day=1" / "a.csv", "day,n\n01,2\n"))) == [
        {"day": "01", "n": "2"}
    ]
    assert value(mr.read_jsonl(write(tmp_path / "day=1" / "a.jsonl", '{"day": 1}'))) == [{"day": 1}]
    assert value(mr.read_jsonl(write(tmp_path / "day=1" / "b.jsonl", "[1, 2]"))) == [[1, 2]]


@pytest.mark.parametrize("vectorize", [True, False])
def test_json_that_contradicts_its_folder_is_a_bad_record(tmp_path, vectorize):
    path = write(tmp_path / "day=1" / "a.jsonl", '{"n": 1}\n' * 3000 + '{"day": 1}\n{"day": 2}\n[]\n')
    result = run(mr.read_jsonl(path).map(lambda row: row["day"]), max_bad_records=2, vectorize=vectorize)
    assert result.value == ["1"] * 3001
    assert [(reject.place.number, reject.record) for reject in result.rejects] == [
        (3002, '{"day": 2}'),
        (3003, "[]"),
    ]


def test_an_input_whose_files_are_all_hidden_is_an_error(tmp_path):
    write(tmp_path / "in" / "a" / "_data.txt", "a")
    with pytest.raises(mr.InputError, match=r"all its files are hidden, such as a/_data\.txt"):
        mr.read_text(tmp_path / "in")
    mr.write_jsonl(mr.from_sequence([]), tmp_path / "out", partition_by="day", scheduler="sync")
    assert value(mr.read_jsonl(tmp_path / "out")) == []


@pytest.mark.parametrize("read", [mr.read_text, mr.read_csv, mr.read_jsonl, mr.read_json])
def test_a_git_lfs_pointer_is_not_the_data(tmp_path, read):
    path = write(
        tmp_path / "a", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    )
    with pytest.raises(mr.InputError, match="git lfs pull"):
        value(read(path))


@pytest.mark.parametrize("kind", [*READERS, "text"])
def test_a_damaged_file_is_set_aside_whole(tmp_path, kind):
    names = [f"n{n * 7919}" for n in range(60_000 if kind == "text" else 900)] * 2
    data, folder = encoded(kind.replace("text", "csv"), names), tmp_path / "in"
    write(folder / "0.gz", gzip.compress(data, 1)[:-9])
    write(folder / "1", data)
    with zipfile.ZipFile(folder / "2.zip", "w") as archive:
        archive.writestr("a", data)
    write(folder / "2.zip", (folder / "2.zip").read_bytes()[:-30])

    def read(limit):
        if kind == "text":
            return mr.read_text(folder, skip_lines=1, max_bad_files=limit, split_size=100_000)
        return READERS[kind](folder, max_bad_files=limit, split_size=2000).pluck("n")

    for options in ({}, {"cache": tmp_path / "cache"}, {"cache": tmp_path / "cache"}):
        result = run(read(2), **options)
        assert result.value == names
        assert [str(reject.place) for reject in result.rejects] in (
            [str(folder / name) for name in order] for order in (("0.gz", "2.zip"), ("2.zip", "0.gz"))
        )
    mr.write_text(read(2), tmp_path / "out", scheduler="sync")
    listed = (tmp_path / "out" / "_rejects" / "part-00000.jsonl").read_text().splitlines()
    assert [list(json.loads(line)) for line in listed] == [["path", "error", "record"]] * 2
    for limit, message in [(0, "cut short or damaged"), (1, "more than max_bad_files=1")]:
        with pytest.raises(mr.InputError, match=message):
            run(read(limit), max_bad_records=9)


def test_bad_files_and_bad_records_are_counted_apart(tmp_path):
    write(tmp_path / "a.jsonl", "1\nbad\n")
    write(tmp_path / "b.jsonl.gz", gzip.compress(b"bad\n" * 9)[:-4])
    records = mr.read_jsonl(tmp_path, max_bad_files=5)
    assert len(run(records, max_bad_records=1).rejects) == 2
    with pytest.raises(mr.InputError, match=r"a\.jsonl, line 2"):
        run(records)


@pytest.mark.parametrize("size", [3, 11, None])
@pytest.mark.parametrize("count", [1, 3, 9])
def test_the_first_lines_of_each_file_are_skipped(tmp_path, size, count):
    lines = [b"\xff a long title", b"", b"head", b"a", b"b"]
    write(tmp_path / "a", b"\xef\xbb\xbf" + b"\r\n".join(lines))
    write(tmp_path / "b.gz", gzip.compress(b"\n".join(lines)))
    kept = [line.decode() for line in lines[count:]]
    assert value(mr.read_text(tmp_path, skip_lines=count, split_size=size)) == kept * 2
    located = value(mr.read_lines(tmp_path / "a", skip_lines=count, split_size=size))
    assert [(line.offset, line.text) for line in located[-1:]] == [(30, "b")] * bool(kept)


@pytest.mark.parametrize(
    ("writer", "bad", "options"),
    [
        (mr.write_text, "\ud800", {}),
        (mr.write_text, "a\nb", {"part_size": "1MB"}),
        (mr.write_csv, "\ud800", {}),
        (mr.write_parquet, "\ud800", {}),
        (mr.write_parquet, 1.5, {"schema": {"value": str}}),
        (mr.write_jsonl, float("nan"), {}),
    ],
)
def test_a_value_that_a_writer_refuses_is_a_bad_record(tmp_path, writer, bad, options):
    values = ["=a"] * 700 + [bad] + ["b"] * 10
    records = mr.read_jsonl(
        write(tmp_path / "a.jsonl", "\n".join(json.dumps([one]) for one in values))
    ).pluck(0)
    with pytest.raises(mr.JobError, match=r"at .*a\.jsonl, line 701\n  record: "):
        writer(records, tmp_path / "out", scheduler="sync", **options)
    result = writer(records, tmp_path / "out", scheduler="sync", max_bad_records=1, **options)
    assert result.to_pandas().iloc[:, 0].tolist() == values[:700] + values[701:]
    assert [reject.place.number for reject in result.rejects] == [701]
    assert result.counters.get("CSV", {"Formulas escaped": 700}) == {"Formulas escaped": 700}
