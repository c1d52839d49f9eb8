"""Reading and writing text."""

import os
import random
import re

import dask.bag as db
import pytest
from support import FRAMEWORK, parts, run, value, write

import daskmr as mr

BOM = b"\xef\xbb\xbf"


def naive_lines(data):
    start = 3 if data.startswith(BOM) else 0
    found = re.compile(rb"([^\r\n]*)(\r\n|\r|\n|\Z)").finditer(data, start)
    return [(line.start(), line[1].decode()) for line in found if line[0]]


@pytest.mark.parametrize("seed", range(25))
def test_lines_are_the_same_at_every_split_and_block_size(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    pieces = [b"a", b"bc", b"\n", b"\r", b"\r\n", BOM, "é\u2028\x85\x0b\x0c".encode(), b"x" * 20]
    data = b"".join(chance.choices(pieces, k=chance.randrange(25)))
    path = write(tmp_path / "a.txt", data)
    for split_size in (1, 2, 3, 7, 30, None):
        monkeypatch.setattr("daskmr.io.formats.text.reader.BLOCK_BYTES", chance.choice([1, 2, 5, 1000]))
        result = run(mr.read_lines(path, split_size=split_size))
        assert result.value == [(str(path), *line) for line in naive_lines(data)]
        assert result.counters[FRAMEWORK]["Bytes Read"] == len(data)


@pytest.fixture
def tree(tmp_path):
    for name in ("in/a", "in/deep/er/b", "in/_SUCCESS", "in/.a.crc", "in/_logs/c", "in/z [1].txt", "_else/d"):
        write(tmp_path / name, name)
    (tmp_path / "in" / "link").symlink_to(tmp_path / "_else")
    return tmp_path


@pytest.mark.parametrize("pattern", ["in", "in/", "in/*", "in/**"])
def test_folders_are_read_at_every_depth_without_hidden_names(tree, pattern):
    assert value(mr.read_text(f"{tree}/{pattern}")) == ["in/a", "in/deep/er/b", "_else/d", "in/z [1].txt"]


def test_inputs_are_read_in_the_order_given_and_a_real_name_is_not_a_pattern(tree, monkeypatch):
    monkeypatch.chdir(tree)
    lines = mr.read_text(["in/z [1].txt", "_else/*", f"file://{tree}/in/a"])
    monkeypatch.chdir("/")
    assert value(lines) == ["in/z [1].txt", "_else/d", "in/a"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("typo/*", "no file matches"), ("typo", "no such file"), ("pipe", "not a regular file")],
)
def test_one_bad_path_among_good_ones_is_refused_at_once(tree, path, message):
    os.mkfifo(tree / "pipe")
    with pytest.raises(mr.InputError, match=f"{re.escape(path)}: {message}"):
        mr.read_text([tree / "in", tree / path])


def test_empty_inputs_have_no_lines(tmp_path):
    (tmp_path / "folder").mkdir()
    assert value(mr.read_text([tmp_path / "folder", write(tmp_path / "empty", "")])) == []
    assert value(mr.count_words(mr.read_text(tmp_path / "folder"))) == []


def test_small_files_share_a_task(tmp_path):
    for number in range(300):
        write(tmp_path / f"{number:03}", f"{number}")
    lines = mr.read_text(tmp_path)
    assert lines.npartitions <= 2
    assert value(lines.map(int)) == list(range(300))


@pytest.mark.parametrize("split_size", [None, 16])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32", "utf-8-sig", "gb18030"])
def test_other_encodings(encoding, split_size, tmp_path):
    lines = ["Doña Ana", "", "“Piñon”"] * 5
    path = write(tmp_path / "a.txt", "\r\n".join(lines).encode(encoding))
    assert value(mr.read_text(path, encoding=encoding, split_size=split_size)) == lines


def test_a_file_with_utf8s_mark_is_utf8_among_latin1_files(tmp_path):
    write(tmp_path / "a", "Doña\n".encode("latin-1") * 3)
    write(tmp_path / "b", "Doña\n".encode("utf-8-sig") + "Doña\n".encode() * 2)
    assert value(mr.read_text(tmp_path, encoding="latin-1", split_size=6)) == ["Doña"] * 6


@pytest.mark.parametrize("split_size", [None, 100])
def test_bad_bytes_are_an_error_with_their_file_and_line(split_size, tmp_path):
    path = write(tmp_path / "faust.txt", b"gut\r\n" * 211 + b"Gef\xe4ngnis\n")
    with pytest.raises(
        mr.InputError, match=r"faust.txt, line 212: byte 0xE4 is not UTF-8.*--encoding cp1252"
    ):
        value(mr.count_words(mr.read_text(path, split_size=split_size)))


def test_utf16_is_not_mistaken_for_utf8(tmp_path):
    with pytest.raises(mr.InputError, match="pass --encoding utf-16"):
        value(mr.read_text(write(tmp_path / "a.txt", "some text\n".encode("utf-16"))))


@pytest.mark.parametrize("split_size", [None, 7, 64])
def test_the_line_limit_is_exact(split_size, tmp_path):
    path = write(tmp_path / "a.txt", "a\n" * 30 + "x" * 50 + "\r" + "y" * 49 + "\r\nb")
    assert len(value(mr.read_text(path, split_size=split_size, max_line_bytes=50))) == 33
    with pytest.raises(mr.InputError, match="line 31: the line is longer than the limit of 49 B"):
        value(mr.read_text(path, split_size=split_size, max_line_bytes=49))


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "shift_jis"])
def test_undecodable_lines_are_set_aside_and_all_others_keep_their_places(
    seed, encoding, tmp_path, monkeypatch
):
    chance = random.Random(seed)
    monkeypatch.setattr("daskmr.io.formats.text.reader._SEARCH_BYTES", chance.choice([1, 9, 1000]))
    pieces = [b"abc", b"\n", b"\r", b"\r\n", "§".encode(encoding), b"\x81"]
    data = b"".join(chance.choices(pieces, k=80))
    path, good, bad, offset = write(tmp_path / "a.txt", data), [], [], 0
    for number, line in enumerate(data.splitlines(keepends=True), 1):
        try:
            good.append((str(path), offset, line.decode(encoding).rstrip("\r\n")))
        except UnicodeDecodeError:
            bad.append(number)
        offset += len(line)
    result = run(mr.read_lines(path, encoding=encoding, split_size=50), max_bad_records=99)
    assert result.value == good and [reject.place.number for reject in result.rejects] == bad


def write_records(records, folder, **options):
    return mr.write_text(db.from_sequence(records, npartitions=2), folder, scheduler="sync", **options)


@pytest.mark.parametrize(
    ("record", "line"),
    [
        ("a\tb", b"a\tb"),
        (b"\xff", b"\xff"),
        (12, b"12"),
        (("é", 2**70), "é\t1180591620717411303424".encode()),
        (("a", ""), b"a\t"),
        (("a", None), b"a"),
        ((None, 0.1), b"\t0.1"),
        (("a", "b\tc"), b"a\tb\tc"),
        ((("a", 1), (None, True)), b"a\t1\t\tTrue"),
        (("a", {"z", "y"}), b'a\t["y", "z"]'),
        ({"a": "x\ny"}, b'{"a": "x\\ny"}'),
    ],
)
def test_every_record_is_one_line_that_ends_in_lf(record, line, tmp_path):
    write_records([record] * 2, tmp_path / "out")
    assert parts(tmp_path / "out") == [line + b"\n"] * 2


@pytest.mark.parametrize(
    "record",
    ["a\nb", ("a\tb", 1), ("a", "b\r"), ("a\n", 1), ("a", ("b\tc", 1)), ("\ud800", 1), ("a", object())],
)
def test_a_record_that_would_break_the_format_is_an_error_and_leaves_nothing(record, tmp_path):
    with pytest.raises(mr.OutputError):
        write_records([("fine", 1), record], tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("compression", ["gzip", "bz2", "xz", "zstd"])
def test_compressed_output_is_repeatable_and_reads_back(compression, tmp_path):
    for name in ("one", "two"):
        write_records(["a", "b", "c"], tmp_path / name, compression=compression)
    assert parts(tmp_path / "one") == parts(tmp_path / "two")
    assert b"".join(parts(tmp_path / "one")) != b"a\nb\nc\n"
    assert value(mr.read_text(tmp_path / "one")) == ["a", "b", "c"]


def test_written_pairs_come_back_to_pandas_with_their_types(tmp_path):
    pairs = [("01001", 2**53 + 1), ("NA", -1)]
    assert (
        list(write_records(pairs, tmp_path / "out").to_pandas().itertuples(index=False, name=None)) == pairs
    )
