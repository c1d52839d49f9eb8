"""CSV as other programs spell it."""

import datetime as dt
import random

import pyarrow as pa
import pytest
from support import run, value, write

import daskmr as mr

SPARKS = "part-00000-3f2b8c1e-9d47-4a55-b1de-0c6a7e5f4d21-c000.csv"


@pytest.fixture
def read(tmp_path):
    return lambda text, name="a.csv", **options: value(mr.read_csv(write(tmp_path / name, text), **options))


@pytest.fixture
def column(read):
    return lambda cells, **options: [
        row["v"] for row in read("k|v\n" + "".join(f"k|{cell}\n" for cell in cells), **options)
    ]


@pytest.mark.parametrize("size", [5, None])
def test_stray_quotes_in_a_tsv_do_not_join_rows(read, size):
    text = 'n\ttext\n1\t"Open\n2\tplain\n3\tpipe 12"\n'
    with pytest.raises(mr.InputError, match=r"line 2: .*quoted=False"):
        read(text, split_size=size)
    assert [row["text"] for row in read(text, quoted=False, split_size=size)] == [
        '"Open',
        "plain",
        'pipe 12"',
    ]
    assert len(read(text, quoted=True, split_size=size)) == len(read('a\tb\n1\t"two\nlines"\n')) == 1
    assert read('"a\tb"\n1\t2\n', quoted=False, delimiter="\t") == [{'"a': "1", 'b"': "2"}]
    assert read('"a\tb"\n1\t2\n', quoted=False) == [{'"a': "1", 'b"': "2"}]


@pytest.mark.parametrize("seed", range(6))
def test_backslashes_as_spark_writes_them(read, monkeypatch, seed):
    def cell(text):
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(text) & set('",\n') else text

    monkeypatch.setattr("daskmr.io.formats.csv.regular._KERNEL_BYTES", 0)
    rng = random.Random(seed)
    letters = '\\\\"",a' + "\n" * (seed % 2)
    rows = [['a"', "b\\"]] + [
        ["".join(rng.choices(letters, k=rng.randint(1, 4))) for _ in "ab"] for _ in range(15)
    ]
    text = "".join(",".join(map(cell, row)) + "\n" for row in rows)
    for size in (9, None):
        assert read(text, escape="\\", split_size=size) == [
            dict(zip(rows[0], row, strict=True)) for row in rows[1:]
        ]


def test_the_option_for_backslashes_is_named(read):
    with pytest.raises(mr.InputError, match=r'line 2: .*escape="\\\\"'):
        read('a,b\n"say \\"hi\\"",1\n')
    path = 'a,b\n"C:\\\\a,b",\\\\host\n'
    with pytest.raises(mr.InputError, match=r'line 2: .*escape="\\\\"'):
        read(path, SPARKS)
    assert read(path, SPARKS, escape="\\") == [{"a": "C:\\a,b", "b": "\\\\host"}]
    assert read(path, SPARKS, escape='"') == read(path) == [{"a": "C:\\\\a,b", "b": "\\\\host"}]


def test_marks_for_thousands_must_stand_where_thousands_do(column):
    assert column(["1,234", "-12,34,567", "5", ""], types={"v": int}, thousands=",") == [
        1234,
        -1234567,
        5,
        None,
    ]
    assert column(["1.234,5"], types={"v": float}, thousands=".", decimal=",") == [1234.5]
    assert column(["1\xa0234"], types={"v": int}, thousands="\xa0") == [1234]
    for text, options in [("1,5", {}), ("0,125", {}), ("1.5", {"thousands": ".", "decimal": ","})]:
        with pytest.raises(mr.InputError, match=f"'{text}' is not of type"):
            column([text], types={"v": float}, **{"thousands": ",", **options})
    with pytest.raises(mr.JobError, match="thousands"):
        column([], thousands=".")


def test_dates_and_booleans_in_other_words(read, column):
    assert column(["1/2/2024", ""], types={"v": dt.date}, date_format="%d/%m/%Y") == [
        dt.date(2024, 2, 1),
        None,
    ]
    types = {"a": dt.date, "b": pa.timestamp("us", "UTC")}
    assert read(
        "a,b\n2024-01-02,2 Jan 24 10:00 +0100\n", types=types, date_format={"b": "%d %b %y %H:%M %z"}
    ) == [{"a": dt.date(2024, 1, 2), "b": dt.datetime(2024, 1, 2, 9, tzinfo=dt.UTC)}]
    for text, form in [("30/02/2024", "%d/%m/%Y"), ("2024 10:30", "%Y %H:%M"), ("2024-01-02", "%d/%m/%Y")]:
        with pytest.raises(mr.InputError, match=f"'{text}' is not of type date"):
            column([text], types={"v": dt.date}, date_format=form)
    assert column(["20240102"], types="infer", date_format={"v": "%Y%m%d"}) == [dt.date(2024, 1, 2)]
    words = {"types": {"v": bool}, "true_values": ["ja"], "false_values": "nein"}
    assert column(["ja", " nein", "", "TRUE"], **words) == [True, False, None, True]
    with pytest.raises(mr.InputError, match="true_values="):
        column(["vielleicht"], **words)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-20", ""], [1, -20, None]),
        (["1", "2.50", "1e-05", "0.30000000000000004"], [1.0, 2.5, 1e-5, 0.1 + 0.2]),
        (["TRUE", "false"], [True, False]),
        (["2024-02-29"], [dt.date(2024, 2, 29)]),
        (["2024-02-29 10:00:00.5"], [dt.datetime(2024, 2, 29, 10, 0, 0, 500_000)]),
        (["2024-02-29T10:00:00Z"], [dt.datetime(2024, 2, 29, 10, tzinfo=dt.UTC)]),
        *(
            (cells, cells)
            for cells in (
                *(
                    ["35013", "01001"],
                    ["+15551234"],
                    ["12E3"],
                    ["0x10"],
                    [str(2**64)],
                    ["0.5", str(2**53 + 1)],
                ),
                *(["0.12345678901234567890"], ["1e+999"], ["2023-02-29"], ["2024-02-29T10:00:00+01:00"]),
                *(["2024-02-29 10:00:00.123456789"], ["1", "true"], [""]),
            )
        ),
    ],
)
def test_a_type_is_inferred_only_if_no_value_changes(column, cells, values):
    found = column(cells, types="infer")
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


def test_a_point_among_semicolons_may_mark_thousands(read):
    text = "a;b\n7.000;0.125\n12;1.500\n"
    assert read(text, types="infer") == [{"a": "7.000", "b": 0.125}, {"a": "12", "b": 1.5}]
    assert (
        repr(read(text, types="infer", thousands=".", decimal=",", columns=["a"]))
        == "[{'a': 7000}, {'a': 12}]"
    )


def test_a_later_value_that_does_not_fit_its_inferred_type_is_a_bad_row(tmp_path, monkeypatch):
    monkeypatch.setattr("daskmr.io.formats.csv.listing.SAMPLE_ROWS", 2)
    path = write(tmp_path / "a.csv", "a,b\n1,1\n2,2\n01001,3\n2.5,4\n5,05\n")
    for size in (5, None):
        result = run(mr.read_csv(path, types={"b": int, ...: "infer"}, split_size=size), max_bad_records=2)
        assert result.value == [{"a": n, "b": n} for n in (1, 2, 5)]
        assert [reject.record for reject in result.rejects] == ["01001,3", "2.5,4"]


def test_files_whose_columns_differ(tmp_path):
    write(tmp_path / "1.csv", "a,b\n1,2\n")
    write(tmp_path / "2.csv", "c;b\n3;4\n")
    with pytest.raises(mr.InputError, match="union_by_name=True"):
        value(mr.read_csv(tmp_path))
    rows = mr.read_csv(tmp_path, union_by_name=True, types={"c": int})
    assert value(rows) == [{"a": "1", "b": "2", "c": None}, {"a": None, "b": "4", "c": 3}]
    assert value(rows.pluck("c")) == [None, 3]
    assert value(mr.read_csv(tmp_path, union_by_name=True, columns=["a"], types="infer")) == [
        {"a": 1},
        {"a": None},
    ]


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("cells", [[None, "x", "", None], ["x", None]])
def test_none_and_empty_text_come_back_as_they_were_written(tmp_path, monkeypatch, names, cells):
    monkeypatch.setattr("daskmr.io.formats.csv.regular._KERNEL_BYTES", 0)
    rows = [dict.fromkeys(names) | {"a": cell} for cell in cells]
    result = mr.write_csv(mr.from_sequence(rows, npartitions=1), tmp_path / "out", scheduler="sync")
    assert len(result.to_pandas()) == len(rows)
    assert value(mr.read_csv(tmp_path / "out")) == value(mr.read_csv(tmp_path / "out", split_size=1)) == rows


def test_an_empty_line_is_a_row_of_one_column_if_empty_cells_are_missing(read):
    assert read("a\n1\n\n2\n") == [{"a": "1"}, {"a": "2"}]
    assert read("a\n1\n\n2\n", missing=[""]) == [{"a": "1"}, {"a": None}, {"a": "2"}]
