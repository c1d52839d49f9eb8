"""What a writer wrote reads back as the records, or the write was refused."""

import datetime as dt
import json
import random
import uuid
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import bag_of, parts, report, run, value

import daskmr as mr

STORED = Path(__file__).parents[1] / "stored"
WRITERS = [mr.write_text, mr.write_jsonl, mr.write_csv, mr.write_parquet]
SEEDS = 40
Point = namedtuple("Point", "x y")
PIECES = [*"a'\"=+-@,;|\t\n\r \\/%.\0é\ufeff＝\u2028", "", "sep=", "NULL", "01", "-7", "name"]


@dataclass
class Box:
    inside: object


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(4)))


SCALARS = [
    text,
    text,
    lambda rng: rng.choice([0, -7, 2**53 + 1, -(2**63), 10**30]),
    lambda rng: rng.choice([0.1, -1.5e-9, 1e22, -0.0]),
    lambda rng: rng.random() < 0.5,
    lambda rng: dt.date(rng.choice([1, 2020, 9999]), 2, 28),
    lambda rng: dt.datetime(2020, 2, 29, 12, 30, 0, rng.choice([0, 1])),
    lambda rng: Decimal(rng.choice(["-0.10", "12345.678"])),
]


def maker(rng, depth):
    """A function that makes values of one kind, with gaps."""
    shape = rng.choice(["scalar"] * 4 + ["list", "dict", "point", "keys"]) if depth else "scalar"
    inner = rng.choice(SCALARS) if shape == "scalar" else maker(rng, depth - 1)
    make = {
        "scalar": inner,
        "list": lambda rng: [inner(rng) for _ in range(rng.randrange(3))],
        "dict": lambda rng: {"a": inner(rng), "b": inner(rng)},
        "point": lambda rng: Point(inner(rng), inner(rng)),
        "keys": lambda rng: {key: inner(rng) for key in rng.sample([1, "1", "x", dt.date(2020, 1, 1)], 2)},
    }[shape]
    return lambda rng: None if rng.random() < 0.15 else make(rng)


def rows(rng, depth=2):
    makers = {text(rng): maker(rng, depth) for _ in range(rng.randrange(1, 4))}
    records = [{name: make(rng) for name, make in makers.items()} for _ in range(rng.randrange(1, 7))]
    if all(isinstance(cell, str) for cell in records[0].values()):
        records.append({name: name for name in makers})
    return records


def with_objects(one):
    if isinstance(one, Point | dict):
        pairs = (one._asdict() if isinstance(one, Point) else one).items()
        return {key: with_objects(item) for key, item in pairs}
    return list(map(with_objects, one)) if isinstance(one, list) else one


def as_json(one):
    """What the manual says that JSON makes of a value."""
    if isinstance(one := with_objects(one), dict):
        named = {str(key): as_json(item) for key, item in one.items()}
        assert len(named) == len(one), "two keys became one, and the write was not refused"
        return named
    if isinstance(one, list):
        return list(map(as_json, one))
    return one.isoformat() if isinstance(one, dt.date) else str(one) if isinstance(one, Decimal) else one


def as_cell(one):
    if isinstance(one, list | dict | Point):
        return json.dumps(as_json(one), ensure_ascii=False)
    return None if one is None else str(as_json(one))


def text_case(rng, out):
    records = [rng.choice([text(rng), (text(rng), text(rng))]) for _ in range(3)]
    mr.write_text(bag_of(records, rng.randrange(1, 4)), out, scheduler="sync")
    return mr.read_text(out), [one if isinstance(one, str) else "\t".join(one) for one in records]


def jsonl_case(rng, out):
    records = rows(rng)
    mr.write_jsonl(bag_of(records, rng.randrange(1, 4)), out, scheduler="sync")
    return mr.read_jsonl(out), as_json(records)


def csv_case(rng, out):
    records = rows(rng, 1)
    options = {"delimiter": rng.choice(",,;\t :'-"), "escape_formulas": rng.random() < 0.8}
    mr.write_csv(bag_of(records, rng.randrange(1, 4)), out, scheduler="sync", **options)
    expected = [{name: as_cell(cell) for name, cell in row.items()} for row in records]
    return mr.read_csv(out, split_size=rng.choice([None, None, 20])), expected


def parquet_case(rng, out):
    records = rows(rng)
    mr.write_parquet(bag_of(records, rng.randrange(1, 4)), out, scheduler="sync")
    return mr.read_parquet(out), with_objects(records)


def folders_case(rng, out):
    records = [{"n": n, "k": rng.choice([None, text(rng)])} for n in "abc"]
    write, read = rng.choice(
        [(mr.write_parquet, mr.read_parquet), (mr.write_csv, mr.read_csv), (mr.write_jsonl, mr.read_jsonl)]
    )
    write(bag_of(records, 2), out, partition_by="k", part_size=rng.choice([None, 1]), scheduler="sync")
    return mr.sort(read(out), key=lambda row: row["n"]), records


@pytest.mark.parametrize("case", [text_case, jsonl_case, csv_case, parquet_case, folders_case])
def test_reading_back_gives_the_records_or_the_write_was_refused(tmp_path, case):
    written = 0
    for seed in range(SEEDS):
        try:
            bag, expected = case(random.Random(seed), tmp_path / str(seed))
        except mr.JobError as error:
            assert not (tmp_path / str(seed)).exists() and not isinstance(error, mr.UserCodeError), seed
        else:
            assert value(bag) == expected, seed
            written += 1
    assert written > SEEDS // 4


@pytest.mark.parametrize(
    ("records", "columns"),
    [
        ([("a", {"rows": 2, "mean": 0.5})], ["key", "rows", "mean"]),
        ([(("01", 2), (3.5, True))], ["key_0", "key_1", "value_0", "value_1"]),
        ([(Point("01", 2), Point(3, "b"))], ["key_0", "key_1", "x", "y"]),
        ([("a", 1), ("b", None)], ["key", "value"]),
        ([("a", 1, 2.5)], ["column_0", "column_1", "column_2"]),
        ([Point(1, "b")], ["x", "y"]),
        ([{"a": 1}, {"b": "x"}], ["a", "b"]),
        ([7, 8], ["value"]),
        ([], ["key", "value"]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("write", WRITERS)
def test_compute_and_each_writer_give_the_same_frame(tmp_path, write, records, columns):
    computed = run(bag_of(records, 2)).to_pandas()
    assert list(computed) == columns
    written = write(bag_of(records, 2), tmp_path / "out", scheduler="sync").to_pandas()
    pd.testing.assert_frame_equal(written, computed)


def test_csv_gives_formulas_back_and_counts_them(tmp_path):
    records = [{"=who": "@ada", "phone": "+1 555 0100"}, {"=who": "'@ada", "phone": "'tis"}]
    result = mr.write_csv(bag_of(records, 2), tmp_path / "out", scheduler="sync", compression="gzip")
    assert value(mr.read_csv(tmp_path / "out")) == result.to_pandas().to_dict("records") == records
    assert value(mr.read_csv(result.paths[0], columns=["=who"])) == [{"=who": "@ada"}]
    assert result.counters["CSV"] == {"Formulas escaped": 3}
    assert report(tmp_path / "out")["written_as"] == {"delimiter": ",", "escape_formulas": True}


def test_only_the_parts_of_such_an_output_lose_an_apostrophe(tmp_path):
    mr.write_csv(bag_of([{"a": "@x", "b": 1}], 1), tmp_path / "all" / "1", scheduler="sync")
    raw = bag_of([{"a": "'@x", "b": 2}], 1)
    mr.write_csv(raw, tmp_path / "all" / "2", escape_formulas=False, scheduler="sync")
    (tmp_path / "all" / "1" / "theirs.csv").write_text("a,b\n'@x,3\n")
    assert value(mr.read_csv(tmp_path / "all").pluck("a")) == ["@x", "'@x", "'@x"]


def test_outputs_of_the_first_release_read_as_they_did():
    assert value(mr.read_csv(STORED / "csv-0.1.0")) == [{"who": "'@ada", "phone": "'+1 555 0100"}]
    folders = value(mr.read_parquet(STORED / "parquet-0.1.0"))
    assert [row["k"] for row in folders] == ["", "__HIVE_DEFAULT_PARTITION__", "é", None]
    assert [row["n"] for row in folders] == [0, 1, 2, 3]


def test_a_first_line_keeps_its_byte_order_mark(tmp_path):
    result = mr.write_text(bag_of(["\ufeffa", "\ufeffb"], 1), tmp_path / "out", scheduler="sync")
    assert (
        value(mr.read_text(tmp_path / "out"))
        == result.to_pandas()["value"].tolist()
        == ["\ufeffa", "\ufeffb"]
    )


@pytest.mark.parametrize("write", [mr.write_text, mr.write_csv])
def test_numpys_durations_keep_their_unit(tmp_path, write):
    five = np.timedelta64(5, "ns")
    records = [(five, [five]), (five, np.array([five]))] if write is mr.write_text else [five]
    write(bag_of(records, 1), tmp_path / "out", scheduler="sync")
    (part,) = parts(tmp_path / "out")
    assert part.count(b"5") == part.count(b"5 nanoseconds") > 0


def test_json_has_objects_for_what_has_names_and_refuses_to_lose_a_key(tmp_path):
    records = [{"at": [Point(1, Box(Point(2, 3)))], dt.date(2020, 2, 29): 1, np.int64(7): None}]
    mr.write_jsonl(bag_of(records, 1), tmp_path / "out", scheduler="sync")
    expected = {"at": [{"x": 1, "y": {"inside": {"x": 2, "y": 3}}}], "2020-02-29": 1, "7": None}
    assert value(mr.read_jsonl(tmp_path / "out")) == [expected]
    for write in (mr.write_jsonl, mr.write_text, mr.write_csv):
        with pytest.raises(mr.OutputError, match="two of its keys are both '1'"):
            write(bag_of([{"v": [{1: "a", "1": "b"}]}], 1), tmp_path / "other", scheduler="sync")


def every_type():
    york = ZoneInfo("America/New_York")
    samples = [
        (pa.int8(), 1),
        (pa.uint64(), 2**64 - 1),
        (pa.float32(), 0.1),
        (pa.float16(), np.float16(0.1)),
        (pa.decimal128(9, 2), Decimal("1.50")),
        (pa.large_string(), "é"),
        (pa.binary(2), b"ab"),
        (pa.uuid(), uuid.UUID(int=5).bytes),
        (pa.json_(), "{}"),
        (pa.time32("ms"), dt.time(1, 2)),
        (pa.duration("ns"), 5),
        (pa.timestamp("ns"), 1),
        (pa.timestamp("ms", "America/New_York"), dt.datetime(2020, 11, 1, 1, 30, tzinfo=york, fold=1)),
        (pa.dictionary(pa.int32(), pa.string()), "a"),
        (pa.map_(pa.string(), pa.string()), [("a", "b")]),
        (pa.map_(pa.string(), pa.int64()), [("a", 1), ("b", None)]),
        (pa.list_(pa.map_(pa.int16(), pa.list_(pa.float32()))), [[(1, [0.5])], []]),
        (pa.list_(pa.int32(), 2), [1, 2]),
        (pa.large_list(pa.int8()), []),
        (pa.struct([("a", pa.int16()), ("b", pa.map_(pa.string(), pa.date32()))]), {"a": 1, "b": None}),
    ]
    columns = {f"c{n}": pa.array([sample, None, sample], kind) for n, (kind, sample) in enumerate(samples)}
    return pa.table({"n": [0, 1, 2], **columns})


@pytest.mark.parametrize("kept", [{0, 1}, {1}, set()], ids=["some", "only gaps", "none"])
def test_rows_that_are_passed_on_keep_their_arrow_types(tmp_path, kept):
    pq.write_table(every_type(), tmp_path / "in.parquet", row_group_size=1)
    source, seen = pq.read_table(tmp_path / "in.parquet"), []
    rows = mr.read_parquet(tmp_path / "in.parquet", split_size=1)
    chosen = rows.filter(lambda row: seen.append(row) or row["n"] in kept)  # an effect keeps it in Python
    result = mr.write_parquet(mr.sort(chosen, key=lambda row: row["n"]), tmp_path / "out", scheduler="sync")
    written = pa.concat_tables(map(pq.read_table, result.paths))
    assert written.schema.types == source.schema.types
    assert written.to_pylist() == [row for row in source.to_pylist() if row["n"] in kept]
    assert duckdb.sql(f"select n from '{tmp_path}/out/*.parquet'").fetchall() == [(n,) for n in sorted(kept)]


def test_a_function_that_changes_the_rows_it_filters_loses_nothing(tmp_path):
    pq.write_table(pa.table({"n": pa.array([1], pa.int8())}), tmp_path / "in.parquet")
    changed = mr.read_parquet(tmp_path / "in.parquet").filter(lambda row: not row.update(n=0.5, more="x"))
    mr.write_parquet(changed, tmp_path / "out", scheduler="sync")
    assert value(mr.read_parquet(tmp_path / "out")) == [{"n": 0.5, "more": "x"}]


def test_a_csv_with_no_rows_left_has_its_header(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    mr.write_csv(
        mr.read_csv(tmp_path / "in.csv").filter(lambda row: False), tmp_path / "out", scheduler="sync"
    )
    assert parts(tmp_path / "out") == [b"a,b\n"]
