"""The seeded inputs that only these jobs read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from corpora import kept, pick, text

from daskmr.columns import strings

CARRIERS = ["WN", "DL", "AA", "UA", "OO", "B6", "AS", "NK", "F9", "HA"]
AIRPORTS = [first + second + "X" for first in "ABCDEFGHIJ" for second in "KLMNOPQRSTUV"]
STOP_WORDS = ["the", "and", "a", "it", "to", "is", "of", "was", "for", "this", "in", "but", "not", "with"]


def _file(
    name: str,
    megabytes: int,
    line: Callable[[Any, int], Sequence[Any]],
    header: str = "",
    count: int = 50_000,
) -> Path:
    """`line(random, count)` gives the pieces of that many lines: columns of text, and constant bytes."""

    def chunks() -> Iterator[Any]:
        random = np.random.default_rng(list(name.encode()))
        if header:
            yield f"{header}\n".encode()
        while True:
            yield strings.bytes_of(strings.join(*line(random, count), b"\n"))

    return kept(name.format(megabytes), chunks(), megabytes)


def _ints(random: Any, low: int, high: int, count: int) -> Any:
    return text(random.integers(low, high, count))


def _cells(*cells: Any) -> list[Any]:
    return [piece for cell in cells for piece in (b",", cell)][1:]


def _joined(items: Any, lengths: Any, separator: bytes) -> Any:
    lists = pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), items)
    return pc.binary_join(lists, pa.scalar(separator).cast(items.type))


def listings(megabytes: int) -> Path:
    """Homes on the market, as CSV in which some fields are quoted."""
    cities = [f"{start}{end}" for end in ("ton", " falls", "ville") for start in ("oak", "ash", "elm", "bay")]
    titles = ["House for sale", "Condo for sale", "Apartment for rent", "New construction", "House SOLD"]

    def line(random: Any, count: int) -> Sequence[Any]:
        def ints(low: int, high: int) -> Any:
            return _ints(random, low, high, count)

        return _cells(
            ints(0, 10**9),
            pick(random, titles, count),
            strings.join(ints(1, 999), b" ", pick(random, ["Main St", "Mill Rd", "Peña Blvd"], count)),
            pick(random, cities, count),
            ints(1_000, 12_000),
            strings.join(b'"$', ints(60, 999), b",", ints(100, 999), b'"'),
            strings.join(b'"', ints(1, 12), b" bds, ", ints(1, 5), b" ba, ", ints(400, 5_000), b' sqft"'),
            strings.join(b"4", ints(0, 3), b".", ints(10_000, 99_999)),
            strings.join(b"-7", ints(0, 4), b".", ints(10_000, 99_999)),
            pick(random, ["Acme Realty", '"Hill, Dale & Co"', "", '"The ""Key"" Group"'], count),
        )

    return _file("listings-{}.csv", megabytes, line, "id,title,address,city,zip,price,facts,lat,lon,broker")


def flights(megabytes: int) -> Path:
    """CSV with 17 fields. A number is sometimes NA, or empty."""

    def line(random: Any, count: int) -> Sequence[Any]:
        def number(low: int, high: int, missing: str = "NA") -> Any:
            return pc.if_else(random.random(count) < 0.01, missing, _ints(random, low, high, count))

        return _cells(
            *(_ints(random, *bounds, count) for bounds in [(2019, 2024), (1, 13), (1, 29)]),
            *(pick(random, CARRIERS, count), _ints(random, 1, 7_000, count)),
            *(pick(random, AIRPORTS, count), pick(random, AIRPORTS, count)),
            *(number(0, 2_400), number(-20, 120), number(0, 2_400), number(-40, 140), number(20, 400)),
            *(number(50, 3_000, ""), number(1, 40, ""), number(1, 60, ""), number(0, 30)),
            text((random.random(count) < 0.02).astype(int)),
        )

    header = (
        "year,month,day,carrier,number,origin,dest,dep_time,dep_delay,arr_time,arr_delay,air_time,"
        "distance,taxi_in,taxi_out,weather_delay,cancelled"
    )
    return _file("flights-{}.csv", megabytes, line, header)


def ratings(megabytes: int) -> Path:
    """User, movie, stars and second. A user has about 20."""
    movies = [str(number) for number in range(1, 2_001)]

    def line(random: Any, count: int) -> Sequence[Any]:
        return _cells(
            _ints(random, 0, 2_000 * megabytes, count),
            pick(random, movies, count),
            pick(random, ["4.0", "3.0", "3.5", "5.0", "2.0", "4.5", "1.0"], count),
            _ints(random, 10**9, 17 * 10**8, count),
        )

    return _file("ratings-{}.csv", megabytes, line)


def links(megabytes: int) -> Path:
    """A page and one that it links to. A page has about 14 links, and a few pages get many."""

    def line(random: Any, count: int) -> Sequence[Any]:
        site, pages = b"https://example.org/wiki/Page_", 1_000 * megabytes
        targets = text((random.random(count) ** 3 * pages).astype(int))
        return site, _ints(random, 0, pages, count), b" " + site, targets

    return _file("links-{}.txt", megabytes, line)


def readings(megabytes: int) -> Path:
    """JSON Lines, each with 100 to 300 readings of one device."""

    def line(random: Any, count: int) -> Sequence[Any]:
        lengths = random.integers(100, 301, count)
        total = int(lengths.sum())
        items = strings.join(
            *(b'{"sensor": "', pick(random, ["temp", "humidity", "co2", "noise", "light"], total)),
            *(b'", "value": ', _ints(random, 0, 100, total), b".", _ints(random, 0, 10, total)),
            *(b', "ok": ', pick(random, ["true", "false"], total), b"}"),
        )
        device = _ints(random, 0, 500, count)
        return b'{"device": "d', device, b'", "readings": [', _joined(items, lengths, b", "), b"]}"

    return _file("readings-{}.jsonl", megabytes, line, count=1_000)


def reviews(megabytes: int) -> Path:
    """Stars, TAB, and 10 to 60 words: stop words, and made-up ones with endings, capitals and punctuation."""
    syllables = [first + vowel for first in "bdfklmnprt" for vowel in "aeiou"]
    stems = [
        first + second + "nrmtk"[len(set(first + second))] for first in syllables for second in syllables
    ]
    words = [stem + ending for stem in stems for ending in ("", "s", "ing", "ed", "ly", "fulness")]
    words = [*STOP_WORDS, "The", "It", *words]
    words += [form for word in words[:2_000] for form in (f"{word},", f"{word}.", word.capitalize())]
    odds = 1 / (1 + np.arange(len(words)) % 15_016)
    # Drawing from a list in which common words are repeated is much faster than drawing by odds.
    urn = pa.array(words, pa.large_string()).take(
        np.repeat(np.arange(len(words)), (odds * 15_016).astype(int))
    )

    def line(random: Any, count: int) -> Sequence[Any]:
        lengths = random.integers(10, 61, count)
        drawn = urn.take(random.integers(len(urn), size=lengths.sum()))
        return pick(random, list("54321"), count), b"\t", _joined(drawn, lengths, b" ")

    return _file("reviews-{}.txt", megabytes, line, count=20_000)
