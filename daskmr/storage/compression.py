"""Compressed streams, by the suffix of their file."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import IO, Any

from daskmr.errors import JobError


def _read_zstd(stream: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))


def _write_zstd(stream: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return pa.CompressedOutputStream(stream, "zstd")


DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _read_zstd,
    ".zstd": _read_zstd,
}
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "": nullcontext,
    # With no name and no time in its header, the same records give the same bytes.
    ".gz": lambda stream: gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
    ".zst": _write_zstd,
}
SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}


def suffix_of(compression: str | None) -> str:
    if compression is not None and compression not in SUFFIXES:
        raise JobError(f"compression must be one of {', '.join(SUFFIXES)}, not {compression!r}")
    return SUFFIXES[compression] if compression else ""


def compressed(stream: IO[bytes], suffix: str) -> AbstractContextManager[IO[bytes]]:
    """A stream that compresses into another. With no suffix it is that other."""
    return _COMPRESSORS[suffix](stream)
