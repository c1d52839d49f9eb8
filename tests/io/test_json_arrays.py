"""`read_json`, checked against `json.loads` of the whole file."""

import gzip
import json
import random
import tracemalloc

import pytest
from support import run, value, write

import daskmr as mr


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("daskmr.io.formats.json.arrays.BLOCK_BYTES", 7)


def item(rng, depth=0):
    def text():
        return "".join(rng.choices('\\\\""[]{},: \né', k=rng.randrange(5)))

    kind = rng.randrange(5 if depth < 2 else 3)
    if kind < 3:
        return [text(), text(), rng.choice([None, True, -1.5, 2**70])][kind]
    items = [item(rng, depth + 1) for _ in range(rng.randrange(3))]
    return items if kind == 3 else {text(): one for one in items}


@pytest.mark.parametrize("seed", range(10))
def test_an_array_gives_its_items_at_every_split_size(tmp_path, small_blocks, seed):
    rng = random.Random(seed)
    items = [item(rng) for _ in range(seed)]
    text = json.dumps(items, indent=rng.choice([None, 0, "\t"]), ensure_ascii=rng.random() < 0.5)
    text = (
        rng.choice(["", "\ufeff", " \n\n  "]) + text.replace("\n", rng.choice(["\n", "\r\n"])) + " \n" * seed
    )
    path = write(tmp_path / "a.json", text)
    for size in (1 if seed < 3 else 5, 23, None):
        assert value(mr.read_json(path, split_size=size)) == items


@pytest.mark.parametrize("seed", range(25))
def test_damage_is_found_whenever_python_finds_it(tmp_path, small_blocks, seed):
    rng = random.Random(seed)
    text = json.dumps([item(rng) for _ in range(4)])
    at = rng.randrange(1, len(text) + 1)
    text = (
        text[:at]
        + rng.choice(['"', "]", "}", ",", "[", "\\", "\n", ""])
        + text[at + rng.choice([0, 1, 99]) :]
    )
    for size in (6, None):
        records = mr.read_json(write(tmp_path / "a.json", text), split_size=size)
        try:
            expected = json.loads(text)
        except ValueError:
            with pytest.raises(mr.InputError, match=r"a\.json"):
                value(records)
        else:
            assert value(records) == expected


@pytest.mark.parametrize("text", ["[1,]", "[,1]", "[1, ,2]", "[,]", "[1}", "[1", "[", '{"a": [1]', "[1]]"])
def test_a_broken_array_is_refused(tmp_path, text):
    for size in (1, None):
        with pytest.raises(mr.InputError, match=r"a\.json: "):
            value(mr.read_json(write(tmp_path / "a.json", text), split_size=size), max_bad_records=9)


def test_any_other_document_is_one_record(tmp_path):
    write(tmp_path / "a.json", '{\r\n "a": [1,\n 2]\n}\n')
    write(tmp_path / "b.json.gz", gzip.compress(b"[3, 4]"))
    write(tmp_path / "c.json", '"five"')
    write(tmp_path / "d.json", "")
    assert value(mr.read_json(tmp_path, split_size=2)) == [{"a": [1, 2]}, 3, 4, "five"]
    assert value(mr.read_json(write(tmp_path / "e", '["é"]'.encode("utf-16")), encoding="utf-16")) == ["é"]


def test_each_reader_of_json_names_the_other(tmp_path):
    for text in ('{"a": 1}\n{"a": 2}\n', "[1]\n[2]\n"):
        with pytest.raises(mr.InputError, match="use read_jsonl"):
            value(mr.read_json(write(tmp_path / "a", text)))
    with pytest.raises(mr.InputError, match=r"use read_json\."):
        value(mr.read_jsonl(write(tmp_path / "a", "[\n1\n]")))


@pytest.mark.parametrize("size", [20_000, None])
def test_bad_items_are_named_by_their_numbers(tmp_path, size):
    items = [b'{"n": 1, "s": "\\\\"}'] * 4000
    items[1999], items[2999], items[3999] = b'{"n": one}', b'"\xff"', b'{"n": 0}'
    records = mr.read_json(write(tmp_path / "a.json", b"[" + b",\n".join(items) + b"]"), split_size=size)
    for vectorize in (True, False):
        result = run(records.map(lambda row: 1 // row["n"]).sum(), max_bad_records=3, vectorize=vectorize)
        assert result.value == 3997
        assert [str(reject.place) for reject in result.rejects] == [
            f"{tmp_path}/a.json, item {number}" for number in (2000, 3000, 4000)
        ]


def test_an_array_is_not_held_in_memory(tmp_path):
    path = write(tmp_path / "a.json", json.dumps(["x" * 1000] * 30_000))
    count = mr.read_json(path, split_size="1GB").count()
    tracemalloc.start()
    try:
        assert value(count) == 30_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size // 2
    finally:
        tracemalloc.stop()
