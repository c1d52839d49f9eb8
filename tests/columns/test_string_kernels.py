"""The kernels for byte strings and lines, against Python's own bytes."""

import random
from itertools import accumulate, pairwise

import numpy as np
import pytest

from daskmr.columns.kernels import strings
from daskmr.columns.kernels.lines import without_line_feeds
from daskmr.io.formats.text.blocks import surveyed

pytestmark = pytest.mark.parametrize("seed", range(20))


def random_strings(chance, count):
    """Lengths on each side of what a kernel takes in one step, and many that differ only at the end."""
    sizes = chance.sample([0, 1, 6, 7, 8, 14, 31, 32, 33, 63, 64, 65, 200], 2)
    return [
        (b"\0" * 200 + chance.choice([b"\0", b"\xff"]))[201 - size :]
        for size in chance.choices(sizes, k=count)
    ]


def packed(texts, skipped=b""):
    offsets = np.array(list(accumulate(map(len, texts), initial=len(skipped))))
    return offsets, np.frombuffer(skipped + b"".join(texts), np.uint8)


def unpacked(offsets, data):
    assert offsets[-1] == len(data)
    return [data[start:end].tobytes() for start, end in pairwise(offsets)]


def test_gather(seed):
    chance = random.Random(seed)
    texts, rows = random_strings(chance, 50), chance.choices(range(50), k=80)
    assert unpacked(*strings.gather(*packed(texts, b"xy"), np.array(rows))) == [texts[row] for row in rows]


def test_joined(seed):
    chance = random.Random(seed)
    first, second = random_strings(chance, 50), random_strings(chance, 50)
    before, between, after = (chance.randbytes(chance.randint(0, strings.MOST_FIXED_BYTES)) for _ in range(3))
    found = strings.joined(packed(first, b"x"), packed(second), before, between, after)
    assert unpacked(*found) == [before + a + between + b + after for a, b in zip(first, second, strict=True)]
    assert unpacked(*strings.joined(packed(first), None, before, b"", after)) == [
        before + a + after for a in first
    ]


def test_run_starts(seed):
    texts = random_strings(random.Random(seed), 100)
    expected = [row for row in range(100) if not row or texts[row] != texts[row - 1]]
    assert strings.run_starts(*packed(texts, b"x")).tolist() == expected


def test_without_line_feeds(seed):
    lines = random_strings(random.Random(seed), 100)
    assert unpacked(*without_line_feeds(b"\n".join([*lines, b""]), 100)) == lines


def test_the_survey_of_a_large_block(seed):
    chance = random.Random(seed)
    strings.run_starts(*packed([b"a"]))  # only a process that has loaded a kernel surveys with one
    text = bytearray(b"a line\n" * chance.randrange(20_000, 20_064))
    place = chance.choice([0, 63, 64, len(text) - 2, len(text) - 1])
    text[place] = [*b"\r\n\x80x"][seed % 4]
    survey = surveyed(bytes(text))
    assert (survey.lines, survey.has_returns, survey.is_ascii) == (
        len(text.splitlines()),
        b"\r" in text,
        text.isascii(),
    )
    assert survey.ends_with_feeds == (text.count(b"\n") == survey.lines)
