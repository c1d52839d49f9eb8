"""Seeded inputs for the benchmarks. Each is made once and kept."""

from __future__ import annotations

import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import DATA

from daskmr.data import columns

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
_VOCABULARY = 1_000_000
_LETTERS = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz", np.uint8)
_PRINTABLE = np.arange(ord("#"), ord("~") + 1, dtype=np.uint8)


def _kept(name: str, chunks: Iterable[Any], megabytes: int | None = None) -> Path:
    """The file of that name, first written from `chunks`, up to the last whole line within the size."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        with unfinished.open("wb") as file:
            for chunk in map(bytes, chunks):
                room = len(chunk) + 1 if megabytes is None else megabytes * 10**6 - file.tell()
                file.write(chunk[: chunk.rfind(b"\n", 0, room) + 1])
                if room <= len(chunk):
                    break
        unfinished.rename(path)
    return path


def _random_strings(random: np.random.Generator, lengths: Any, alphabet: Any) -> Any:
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return columns.strings(
        offsets, alphabet[random.integers(len(alphabet), size=offsets[-1], dtype=np.uint8)]
    )


def _text(numbers: Any) -> Any:
    return pa.array(numbers).cast(pa.large_string())


def zipf_text(megabytes: int) -> Path:
    """Lines of 4 to 20 words, drawn by Zipf's law from about a million. Rarer words are longer."""

    def chunks() -> Iterator[Any]:
        random = np.random.default_rng(1)
        ranks = np.arange(1, _VOCABULARY + 1)
        lengths = 2 + np.log10(ranks).astype(int) * 3 // 4 + random.geometric(0.35, _VOCABULARY)
        words = _random_strings(random, lengths, _LETTERS)
        odds = np.cumsum(1 / ranks)
        while True:
            ends = np.cumsum(random.integers(4, 21, 200_000))
            drawn = words.take(np.searchsorted(odds, random.random(ends[-1]) * odds[-1]))
            lines = pa.LargeListArray.from_arrays(np.concatenate([[0], ends]), drawn)
            yield columns.bytes_of(
                columns.join(pc.binary_join(lines, pa.scalar(b" ", pa.large_binary())), b"\n")
            )

    return _kept(f"zipf-{megabytes}.txt", chunks(), megabytes)


def dictionary_text(megabytes: int) -> Path:
    """Debian's dict-gcide, repeated. Other separators become spaces, so that peers can split on one byte."""

    def chunks() -> Iterator[bytes]:
        text = gzip.decompress(GCIDE.read_bytes()).decode("latin-1").encode()
        text = text.translate(bytes.maketrans(b"\t\r\f\x01", b"    "))
        while True:
            yield text

    return _kept(f"gcide-{megabytes}.txt", chunks(), megabytes)


def sort_lines(megabytes: int, shape: str = "fixed") -> Path:
    """Lines that start with a random 10-byte key: of 100 bytes, of "varied" lengths, or like a "log"."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(2), 200_000
        while True:
            lengths = np.full(count, 99) if shape == "fixed" else 10 + random.geometric(1 / 90, count)
            lines = _random_strings(random, lengths, _PRINTABLE)
            if shape == "log":  # a long prefix that most lines share
                seconds = pa.array(1_700_000_000 + random.integers(86_400, size=count), pa.timestamp("s"))
                lines = columns.join(seconds.cast(pa.large_string()), b" INFO server.http ", lines)
            yield columns.bytes_of(columns.join(lines, b"\n"))

    return _kept(f"lines-{shape}-{megabytes}.txt", chunks(), megabytes)


def skewed_pairs(megabytes: int) -> Path:
    """Lines of key, TAB, 90 bytes. Nine in ten have the key "hot"."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(3), 200_000
        while True:
            keys = pc.if_else(random.random(count) < 0.9, "hot", _text(random.integers(10**5, size=count)))
            values = _random_strings(random, np.full(count, 90), _LETTERS)
            yield columns.bytes_of(columns.join(keys, b"\t", values, b"\n"))

    return _kept(f"skewed-{megabytes}.txt", chunks(), megabytes)


def clicks(millions: int) -> Path:
    """Lines of user, second and page, in no order: 20 clicks a user, on average, over six hours."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(4), 10**6
        for _ in range(millions):
            user, second, page = (
                _text(random.integers(top, size=count)) for top in (50_000 * millions, 21_600, 5_000)
            )
            yield columns.bytes_of(columns.join(b"u", user, b"\t", second, b"\t/page/", page, b"\n"))

    return _kept(f"clicks-{millions}.txt", chunks())


def users(millions: int) -> Path:
    """Lines of user and name for `clicks`. A tenth of its users are missing, and as many have no clicks."""
    count = 50_000 * millions
    numbers = _text(np.random.default_rng(5).permutation(count) + count // 10)
    return _kept(
        f"users-{millions}.txt", [columns.bytes_of(columns.join(b"u", numbers, b"\tname ", numbers, b"\n"))]
    )


def small_files(megabytes: int, count: int) -> Path:
    """A folder with the lines of `zipf_text` in `count` files."""
    folder = DATA / f"zipf-{megabytes}-in-{count}"
    if not folder.exists():
        lines = zipf_text(megabytes).read_bytes().splitlines(keepends=True)
        unfinished = folder.with_suffix(".part")
        unfinished.mkdir(exist_ok=True)
        for number in range(count):
            some = lines[len(lines) * number // count : len(lines) * (number + 1) // count]
            (unfinished / f"{number:05}.txt").write_bytes(b"".join(some))
        unfinished.rename(folder)
    return folder
