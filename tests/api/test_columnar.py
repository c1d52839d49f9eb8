"""`daskmr.columnar`: one file at a time, in parts."""

import csv
import io
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import write

import daskmr as mr


def file_of(path, data):
    return mr.list_files(write(path, data))[0]


def rows_of(parts):
    """Each row's cells, after the number of its line."""
    return [
        (int(str(batch.place(n)).rpartition(" ")[2]), *row.values())
        for part in parts
        for batch in part.read()
        for n, row in enumerate(batch.table.to_pylist())
    ]


@pytest.mark.parametrize("seed", range(8))
def test_parts_give_the_rows_of_the_csv_module_at_every_size(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("daskmr.io.formats.csv.files._TAIL_BYTES", 5)
    rng, spaced = random.Random(seed), seed % 2 == 1
    cells = ['"\n"', '",\n1,2,"', '""', '"a""\r\n"', "\xe9", "x" * 30, "1", '5" nail'][: 8 - seed // 2]
    lines = [(", " if spaced else ",").join(rng.choices(cells, k=3)) for _ in range(25)]
    text = 'A "title\n' + "\n".join(lines)
    reader, expected, line = (
        csv.reader(io.StringIO("\n".join(lines), newline=""), skipinitialspace=True),
        [],
        2,
    )
    for row in reader:
        expected.append((line, row[2].encode("latin-1"), row[0].encode("latin-1")))
        line = reader.line_num + 2
    file = file_of(tmp_path / "a", text.encode("latin-1"))
    source = mr.columnar.CsvFile(file, 3, skip_lines=1, spaced=spaced, max_row_bytes=120)
    for size in (13, 50, "1MB"):
        assert rows_of(source.parts([2, 0], size)) == expected


def test_notes_and_spare_fields_are_let_through_only_when_asked(tmp_path):
    file = file_of(tmp_path / "a", '1,2,,""\n\n3,4\n"Source": us\n')
    lenient = mr.columnar.CsvFile(file, 2, is_note=lambda line: b"Source" in line)
    assert rows_of(lenient.parts([1])) == [(1, b"2"), (3, b"4")]
    with pytest.raises(mr.InputError, match="line 1: the row has 4 fields"):
        rows_of(mr.columnar.CsvFile(file, 2).parts([1]))
    file = file_of(tmp_path / "b", '1,"Source\n3,4\n')
    with pytest.raises(mr.InputError, match="line 1: a quote is never closed"):
        rows_of(mr.columnar.CsvFile(file, 2, is_note=lambda line: True).parts([0]))
    assert rows_of(mr.columnar.CsvFile(file, 2, quoted=False).parts([1])) == [(1, b'"Source'), (2, b"4")]


def test_a_parquet_file_in_parts(tmp_path):
    (tmp_path / "state=01").mkdir()
    table = pa.table({"n": range(5), "name": ["a", "b", None, "a", "a"]}, metadata={"source": "test"})
    pq.write_table(table, tmp_path / "state=01" / "a", row_group_size=2)
    source = mr.columnar.ParquetFile(mr.list_files(tmp_path)[0])
    assert (source.schema.names, source.schema.metadata[b"source"]) == (["n", "name", "state"], b"test")
    assert [source.has_nulls(name) for name in source.schema.names] == [False, True, False]
    assert source.head(3, ["n"]).to_pydict() == {"n": [0, 1, 2]}
    parts = source.parts(["state", "name"], 1, dictionary=["name"])
    assert len(parts) == 3 and pa.types.is_dictionary(next(parts[0].read()).table["name"].type)
    assert rows_of(parts) == [(n, "01", name) for n, name in enumerate(table["name"].to_pylist(), 1)]


def test_arrays_go_to_numpy_and_back():
    for numbers in (np.array([1, 2, 3], np.uint8), np.array([0.5, 1, 2]), np.array([True, False, True])):
        assert mr.columnar.to_numpy(mr.columnar.from_numpy(numbers)[1:]).tolist() == numbers[1:].tolist()
    texts, indices = mr.columnar.distinct_texts(pa.array([1.001e13, None, 1.001e13]))
    assert [texts[index] for index in indices] == [b"10010000000000", b"", b"10010000000000"]


def test_formulas_are_escaped():
    texts = pa.chunked_array([["=1", None], ["-7", ""]])
    assert mr.columnar.escape_formulas(texts).to_pylist() == ["'=1", None, "-7", ""]


def test_reading_tables_does_not_import_pandas(tmp_path):
    write(tmp_path / "a.csv", 'k,n\n"a,b", 1\n\n"c\n",NA\nd,\n')
    write(tmp_path / "k=a" / "a.parquet", b"")
    pq.write_table(pa.table({"n": [1, None]}), tmp_path / "k=a" / "a.parquet")
    script = (
        "import sys, daskmr as mr\n"
        "for rows in mr.read_csv('a.csv', types={'n': int}, missing=['NA']), mr.read_parquet('k=a'):\n"
        "    print(mr.compute(rows.count(), scheduler='sync').value)\n"
        "print('pandas' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["3", "2", "False"], done.stderr
