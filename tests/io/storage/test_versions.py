"""A reader gets one whole version of a file, or an error."""

import gzip
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from support import value, write

import daskmr as mr
from daskmr.io.formats.text.reader import TextReader
from daskmr.io.storage import listing, versions
from daskmr.io.storage.splits import plan_splits

SMALL, LARGE = (b"".join(b"line %06d\n" % number for number in range(count)) for count in (20, 30_000))


def read(file):
    with file.open() as stream:
        return stream.read()


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def replace(path, data):
    os.replace(write(path.with_name("new"), data), path)


def keeping_its_time(path, data):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock of a disk ticks every few milliseconds
        write(path, data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def with_one_line_changed(data):
    return data.replace(b"001000" if data == LARGE else b"000012", b"999999")


CHANGES = {
    "shorter": lambda path, data: write(path, data[:50]),
    "same size": lambda path, data: write(path, data.upper()),
    "same size and time": lambda path, data: keeping_its_time(path, with_one_line_changed(data)),
    "rewritten longer": lambda path, data: write(path, data.upper() * 2),
    "replaced longer": lambda path, data: replace(path, with_one_line_changed(data) + b"more\n"),
}


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file_is_refused_and_lists_as_another(change, data, tmp_path):
    path = write(tmp_path / "a.txt", data)
    (file,) = mr.list_files(path)
    assert mr.list_files(path) == [file] == [pickle.loads(pickle.dumps(file))] and read(file) == data
    CHANGES[change](path, data)
    assert mr.list_files(path) != [file]
    for look in (read, mr.InputFile.check):
        with pytest.raises(mr.InputError, match=r"a.txt: the file was changed or replaced"):
            look(file)


def test_a_file_that_is_rewritten_while_it_is_open_is_refused(tmp_path):
    path = write(tmp_path / "a.txt", LARGE)
    with pytest.raises(mr.InputError, match="changed or replaced"), mr.list_files(path)[0].open() as stream:
        stream.read(100)
        write(path, LARGE.upper())
        stream.read()


@pytest.mark.parametrize("split_size", [5, 64, None])
@pytest.mark.parametrize("unfinished", [b"", b"half a li"])
def test_a_log_is_read_to_the_last_line_that_was_whole(unfinished, split_size, tmp_path):
    path = write(tmp_path / "a.log", SMALL + unfinished)
    splits = plan_splits(mr.list_files(path), split_size)

    def lines():
        return [line for split in splits for block in TextReader(None)(split) for line in block.records()]

    assert lines() == (SMALL + unfinished).splitlines()
    append(path, b"ne\nand more\n")
    assert lines() == SMALL.splitlines()


def test_a_log_may_grow_while_it_is_open(tmp_path):
    path = write(tmp_path / "a.log", LARGE + b"half")
    (file,) = mr.list_files(path)
    with file.open() as stream:
        head = stream.read(100)
        append(path, b" and more\n")
        assert head + stream.read() == LARGE
    file.check()


@pytest.mark.parametrize("line", [0, 7001, 15_000, 22_222, 29_999])
@pytest.mark.parametrize("read_before", [0, 100, 200_000])
def test_a_file_that_is_edited_and_also_grows_is_read_as_it_was_listed_or_refused(
    tmp_path, line, read_before
):
    path = write(tmp_path / "a.log", LARGE)
    (file,) = mr.list_files(path)
    with file.open() as stream:
        head = stream.read(read_before)
        with open(path, "r+b") as editing:
            editing.seek(12 * line)
            editing.write(b"LINE")
        append(path, b"more\n")
        if 12 * line < read_before:  # it has been read already
            assert head + stream.read() == LARGE
        else:
            with pytest.raises(mr.InputError, match="changed or replaced"):
                stream.read()
    with pytest.raises(mr.InputError, match="changed or replaced"):
        read(file)


def test_a_run_refuses_an_input_that_is_edited_ahead_of_it_and_grows(tmp_path):
    path = write(tmp_path / "a.log", LARGE)

    def edit(line):
        if not edited:
            edited.append(
                write(path, LARGE.replace(b"001000", b"edited").replace(b"029000", b"edited") + b"+\n")
            )
        return line

    edited = []
    with pytest.raises(mr.InputError, match=r"a\.log: the file was changed"):
        value(mr.read_text(path, split_size=50_000).map(edit))


def test_a_large_file_may_grow_only_if_it_was_being_written(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_GROWING_BYTES", 1000)
    monkeypatch.setattr(versions, "_MOST_BLOCKS", 2)
    for name, data in {"a-live": LARGE, "b-quiet": LARGE, "c-small": SMALL}.items():
        write(tmp_path / name, data)
        if name != "a-live":
            os.utime(tmp_path / name, (0, 0))
    live, quiet, small = mr.list_files(tmp_path)
    for path in tmp_path.iterdir():
        append(path, b"more\n")
    assert (read(live), read(small)) == (LARGE, SMALL)
    with pytest.raises(mr.InputError, match="changed or replaced"):
        read(quiet)


def test_a_gzip_log_is_read_as_far_as_it_was_listed(tmp_path):
    path = write(tmp_path / "a.gz", gzip.compress(LARGE))
    (file,) = mr.list_files(path)
    append(path, gzip.compress(b"more\n"))
    assert read(file) == LARGE


def test_only_the_newest_files_may_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_GROWING_FILES", 1)
    os.utime(write(tmp_path / "old", SMALL), (0, 0))
    write(tmp_path / "live", SMALL)
    live, old = mr.list_files(tmp_path)
    for name in ("old", "live"):
        append(tmp_path / name, b"more\n")
    assert read(live) == SMALL
    with pytest.raises(mr.InputError, match="changed or replaced"):
        read(old)


def test_another_machine_may_number_the_same_file_differently(tmp_path, monkeypatch):
    path = write(tmp_path / "a.log", LARGE)
    (file,) = mr.list_files(path)
    file.version = file.version._replace(inode=1, device=1, changed_ns=1)
    monkeypatch.setattr(versions, "_HOST", "node7")
    assert read(file) == LARGE
    append(path, b"more\n")
    assert read(file) == LARGE
    write(path, LARGE.upper())
    with pytest.raises(mr.InputError, match="changed or replaced"):
        read(file)


def test_a_file_in_another_file_system_is_read_by_many_at_once_and_refused_once_replaced():
    fs, folder = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    fs.pipe(f"{folder}/a", LARGE)
    (file,) = mr.list_files(folder)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read, [file] * 20)) == {LARGE} and mr.list_files(f"{folder}/a") == [file]
    fs.pipe(f"{folder}/a", LARGE.upper())
    with pytest.raises(mr.InputError, match="changed or replaced"):
        read(file)


@pytest.mark.parametrize("reader", [mr.read_text, mr.read_jsonl, mr.read_csv])
def test_a_run_refuses_an_input_that_is_rewritten_under_it_and_bears_one_that_grows(reader, tmp_path):
    numbers = b"".join(b"%d\n" % number for number in range(1000, 1200))
    path = write(tmp_path / "a", numbers)
    records = reader(path, split_size=100)
    before = value(records)
    assert value(records.map(lambda record: (append(path, b"7\n"), record)[1])) == before
    with pytest.raises(mr.InputError, match="changed or replaced"):
        value(records.map(lambda record: write(path, numbers.replace(b"1", b"2") * 3)))
