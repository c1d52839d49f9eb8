"""Each member of a zip or a tar is a file."""

import gzip
import io
import os
import random
import subprocess
import tarfile
import zipfile

import pyarrow as pa
import pytest
from support import value, write

import daskmr as mr
from daskmr.io.storage import archives, files


def tar_of(members, mode="w"):
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode=mode) as archive:
        for name, data in members:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return stored.getvalue()


def zip_of(members):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return stored.getvalue()


PACKERS = {
    ".zip": zip_of,
    ".tar": tar_of,
    ".tar.gz": lambda members: tar_of(members, "w:gz"),
    ".TGZ": lambda members: tar_of(members, "w:gz"),
    ".tar.bz2": lambda members: tar_of(members, "w:bz2"),
    ".txz": lambda members: tar_of(members, "w:xz"),
    ".tar.zst": lambda members: pa.compress(tar_of(members), "zstd", asbytes=True),
}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("kept_bytes", [0, 2**20])
@pytest.mark.parametrize("suffix", PACKERS)
def test_every_data_member_is_read_once(suffix, kept_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_KEPT_BYTES", kept_bytes)
    members = [
        ("a.txt", b"\xef\xbb\xbfone"),
        ("a.txt", b"two"),
        ("b/empty", b""),
        ("c/d.gz", gzip.compress(b"three")),
        ("__MACOSX/._a", b"\xff"),
        ("é" * 80, b"four\n"),
    ]
    path = write(tmp_path / f"t{suffix}", PACKERS[suffix](members))
    names = [name.removeprefix(f"{path}/") for name, _, _ in value(mr.read_lines(path))]
    assert names == ["a.txt", "a.txt", "c/d.gz", "é" * 80]
    for split_size in (1, None):
        assert value(mr.read_text(path, split_size=split_size)) == ["one", "two", "three", "four"]


def test_a_tar_from_the_tar_command_reads_as_its_folder_does(tmp_path):
    for name in ("a.txt", "deep/b.txt", ".hidden"):
        write(tmp_path / "in" / name, name)
    os.link(tmp_path / "in/a.txt", tmp_path / "in/hard.txt")
    (tmp_path / "in/deep/soft.txt").symlink_to("../a.txt")
    subprocess.run(["tar", "czf", tmp_path / "t.tar.gz", "-C", tmp_path / "in", "."], check=True)
    from_tar, from_folder = (value(mr.read_text(tmp_path / name)) for name in ("t.tar.gz", "in"))
    assert sorted(from_tar) == sorted(from_folder) == ["a.txt", "a.txt", "a.txt", "deep/b.txt"]


def test_tars_that_were_joined_are_both_read(tmp_path):
    path = write(tmp_path / "t.tar", tar_of([("a", b"one")]) + tar_of([("b", b"two")]))
    assert value(mr.read_text(path)) == ["one", "two"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("damage", ["header", "cut at a header", "cut in a header", "cut in a member"])
def test_a_damaged_tar_is_refused(damage, compress, tmp_path):
    whole = tar_of([("a", b"one"), ("b", b"two"), ("c", b"three")])
    stored = {
        "header": whole[:1024] + b"?" + whole[1025:],
        "cut at a header": whole[:1024],
        "cut in a header": whole[:1100],
        "cut in a member": whole[:1537],
    }[damage]
    path = write(tmp_path / ("t.tar" if compress is bytes else "t.tgz"), compress(stored))
    with pytest.raises(mr.InputError, match=f"{path.name}: the file is cut short or damaged"):
        value(mr.read_text(path))


def test_deflate64_is_refused_by_name(tmp_path):
    stored = bytearray(zip_of([("a.txt", b"one")]))
    stored[stored.index(b"PK\x01\x02") + 10] = 9
    with pytest.raises(mr.InputError, match=r"a.txt is compressed with Deflate64"):
        value(mr.read_text(write(tmp_path / "a.zip", bytes(stored))))


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
@pytest.mark.parametrize("suffix", [".tar.gz", ".zip"])
def test_an_archive_is_opened_a_few_times_however_many_members_it_has(
    suffix, kept_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr(archives, "_KEPT_BYTES", kept_bytes)
    members = [(f"{number:03}.csv", b"n\n%d\n" % number) for number in range(200)]
    path, opened, original = write(tmp_path / f"t{suffix}", PACKERS[suffix](members)), [], files.open_version
    monkeypatch.setattr(files, "open_version", lambda *a, **k: (opened.append(1), original(*a, **k))[1])
    assert [int(row["n"]) for row in value(mr.read_csv(path))] == list(range(200))
    assert len(opened) < 15


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_members_can_be_opened_in_any_order_and_at_once(kept_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_KEPT_BYTES", kept_bytes)
    members = {str(number): b"%d" % number * 700 * number for number in range(20)}
    listed, chance = (
        mr.list_files(write(tmp_path / "t.tgz", tar_of(members.items(), "w:gz"))),
        random.Random(0),
    )
    for _ in range(60):
        one, other = chance.choices(listed, k=2)
        with one.open() as first, other.open() as second:
            assert second.read(5) == members[other.member][:5] and first.read() == members[one.member]
