"""What macOS and Windows do differently, simulated."""

import errno
import fcntl
import glob
import os
from types import SimpleNamespace

import pytest
from fsspec.implementations.local import LocalFileSystem
from support import value

import daskmr as mr
from daskmr.io.storage import durable, listing, location


class WindowsModule(SimpleNamespace):
    def __getattr__(self, name):
        return getattr(self.real, name)


@pytest.fixture
def windows(monkeypatch):
    """`glob` and `realpath` give backslashes."""

    def backslashed(path):
        return path.replace("/", "\\")

    def windows_glob(*arguments, **options):
        return [*map(backslashed, glob.glob(*arguments, **options))]

    def info(fs, path, **options):
        return real_info(fs, path.replace("\\", "/") if isinstance(path, str) else path, **options)

    real_info = LocalFileSystem.info
    paths = WindowsModule(real=os.path, realpath=lambda path: backslashed(os.path.realpath(path)))
    monkeypatch.setattr(LocalFileSystem, "info", info)
    monkeypatch.setattr(listing, "glob", WindowsModule(real=glob, glob=windows_glob))
    monkeypatch.setattr(location, "os", WindowsModule(real=os, sep="\\", path=paths))


def test_on_windows_a_pattern_skips_hidden_files_and_keeps_the_columns_of_folders(tmp_path, windows):
    rows = [{"n": 1, "day": "a"}, {"n": 2, "day": "b"}]
    mr.write_parquet(mr.from_sequence(rows), tmp_path / "out", partition_by="day", scheduler="sync")
    for pattern in ("out/*", "out/*/*.parquet", "*/**"):
        assert value(mr.read_parquet(tmp_path / pattern)) == rows


def test_on_windows_a_folder_that_holds_an_input_is_not_replaced(tmp_path, windows):
    mr.write_text(mr.from_sequence("a"), tmp_path / "out", scheduler="sync")
    with pytest.raises(mr.OutputError, match="holds the input"):
        mr.write_text(mr.read_text(tmp_path / "out"), tmp_path / "out", overwrite=True, scheduler="sync")


@pytest.mark.parametrize(
    ("fault", "expected"), [(None, ["full"] * 2), (errno.ENOTSUP, ["full", "fsync"] * 2), (errno.EIO, None)]
)
def test_on_macos_a_flush_empties_the_drives_cache_where_the_mount_can(
    tmp_path, monkeypatch, fault, expected
):
    calls = []

    def control(descriptor, command):
        calls.append("full" if command == 51 else command)
        if fault:
            raise OSError(fault, os.strerror(fault))

    def write():
        with durable.open_durable(str(tmp_path / "a")) as file:
            file.write(b"a")
        durable.flush_path(str(tmp_path))

    monkeypatch.setattr(durable, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    if expected:
        write()
        assert calls == expected
    else:
        with pytest.raises(OSError, match="Input/output"):
            write()
