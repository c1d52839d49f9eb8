"""The word kernel against a dict."""

import random
import re
from collections import Counter

import dask.bag as db
import pytest
from support import FRAMEWORK, TINY, run, value, write

import daskmr as mr
from daskmr.columns.word_table import WordTable

ALPHABETS = ["ab", "a\0", "abcdefghij", "éßΣσİ東😀\x0b\xa0_1'"]


def random_text(seed, length):
    chance = random.Random(seed)
    alphabet = chance.choice(ALPHABETS)
    sizes = chance.choice([[1], [1, 2, 7, 8, 9], [14, 15, 16, 17], [3, 23, 24, 25, 63, 64, 65, 3000]])
    vocabulary = [
        "".join(chance.choices(alphabet, k=chance.choice(sizes))) for _ in range(chance.choice([3, 6000]))
    ]
    gaps = chance.choice([[" "], [" ", "\t", "\n", "\r\n", "\f", " " * 70]])
    return "".join(chance.choice(vocabulary) + chance.choice(gaps) for _ in range(length))[: -1 - seed % 2]


def naive(text):
    return Counter(re.findall("[^ \t\n\r\f]+", text))


@pytest.mark.parametrize("seed", range(40))
def test_the_kernel_counts_as_a_dict_does(seed):
    texts = [random_text(seed, length) for length in (0, 1, 9, 5000)]
    table = WordTable(limit=[0, 2**30][seed % 2])
    tallies = [tally for text in texts * 2 for tally in table.add(text.encode())]
    counted = Counter()
    for words, counts in [*tallies, table.drain()]:
        assert len(set(words.to_pylist())) == len(words)
        counted.update(dict(zip(map(bytes.decode, words.to_pylist()), counts.tolist(), strict=True)))
    assert counted == naive(" ".join(texts * 2))


@pytest.mark.parametrize("length", [*range(60, 70), 127, 128, 129, 2**20 + 1])
def test_a_word_may_end_anywhere_in_a_vector(length):
    table = WordTable(2**30)
    assert not list(table.add(b"x" * length)) + list(table.add(b"y " + b"x" * length))
    words, counts = table.drain()
    assert dict(zip(words.to_pylist(), counts, strict=True)) == {b"x" * length: 2, b"y": 1}


@pytest.mark.parametrize("seed", range(8))
def test_count_words_at_any_split_size_and_memory(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("daskmr.execution.aggregate.words.KERNEL_BYTES", 1000)
    text = random_text(seed, 4000)
    lines = mr.read_text(write(tmp_path / "a.txt", text), split_size=len(text) // (1 + seed % 4) + 1)
    options = TINY if seed % 2 else {}
    result = run(mr.count_words(lines), **options)
    assert result.value == sorted(naive(text).items())
    assert result.counters[FRAMEWORK]["Map output records"] == naive(text).total()
    letters = Counter(re.findall(r"[^\W\d_]+", text.lower()))
    assert value(mr.count_words(lines.map(str), normalize=True), **options) == sorted(letters.items())


def test_records_that_are_not_text_are_refused():
    with pytest.raises(mr.JobError, match="count_words: expected text, but got the int 7"):
        value(mr.count_words(db.from_sequence(["a", 7])))
