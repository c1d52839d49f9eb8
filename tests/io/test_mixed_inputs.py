"""Where one feature of the readers and writers meets another."""

import datetime as dt
import hashlib
import json
import math
from decimal import Decimal
from zoneinfo import ZoneInfo

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import orc
from support import run, value

import daskmr as mr

MOMENT = dt.datetime(2024, 3, 1, 12, 0, 0, 1234, dt.UTC)
REPEATED_HOUR = dt.datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
MICROS = {"type": "long", "logicalType": "timestamp-micros"}
DATE = {"type": "int", "logicalType": "date"}
INNER = {"type": "record", "name": "inner", "fields": [{"name": "a", "type": "long"}]}


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_a_union_of_csv_files_has_one_column_for_a_name_in_any_case(tmp_path):
    write(tmp_path, {"a.csv": "Amount\n1\n", "b.csv": "n,amount\nx,2\n"})
    rows = value(mr.read_csv(tmp_path, union_by_name=True))
    assert rows == [{"Amount": "1", "n": None}, {"Amount": "2", "n": "x"}]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"Day=1/a.csv": "n\n1\n", "day=2/a.csv": "n\n2\n"}, "named Day= and others day="),
        ({"day=1/a.csv": "n,day\n1,1\n", "day=2/a.csv": "n\n2\n"}, "only its folder has the column 'day'"),
    ],
)
def test_a_folders_column_is_never_half_null(tmp_path, texts, message):
    write(tmp_path, texts)
    with pytest.raises(mr.InputError, match=message):
        mr.read_csv(tmp_path, union_by_name=True)


@pytest.mark.parametrize(
    ("name", "text", "read", "advice"),
    [
        ("a", '{"n": 1}\n', mr.read_csv, "read_jsonl"),
        ("a", json.dumps([{"n": 1}], indent=1), mr.read_csv, "read_json "),
        *(("a.csv", "n\n1\n", read, "read_csv") for read in (mr.read_jsonl, mr.read_json, mr.read_parquet)),
        *(("a.jsonl", '{"n": 1}\n', read, "read_jsonl") for read in (mr.read_orc, mr.read_avro)),
    ],
)
def test_text_of_another_format_is_told_its_reader(tmp_path, name, text, read, advice):
    write(tmp_path, {name: text})
    with pytest.raises(mr.InputError, match=advice):
        value(read(tmp_path))


def test_a_sound_file_that_arrow_cannot_read_is_not_set_aside(tmp_path):
    orc.write_table(pa.table({"n": [1], "until": [dt.datetime(9999, 12, 31)]}), tmp_path / "a.orc")
    with pytest.raises(mr.InputError, match="outside the years 1678 to 2261"):
        value(mr.read_orc(tmp_path, max_bad_files=1))
    assert value(mr.read_orc(tmp_path, columns=["n"])) == [{"n": 1}]


def test_a_tables_damaged_file_is_set_aside_and_its_folder_is_not_listed(tmp_path):
    write_deltalake(tmp_path, pa.table({"n": [1, 2, 3], "p": list("aab")}), partition_by="p")
    DeltaTable(tmp_path).delete("n = 2")
    with pytest.raises(mr.InputError, match="Use read_delta"):
        mr.list_files(tmp_path)
    (cut,) = (tmp_path / "p=b").iterdir()
    cut.write_bytes(cut.read_bytes()[:50])
    result = run(mr.read_delta(tmp_path, max_bad_files=1))
    assert (result.value, [one.place.path for one in result.rejects]) == ([{"n": 1, "p": "a"}], [str(cut)])


@pytest.mark.parametrize("writer", [mr.write_csv, mr.write_jsonl, mr.write_parquet])
def test_a_value_that_no_folder_can_hold_is_a_bad_record(tmp_path, writer):
    write(tmp_path, {"in.csv": f"n,p\n1,a\n2,\n3,{'x' * 300}\n4,b\n"})
    rows = mr.read_csv(tmp_path / "in.csv", types={"n": int})
    with pytest.raises(mr.OutputError, match=r"in\.csv, line 3"):
        writer(rows, tmp_path / "out", partition_by="p", scheduler="sync")
    result = writer(rows, tmp_path / "out", partition_by="p", max_bad_records=2, scheduler="sync")
    assert result.to_pandas().values.tolist() == [[1, "a"], [4, "b"]]
    assert [one.place.number for one in result.rejects] == [3, 4]


def test_a_column_of_nulls_keeps_its_type_through_any_map(tmp_path):
    price = pa.decimal128(9, 2)
    pq.write_table(pa.table({"id": ["a"], "price": pa.nulls(1, price), "raw": [""]}), tmp_path / "in.parquet")
    rows = mr.read_parquet(tmp_path / "in.parquet").map(
        lambda row: {**row, "id": hashlib.sha3_224(row["id"].encode()).hexdigest(), "raw": None}
    )
    (path,) = mr.write_parquet(rows, tmp_path / "out", scheduler="sync").paths
    assert pq.read_schema(path).types == [pa.string(), price, pa.null()]


@pytest.mark.parametrize(
    ("kind", "kept", "changed"),
    [
        ("float", 0.5, 0.1),
        ("float", math.inf, 1e300),
        ("double", 2**53, 2**53 + 1),
        ({"type": "array", "items": ["null", "float"]}, [None, 0.5], (0.5, 0.1)),
        ({"type": "map", "values": "float"}, {"a": 0.5}, {"a": 0.1}),
        (DATE, MOMENT.date(), MOMENT),
        ({"type": "long", "logicalType": "timestamp-millis"}, MOMENT.replace(microsecond=1000), MOMENT),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 1},
            Decimal(1),
            Decimal("0.25"),
        ),
        (MICROS, REPEATED_HOUR.astimezone(dt.UTC), REPEATED_HOUR.replace(tzinfo=None)),
        (INNER, {"a": 1}, {"a": 1, "b": 2}),
        ("string", "é", "\ud800"),
    ],
)
def test_to_avro_sets_aside_a_value_that_its_type_would_change(tmp_path, kind, kept, changed):
    schema = {"type": "record", "name": "row", "fields": [{"name": "v", "type": kind}]}
    rows = mr.from_sequence([{"v": changed}, {"v": kept}], npartitions=1)
    result = run(rows.to_avro(tmp_path / "*.avro", schema, compute=False)[0], max_bad_records=1)
    with open(tmp_path / "0.avro", "rb") as file:
        assert (list(fastavro.reader(file)), len(result.rejects)) == ([{"v": kept}], 1)


def test_to_avro_takes_fastavros_other_spellings(tmp_path):
    fields = {
        "day": DATE,
        "either": ["string", INNER],
        "gap": "float",
        "absent": ["null", "long"],
        "at": MICROS,
    }
    schema = {"type": "record", "name": "row", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    record = {"day": 1, "either": ("inner", {"a": 1}), "gap": math.nan, "at": REPEATED_HOUR}
    mr.from_sequence([record]).to_avro(tmp_path / "*.avro", schema, scheduler="sync")
    (read,) = value(mr.read_avro(tmp_path))
    assert math.isnan(read.pop("gap"))
    assert read.pop("at") == REPEATED_HOUR.astimezone(dt.UTC)
    assert read == {"day": dt.date(1970, 1, 2), "either": {"a": 1}, "absent": None}
