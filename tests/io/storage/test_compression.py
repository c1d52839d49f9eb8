"""Compressed files are read whole or refused, and never read as text."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zlib

import pyarrow as pa
import pytest
from support import FRAMEWORK, TINY, run, value, write

import daskmr as mr
from daskmr.io.storage.compression import zstd

COMPRESSORS = {
    ".gz": gzip.compress,
    ".GZ": gzip.compress,
    ".bgz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    ".deflate": zlib.compress,
}
TEXT = random.Random(0).randbytes(60_000).hex("\n", 8).encode()


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_every_stream_is_read_whatever_the_split_size(suffix, tmp_path):
    compress = COMPRESSORS[suffix]
    stored = compress(b"\xef\xbb\xbfone\r\nt") + compress(b"") + compress(b"wo\n" + TEXT)
    result = run(mr.read_text(write(tmp_path / f"a.txt{suffix}", stored), split_size=3))
    assert result.value == ["one", "two", *TEXT.decode().split()]
    assert result.counters[FRAMEWORK]["Bytes Read"] == len(stored)


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("damage", ["cut", "second stream", "zeroed second stream's start", "garbage"])
def test_damage_is_an_error_that_names_the_file(suffix, damage, tmp_path):
    whole = COMPRESSORS[suffix](TEXT)
    stored = {
        "cut": whole[:-9],
        "second stream": whole + b"?" + whole[1:],
        "zeroed second stream's start": whole + b"\0" + whole[1:],
        "garbage": whole + b"some more text that someone appended\n",
    }[damage]
    with pytest.raises(mr.InputError, match=rf"bad\{suffix}: the file is cut short or damaged"):
        value(mr.read_text(write(tmp_path / f"bad{suffix}", stored)))


@pytest.mark.parametrize("padding", [4, 2**17])
def test_xz_streams_may_have_padding_between_them(padding, tmp_path):
    stored = b"".join(lzma.compress(line) + bytes(padding) for line in (b"one\n", b"two\n"))
    assert value(mr.read_text(write(tmp_path / "a.xz", stored))) == ["one", "two"]


@pytest.mark.parametrize(("suffix", "codec"), [(".snappy", "snappy"), (".lz4", "lz4_raw")])
def test_hadoops_block_formats_are_refused_by_name(suffix, codec, tmp_path):
    block = pa.compress(TEXT, codec, asbytes=True)
    path = write(tmp_path / f"part{suffix}", len(TEXT).to_bytes(4) + len(block).to_bytes(4) + block)
    with pytest.raises(mr.InputError, match=r"this is (Snappy|LZ4 in Hadoop's).*hadoop fs -text"):
        value(mr.read_text(path, errors="replace"))


def long_zstd(blocks):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return b"".join(map(compressor.compress, blocks)) + compressor.flush()


def test_a_long_zstd_window_is_read_while_it_fits_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("daskmr.io.storage.compression._USUAL_WINDOW_BYTES", 2**20)
    lines = mr.read_text(write(tmp_path / "a.zst", long_zstd([b"x" * 999 + b"\n"] * 3000)))
    assert value(lines.count()) == 3000
    with pytest.raises(mr.InputError, match=r"a.zst: it was compressed with zstd --long.*--memory-limit"):
        value(lines.count(), **TINY)


def tar_of(data):
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode="w") as archive:
        header = tarfile.TarInfo("a.txt")
        header.size = len(data)
        archive.addfile(header, io.BytesIO(data))
    return stored.getvalue()


@pytest.mark.parametrize("options", [{}, {"errors": "replace"}, {"encoding": None}, {"encoding": "utf-16"}])
@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst", ".lz4", ".deflate", ".tar"])
def test_compressed_bytes_under_another_name_are_called_what_they_are(suffix, options, tmp_path):
    path = write(tmp_path / "log", COMPRESSORS.get(suffix, tar_of)(TEXT))
    with pytest.raises(mr.InputError, match=rf"log: this is .*, not text. End its name with \{suffix}"):
        value(mr.read_text(path, split_size=20_000, **options))


def test_a_file_that_was_compressed_twice_is_refused_as_csv_too(tmp_path):
    path = write(tmp_path / "a.csv.gz", gzip.compress(gzip.compress(b"a,b\n1,2\n")))
    with pytest.raises(mr.InputError, match="this is gzip"):
        value(mr.read_csv(path))


@pytest.mark.parametrize("line", ["x\x011", "Obj\x011", "BZh9", "PK", "PAR1", "SEQ\t1"])
def test_text_that_begins_a_little_like_a_codec_is_text(line, tmp_path):
    assert value(mr.read_text(write(tmp_path / "a", line))) == [line]
