"""Seeded inputs for the benchmarks. Each is made once and kept."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import DATA

from daskmr.columns import strings

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
_VOCABULARY = 1_000_000
_LETTERS = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz", np.uint8)
_PRINTABLE = np.arange(ord("#"), ord("~") + 1, dtype=np.uint8)


def kept(name: str, chunks: Iterable[Any], megabytes: int | None = None) -> Path:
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
    return strings.of(offsets, alphabet[random.integers(len(alphabet), size=offsets[-1], dtype=np.uint8)])


def text(numbers: Any) -> Any:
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
            yield strings.bytes_of(
                strings.join(pc.binary_join(lines, pa.scalar(b" ", pa.large_binary())), b"\n")
            )

    return kept(f"zipf-{megabytes}.txt", chunks(), megabytes)


def dictionary_text(megabytes: int) -> Path:
    """Debian's dict-gcide, repeated. Other separators become spaces, so that peers can split on one byte."""

    def chunks() -> Iterator[bytes]:
        whole = gzip.decompress(GCIDE.read_bytes()).decode("latin-1").encode()
        whole = whole.translate(bytes.maketrans(b"\t\r\f\x01", b"    "))
        while True:
            yield whole

    return kept(f"gcide-{megabytes}.txt", chunks(), megabytes)


def sort_lines(megabytes: int, shape: str = "fixed") -> Path:
    """Lines that start with a random 10-byte key: of 100 bytes, of "varied" lengths, or like a "log"."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(2), 200_000
        while True:
            lengths = np.full(count, 99) if shape == "fixed" else 10 + random.geometric(1 / 90, count)
            lines = _random_strings(random, lengths, _PRINTABLE)
            if shape == "log":  # a long prefix that most lines share
                seconds = pa.array(1_700_000_000 + random.integers(86_400, size=count), pa.timestamp("s"))
                lines = strings.join(seconds.cast(pa.large_string()), b" INFO server.http ", lines)
            yield strings.bytes_of(strings.join(lines, b"\n"))

    return kept(f"lines-{shape}-{megabytes}.txt", chunks(), megabytes)


def skewed_pairs(megabytes: int) -> Path:
    """Lines of key, TAB, 90 bytes. Nine in ten have the key "hot"."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(3), 200_000
        while True:
            keys = pc.if_else(random.random(count) < 0.9, "hot", text(random.integers(10**5, size=count)))
            values = _random_strings(random, np.full(count, 90), _LETTERS)
            yield strings.bytes_of(strings.join(keys, b"\t", values, b"\n"))

    return kept(f"skewed-{megabytes}.txt", chunks(), megabytes)


def clicks(millions: int) -> Path:
    """Lines of user, second and page, in no order: 20 clicks a user, on average, over six hours."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(4), 10**6
        for _ in range(millions):
            user, second, page = (
                text(random.integers(top, size=count)) for top in (50_000 * millions, 21_600, 5_000)
            )
            yield strings.bytes_of(strings.join(b"u", user, b"\t", second, b"\t/page/", page, b"\n"))

    return kept(f"clicks-{millions}.txt", chunks())


def users(millions: int) -> Path:
    """Lines of user and name for `clicks`. A tenth of its users are missing, and as many have no clicks."""
    count = 50_000 * millions
    numbers = text(np.random.default_rng(5).permutation(count) + count // 10)
    return kept(
        f"users-{millions}.txt", [strings.bytes_of(strings.join(b"u", numbers, b"\tname ", numbers, b"\n"))]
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


def pick(random: np.random.Generator, choices: Sequence[str], count: int) -> Any:
    """Some of the choices, the earlier ones more often."""
    odds = 1 / np.arange(1, len(choices) + 1)
    return pa.array(choices, pa.large_string()).take(random.choice(len(choices), count, p=odds / odds.sum()))


def _moments(random: np.random.Generator, count: int) -> Any:
    return pa.array(1_700_000_000 + random.integers(365 * 86_400, size=count), pa.timestamp("s"))


def _money(random: np.random.Generator, count: int) -> Any:
    return text(np.round(random.gamma(2, 20, count) + 0.5, 2))


def access_log(megabytes: int) -> Path:
    """A web server's log in the combined format. One line in a thousand is something else."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(6), 200_000
        hosts = [".".join(map(str, parts)) for parts in random.integers(1, 255, (50_000, 4))]
        paths = [f"/{kind}/{number}" for number in range(1_000) for kind in ("items", "api/v1/users", "img")]
        agents = ["Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0", "curl/8.5.0", "Googlebot/2.1"]
        while True:
            lines = strings.join(
                *(pick(random, hosts, count), b" - - ["),
                pc.strftime(_moments(random, count), "%d/%b/%Y:%H:%M:%S +0000").cast(pa.large_string()),
                *(b'] "', pick(random, ["GET", "POST", "PUT"], count), b" ", pick(random, paths, count)),
                *(b' HTTP/1.1" ', pick(random, ["200", "304", "404", "302", "500"], count), b" "),
                pc.if_else(random.random(count) < 0.05, "-", text(random.integers(50_000, size=count))),
                *(b' "-" "', pick(random, agents, count), b'"\n'),
            )
            yield strings.bytes_of(pc.if_else(random.random(count) < 0.001, b"log rotated\n", lines))

    return kept(f"access-{megabytes}.log", chunks(), megabytes)


def events(megabytes: int) -> Path:
    """JSON Lines with a nested object, a list, and some text that is not ASCII or has escapes."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(7), 200_000
        countries = ["US", "DE", "IN", "BR", "JP", "FR", "GB", "NG", "MX", "CA"]
        cities = ["Springfield", "Berlin", "Mumbai", "Osaka", "Lagos", "São Paulo", "Montr\\u00e9al"]
        tags = ['["new"]', "[]", '["sale", "mobile"]', '["mobile", "returning", "email"]', '["gift", "sale"]']
        while True:
            yield strings.bytes_of(
                strings.join(
                    *(b'{"id": ', text(random.integers(10**12, size=count)), b', "time": "'),
                    *(_moments(random, count).cast(pa.large_string()), b'", "type": "'),
                    pick(random, ["view", "click", "purchase", "refund"], count),
                    *(b'", "user": {"id": ', text(random.integers(10**5, size=count)), b', "country": "'),
                    *(pick(random, countries, count), b'", "city": "', pick(random, cities, count)),
                    *(b'"}, "amount": ', _money(random, count), b', "tags": ', pick(random, tags, count)),
                    *(b', "coupon": ', pick(random, ["null", '"WELCOME"', '"SPRING"'], count), b"}\n"),
                )
            )

    return kept(f"events-{megabytes}.jsonl", chunks(), megabytes)


def sales(megabytes: int) -> Path:
    """CSV with a header and no quotes."""

    def chunks() -> Iterator[Any]:
        random, count = np.random.default_rng(8), 200_000
        yield b"order,time,store,region,product,quantity,price,status\n"
        while True:
            fields = [
                text(random.integers(10**9, size=count)),
                _moments(random, count).cast(pa.large_string()),
                pick(random, [f"S{number:04}" for number in range(2_000)], count),
                pick(random, ["north", "south", "east", "west", "central"], count),
                pick(random, [f"product-{number}" for number in range(10_000)], count),
                text(random.integers(1, 20, size=count)),
                _money(random, count),
                pick(random, ["shipped", "pending", "returned"], count),
            ]
            cells = [piece for field in fields for piece in (field, b",")]
            yield strings.bytes_of(strings.join(*cells[:-1], b"\n"))

    return kept(f"sales-{megabytes}.csv", chunks(), megabytes)


def _kept_parquet(name: str, table: Callable[[], pa.Table], megabytes: int) -> Path:
    """A folder of Parquet files, with a table in each, up to about the size."""
    folder = DATA / name
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        unfinished.mkdir(parents=True, exist_ok=True)
        size = number = 0
        while size < megabytes * 10**6:
            path = unfinished / f"part-{number:05}.parquet"
            pq.write_table(table(), path, row_group_size=2**17)
            size, number = size + path.stat().st_size, number + 1
        unfinished.rename(folder)
    return folder


def blocks(megabytes: int) -> Path:
    """Census blocks: a 15-digit code that starts with its county's, and counts of houses."""
    random, count = np.random.default_rng(9), 2**19

    def table() -> pa.Table:
        counties = np.sort(random.integers(3_000, size=count)) * 17 + 1_001
        codes = counties * 10**10 + random.integers(10**10, size=count)
        counts = {name: random.poisson(mean, count) for name, mean in [("houses", 40), ("vacant", 4)]}
        for_sale = random.poisson(counties % 7 / 4)
        return pa.table({"code": pc.utf8_lpad(text(codes), 15, "0"), **counts, "for_sale": for_sale})

    return _kept_parquet(f"blocks-{megabytes}", table, megabytes)


def trips(megabytes: int) -> Path:
    """Taxi trips. One in fifty has no count of passengers."""
    random, count = np.random.default_rng(10), 2**19

    def table() -> pa.Table:
        return pa.table(
            {
                "trip": random.integers(10**15, size=count),
                "pickup": _moments(random, count),
                "zone": pick(random, [f"Zone {number}" for number in range(260)], count),
                "passengers": pa.array(random.integers(1, 7, count), mask=random.random(count) < 0.02),
                "miles": np.round(random.gamma(2, 2, count), 2),
                "fare": np.round(random.gamma(3, 6, count) + 2.5, 2),
                "tip": np.round(random.gamma(1, 3, count), 2),
                "payment": pick(random, ["card", "cash", "voucher"], count),
            }
        )

    return _kept_parquet(f"trips-{megabytes}", table, megabytes)
