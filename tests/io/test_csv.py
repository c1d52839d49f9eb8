"""CSV in and out, checked against Python's csv module and DuckDB."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import re
import tracemalloc
import zipfile
from decimal import Decimal
from pathlib import Path

import dask.bag as db
import duckdb
import pyarrow as pa
import pytest

import daskmr as mr
from daskmr.io.formats.csv.quotes import Dialect
from daskmr.io.formats.csv.regular import has_simple_quotes, regular_columns

CLEAN = "code,name,homes\n01001,Autauga,12\n35013,Doña Ana,7\n"
ROWS = [{"code": "01001", "name": "Autauga", "homes": 12}, {"code": "35013", "name": "Doña Ana", "homes": 7}]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="in.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of a few bytes, so that a small file has every kind of seam."""
    monkeypatch.setattr("daskmr.io.formats.csv.files._BLOCK_BYTES", 16)
    monkeypatch.setattr("daskmr.io.formats.csv.regular._KERNEL_BYTES", 0)
    monkeypatch.setattr("daskmr.io.formats.csv.files._SMALL_FILE_BYTES", -1)
    monkeypatch.setattr("daskmr.io.formats.csv.files._TAIL_BYTES", 9)


def run(path, max_bad_records=0, **options):
    return mr.compute(mr.read_csv(path, **options), scheduler="sync", max_bad_records=max_bad_records)


def read(path, **options):
    return run(path, **options).value


def write(records, path, partitions=1, **options):
    return mr.write_csv(db.from_sequence(records, npartitions=partitions), path, scheduler="sync", **options)


def cells(result):
    return [
        row
        for path in result.paths
        for row in csv.reader(io.StringIO(Path(path).read_bytes().decode(), newline=""))
    ]


def test_values_are_text_unless_a_type_is_given(saved):
    assert read(saved(CLEAN))[0] == {"code": "01001", "name": "Autauga", "homes": "12"}
    assert read(saved(CLEAN), types={"homes": int}) == ROWS
    assert read(saved(CLEAN), columns=["homes", "code"])[0] == {"homes": "12", "code": "01001"}


def test_rows_of_many_lines_are_the_same_at_every_split_size(saved):
    rows = [{"id": str(n), "note": f'line\n{n},"looks like a row"\nid,note'} for n in range(100)]
    text = io.StringIO()
    csv.writer(text).writerows([["id", "note"], *(row.values() for row in rows)])
    path = saved(text.getvalue())
    for size in (61, 500, 1999, None):
        result = run(path, split_size=size)
        assert result.value == rows
        assert result.counters == {"Map-Reduce Framework": {"Bytes Read": path.stat().st_size}}


@pytest.mark.parametrize("seed", range(12))
def test_any_sound_file_reads_as_the_csv_module_reads_it(saved, small_blocks, seed):
    rng = random.Random(seed)
    delimiter = rng.choice(",;\t")

    def cell():
        if rng.random() < 0.3:
            return rng.choice(["x", '5" nail', 'a""', "\ufeffé", "\0"])
        text = "".join(rng.choices(['"', '"', "\n", "\r", "\r\n", delimiter, "a", "\0"], k=rng.randrange(5)))
        return '"' + text.replace('"', '""') + '"'

    lines = (cell() + delimiter + cell() + rng.choice(["\n", "\r\n", "\r", "\n\n"]) for _ in range(12))
    text = f"a{delimiter}b\n" + "".join(lines).rstrip("\r\n" if seed % 2 else "")
    expected = list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    for size in (1 if seed < 2 else 7, 23, None):
        assert read(saved(text), split_size=size, quoted=True) == expected


@pytest.mark.parametrize("seed", range(12))
def test_any_bytes_give_the_same_rows_and_rejects_at_every_split_size(saved, small_blocks, seed):
    pieces = [b'"', b",", b",", b"\n", b"\n", b"\r", b"a", b"b ", b"1,2\n", b"\xff"]
    path = saved(b"x,y\n" + b"".join(random.Random(seed).choices(pieces, k=90)))
    whole, *split = (run(path, 1000, split_size=size) for size in (None, 5, 17, 50))
    assert whole.rejects
    for result in split:
        assert (result.value, result.rejects, result.counters) == (whole.value, whole.rejects, whole.counters)


def test_a_split_file_on_a_cluster_and_under_plain_dask(saved, client):
    path = saved("k,v\n" + '"a\nb",1\nc,2\n' * 500)
    rows = mr.read_csv(path, types={"v": int}, split_size=1000)
    totals = mr.fold_by_key(rows, mr.folds.sum.of("v"), key="k")
    assert (
        mr.compute(totals, client=client).value
        == totals.compute(scheduler="sync")
        == [("a\nb", 500), ("c", 1000)]
    )
    assert rows.take(1, compute=False).compute(scheduler="sync") == [{"k": "a\nb", "v": 1}]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\ufeff" + CLEAN, {}),
        ("\ufeff" + CLEAN, {"encoding": "cp1252"}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.rstrip(), {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", ", "), {}),
        (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ",  "), {}),
        (CLEAN.replace("homes", "HOMES"), {}),
        ("sep=|\n" + CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
        ("\n,,\n" + CLEAN.replace("\n", "\n\n  \n,,\n"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("name", " name ").replace("12", " 12.0").replace("7", "+7"), {}),
        ('The "Report\nof 2010,,\n' + CLEAN, {"skip_rows": 2}),
        ("\ufeff" + CLEAN.partition("\n")[2], {"names": ["code", "name", "homes"]}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("gb18030"), {"encoding": "gb18030"}),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_files_as_people_save_them(saved, content, options):
    for size in (9, None):
        assert read(saved(content), types={"homes": int}, split_size=size, **options) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Report\n" + CLEAN, "line 1: .*skip_rows"),
        ("Report\n" + CLEAN.replace(",", ";"), "line 1: .*skip_rows"),
        ("Report,,\n" + CLEAN, "line 2: .*skip_rows"),
        (CLEAN + "1,2\n", "line 4: the row has 2 fields, and the header on line 1 has 3.\n  record: '1,2'"),
        (CLEAN + CLEAN, "line 4: the row repeats the header"),
        (CLEAN + '1,"open,2\n3,x,4\n', "line 4: a quote is never closed. The row takes 2 lines"),
        (CLEAN + '1,"open,2\n3,"x",4\n', "line 4: text follows a closing quote"),
        (CLEAN.encode("cp1252"), 'line 3: byte 0xF1 is not UTF-8.*encoding="cp1252"'),
        (CLEAN.encode("utf-16"), 'line 1: .*encoding="utf-16"'),
        ("a,a\n1,2\n", "line 1: two columns are named 'a'"),
        ("a,b;c\n1,2;3\n", "line 1: the delimiter could be ',' or ';'"),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_what_cannot_be_read_is_named_with_its_place(saved, content, message):
    with pytest.raises(mr.InputError, match=rf"in\.csv, {message}"):
        read(saved(content))


def test_every_type(saved):
    path = saved("i,f,b,d,t,m\n9007199254740993,-1e3,TRUE,2020-02-29,2020-02-29 12:30:00,19.99\n,NA,,,,\n")
    types = {"i": int, "f": float, "b": bool, "d": dt.date, "t": dt.datetime, "m": pa.decimal128(6, 2)}
    values = [
        2**53 + 1,
        -1000.0,
        True,
        dt.date(2020, 2, 29),
        dt.datetime(2020, 2, 29, 12, 30),
        Decimal("19.99"),
    ]
    assert read(path, types=types, missing=["NA"]) == [
        dict(zip(types, values, strict=True)),
        dict.fromkeys(types),
    ]
    assert read(saved("a;b\n1,5;x,y\n"), types={"a": float}, decimal=",") == [{"a": 1.5, "b": "x,y"}]


@pytest.mark.parametrize(
    ("text", "kind", "options", "hint"),
    [
        ("2.7", int, {}, "int64"),
        ("0xFF", pa.int8(), {}, "int8"),
        ("1.000", int, {}, "int64"),
        (str(2**63), int, {}, "int64"),
        ("n/a", int, {}, r"missing=\['n/a'\]"),
        ("1,5", float, {}, 'decimal=","'),
        ("1.234", float, {"decimal": ","}, "double"),
        ("01/02/2024", dt.date, {}, "ISO 8601"),
        ("0000-01-01", dt.date, {}, "ISO 8601"),
        ("0.125", pa.decimal128(5, 2), {}, "decimal"),
    ],
)
def test_a_value_is_never_bent_to_its_type(saved, text, kind, options, hint):
    with pytest.raises(mr.InputError, match=f"line 2: column 'v': '{text}' .*{hint}"):
        read(saved(f"k;v\na;{text}\n"), types={"v": kind}, **options)


def test_a_wrong_column_name_fails_before_any_work(saved):
    with pytest.raises(mr.InputError, match=r"no column 'houses'\. It has \['code'"):
        mr.read_csv(saved(CLEAN), types={"houses": int})
    with pytest.raises(mr.InputError, match="no column 'typo'"):
        mr.read_csv(saved(CLEAN), columns=["typo"])


@pytest.mark.parametrize("size", [6, None])
def test_bad_rows_are_set_aside_with_their_lines(saved, tmp_path, size):
    path = saved(b'k,v\n"a\nb",1\nshort\n\nc,x\n\xff,2\nd,0\ne,4\n')
    rows = mr.read_csv(path, types={"v": int}, split_size=size)
    inverses = mr.map_reduce(rows, lambda row: [(row["k"], 1 / row["v"])])
    result = mr.write_jsonl(inverses, tmp_path / "out", scheduler="sync", max_bad_records=4)
    assert result.to_pandas().values.tolist() == [["a\nb", 1.0], ["e", 0.25]]
    rejects = map(json.loads, (tmp_path / "out" / "_rejects" / "part-00000.jsonl").read_text().splitlines())
    expected = [(4, "short"), (6, "c,x"), (7, "\\xff,2"), (8, "{'k': 'd', 'v': 0}")]
    assert [(reject["line"], reject["record"]) for reject in rejects] == expected
    with pytest.raises(mr.InputError, match="more than max_bad_records=3"):
        mr.compute(inverses, scheduler="sync", max_bad_records=3)


def test_each_file_and_zip_member_has_its_own_header(saved, tmp_path):
    saved("", "0.csv")
    saved("a,b\n1,2\n", "1.csv")
    saved(gzip.compress(b"b;a\n4;3\n"), "2.csv.gz")
    saved("a,b", "3.csv")
    with zipfile.ZipFile(tmp_path / "4.zip", "w") as archive:
        archive.writestr("x.csv", "a,b\n5,6\n")
        archive.writestr("y.csv", "a,b\n7,8\n")
    assert read(tmp_path) == [{"a": str(n), "b": str(n + 1)} for n in (1, 3, 5, 7)]
    saved("9,10\n11,12\n", "5.csv")
    with pytest.raises(mr.InputError, match=r"5\.csv, line 1: the columns are \['9', '10'\]"):
        read(tmp_path)


def test_an_open_quote_does_not_take_the_file_into_memory(saved):
    path = saved("a,b\n" + f"1,{2:0100}\n" * 20_000 + '3,"open\n' + "some,text\n" * 3_000_000)
    rows = mr.read_csv(path, max_row_bytes=2**20, split_size="10MB")
    tracemalloc.start()
    try:
        with pytest.raises(mr.InputError, match="line 20002: the row is longer than max_row_bytes"):
            mr.compute(rows.count(), scheduler="sync")
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size // 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", "-1\n=1", "'=1"]
)
def test_no_text_runs_as_a_formula(tmp_path, text):
    for number, record in enumerate([{text: text}, pa.record_batch({text: [text]})]):
        result = mr.write_csv(
            mr.from_splits(lambda one: [[one]], [record]), tmp_path / str(number), scheduler="sync"
        )
        assert cells(result) == [["'" + text]] * 2
        assert result.to_pandas().to_dict("records") == [{text: text}]
    assert cells(write([{"a": text}], tmp_path / "raw", escape_formulas=False))[1] == [text]


def test_numbers_stay_numbers(tmp_path):
    row = {"a": -5, "b": -1.5e-9, "c": Decimal("-0.10"), "d": "-7", "e": -(10**30), "f": 2.0}
    result = write([row], tmp_path / "out")
    assert Path(result.paths[0]).read_text() == f"a,b,c,d,e,f\n-5,-1.5e-09,-0.10,-7,{-(10**30)},2.0\n"


def test_every_part_has_every_column_and_the_same_rows(tmp_path):
    records = [{"v": 1}, {"v": 2.7, "extra": 1}, {"v": "x;y", "tags": {"b", "a"}}, {"v": None}]
    rows = [["1", "", ""], ["2.7", "1", ""], ["x;y", "", '["a", "b"]'], ["", "", ""]]
    header = ["v", "extra", "tags"]
    assert cells(write(records, tmp_path / "one")) == [header, *rows]
    assert cells(write(records, tmp_path / "four", 4)) == [line for row in rows for line in (header, row)]
    assert [list(row.values()) for row in read(tmp_path / "four")] == [
        [one or None for one in row] for row in rows
    ]


def test_columns_name_pairs_and_lose_no_field(tmp_path):
    result = write([(("NM", "Taos"), 12)], tmp_path / "out", columns=["state", "county", "homes"])
    assert cells(result) == [["state", "county", "homes"], ["NM", "Taos", "12"]]
    with pytest.raises(mr.JobError, match="write_csv: the field 'b' is not in columns"):
        write([{"a": 1, "b": 2}], tmp_path / "other", columns=["a"])
    with pytest.raises(mr.OutputError, match="field 'a': b'x' is bytes"):
        write([{"a": b"x"}], tmp_path / "other")


@pytest.mark.parametrize("options", [{}, {"delimiter": "\t", "compression": "gzip"}])
def test_what_is_written_is_read_back_by_duckdb_and_by_us(tmp_path, options):
    rng = random.Random(0)
    texts = ["a" + "".join(rng.choices('a,;\t"\n é', k=rng.randrange(6))) for _ in range(200)]
    records = [{"text": text, "n": 2**53 + n if n % 7 else None} for n, text in enumerate(texts)]
    result = write(records, tmp_path / "out", 3, **options)
    assert duckdb.read_csv(result.paths).fetchall() == [tuple(row.values()) for row in records]
    assert read(tmp_path / "out", types={"n": int}, split_size=500) == records
    assert mr.from_pandas(result.to_pandas()).compute(scheduler="sync") == records


def test_an_empty_bag_and_an_empty_file(tmp_path):
    assert write([], tmp_path / "none").to_pandas().empty and read(tmp_path / "none") == []
    assert cells(write([], tmp_path / "header", columns=["a"])) == [["a"]] and read(tmp_path / "header") == []


@pytest.mark.parametrize("seed", range(6))
def test_small_files_read_together_as_they_do_apart(saved, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    pieces = [b"1,2\n", b"3,4\r\n", b"5,6\r", b"\n", b'"a\nb",7\n', b"8,x\n", b"9\n", b"\xff,1\n", b"a,b\n"]
    pieces += [b'"', b"0,1"] * (seed % 2)
    for number in range(30):
        top = rng.choice([b"a,b\n"] * 5 + [b"\xef\xbb\xbfa,b\r\n", b"\n\na,b\n", b"a,b\r", b"b,a\n"])
        saved(top + b"".join(rng.choices(pieces, k=rng.randrange(4))), f"{number:02}.csv")
    rows = mr.read_csv(tmp_path, types={"b": int}).map(lambda row: 1 / (row["b"] - 4))
    together = mr.compute(rows, scheduler="sync", max_bad_records=999)
    monkeypatch.setattr("daskmr.io.formats.csv.files._SMALL_FILE_BYTES", -1)
    apart = mr.compute(rows, scheduler="sync", max_bad_records=999)
    assert (together.value, together.counters) == (apart.value, apart.counters)
    assert together.rejects == apart.rejects != []


def test_the_quick_test_of_quotes_agrees_with_their_grammar(small_blocks):
    field = r'(?:"(?:[^"\r\n]|"")*"|[^",\r\n]*)'
    rng, simple = random.Random(0), 0
    for _ in range(3000):
        pieces = rng.choices(['"a,b",', '"""",', "abc", ",", "\r\n", '"'], [9, 9, 1, 9, 3, 0.3], k=40)
        data = "".join(pieces) + "\n"
        expected = bool(re.fullmatch(rf"(?:{field}[,\r\n])*+", data))
        assert has_simple_quotes(data.encode(), ",") == expected, data
        simple += expected
    assert 300 < simple < 2700


def test_the_kernels_split_a_block_as_the_csv_module_does_or_leave_it(small_blocks):
    rng, split = random.Random(0), 0
    cells = ["", "a", "é\0", "x" * 70, '""', '"a;b"', '""""', '"a"";""b"', '"' + ";" * 70 + '"']
    for _ in range(2000):
        width, quoted = rng.randrange(1, 5), rng.random() < 0.8
        kinds = rng.sample(cells, 3)
        lines = [
            ";".join(rng.choices(kinds, k=width + rng.choices([0, 1, -1], [60, 1, 1])[0])) for _ in range(8)
        ]
        ends = rng.choices(["\n", "\r\n", "\r"], [30, 30, 1], k=len(lines))
        text = "".join(line + end for line, end in zip(lines, ends, strict=True))
        quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        rows = [
            row or [""] for row in csv.reader(io.StringIO(text, newline=""), delimiter=";", quoting=quoting)
        ]
        columns = regular_columns(text.encode(), Dialect(";", quoted=quoted), width, range(width))
        assert (columns is not None) == ({*map(len, rows)} == {width} and not re.search("\r(?!\n)", text)), (
            text
        )
        if columns:
            assert pa.table([one.cast(pa.string()) for one in columns], list("abcd"[:width])).to_pylist() == [
                dict(zip("abcd", row, strict=False)) for row in rows
            ]
            split += 1
    assert split > 1000


def test_columns_that_are_not_kept_still_show_a_bad_row(saved):
    for row, fault in [('1,"x"y,2', "text follows"), ("1,2", "2 fields"), ("code,name,homes", "repeats")]:
        with pytest.raises(mr.InputError, match=f"line 4: .*{fault}"):
            read(saved(f"{CLEAN}{row}\n"), columns=["code"])
    assert read(saved(f"{CLEAN},,\n,x,\ncode,x,\n"), columns=["code"])[2:] == [{"code": ""}, {"code": "code"}]
