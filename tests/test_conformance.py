"""Byte for byte what Apache Hadoop gives, and the known answers of real books."""

import json
import re
from collections import Counter

import dask.bag as db
import pytest
from support import CONFORMANCE, FRAMEWORK, parts, report, run, total, value

import daskmr as mr

DISPLAY_NAMES = {
    "MAP_INPUT_RECORDS": "Map input records",
    "MAP_OUTPUT_RECORDS": "Map output records",
    "REDUCE_INPUT_GROUPS": "Reduce input groups",
    "REDUCE_OUTPUT_RECORDS": "Reduce output records",
}


def cases(job):
    found = (path.parent for path in sorted(CONFORMANCE.glob("*/case.json")))
    return [case.name for case in found if settings(case.name)["job"] == job]


def settings(case):
    return json.loads((CONFORMANCE / case / "case.json").read_text())


def assert_conforms(case, bag, output):
    mr.write_text(bag, output, scheduler="sync")
    assert parts(output) == parts(CONFORMANCE / case / "expected")
    assert (output / "_SUCCESS").read_bytes() == b""
    expected = json.loads((CONFORMANCE / case / "counters.json").read_text())
    counters = report(output)["counters"]
    built_in = counters.pop(FRAMEWORK)
    assert {name: built_in[DISPLAY_NAMES[name]] for name in expected["exact"]} == expected["exact"]
    assert counters == expected["user"]


def hadoop_words(line):
    for word in re.findall("[^ \t\n\r\f]+", line):
        yield word, 1


@pytest.mark.parametrize("split_size", [None, 24, 1])
@pytest.mark.parametrize("engine", ["kernel", "small", "python"])
@pytest.mark.parametrize("case", [case for case in cases("wordcount") if case != "invalid-utf8-surrogate"])
def test_word_count(case, engine, split_size, tmp_path, monkeypatch):
    errors = "replace" if case == "invalid-utf8" else "strict"
    lines = mr.read_text(CONFORMANCE / case / "input", errors=errors, split_size=split_size)
    reducers = settings(case)["reducers"]
    if engine == "kernel":
        monkeypatch.setattr("daskmr.execution.aggregate.words.KERNEL_BYTES", 0)
    if engine == "python":
        counts = mr.map_reduce(lines, hadoop_words, total, combiner=total, reducers=reducers)
    else:
        counts = mr.count_words(lines, reducers=reducers)
    assert_conforms(case, counts, tmp_path / "out")


def test_encoded_surrogates_are_replaced_as_python_replaces_them():
    (source,) = (CONFORMANCE / "invalid-utf8-surrogate" / "input").iterdir()
    counts = value(mr.count_words(mr.read_text(source, errors="replace")))
    assert counts == sorted(Counter(source.read_bytes().decode(errors="replace").split()).items())


@pytest.mark.parametrize("case", cases("lines"))
def test_lines_and_offsets(case, tmp_path):
    lines = mr.read_lines(CONFORMANCE / case / "input")
    assert_conforms(case, mr.map_reduce(lines, lambda line: [line[1:]], reducers=0), tmp_path / "out")


class Counties(mr.Job):
    reducers = 1

    def mapper(self, line):
        _, name, for_sale, _ = (field.strip() for field in line.split(","))
        if name:
            mr.increment("Job Counters", "CountiesReviewed")
            if re.fullmatch(r"[+-]?\d+", for_sale) and 0 < int(for_sale) < 2**31:
                mr.increment("Job Counters", "CountiesAdded")
                yield int(for_sale), name


def test_county_sort(tmp_path):
    lines = mr.read_text(CONFORMANCE / "county-sort" / "input", split_size=40)
    assert_conforms("county-sort", Counties()(lines), tmp_path / "out")


def test_int_keys(tmp_path):
    def mapper(line):
        key, rest = line.split("\t", 1)
        yield int(key), rest

    lines = mr.read_text(CONFORMANCE / "int-keys" / "input", split_size=20)
    assert_conforms("int-keys", mr.map_reduce(lines, mapper, reducers=3), tmp_path / "out")


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kind", ["Text", "IntWritable"])
@pytest.mark.parametrize("reducers", [3, 7])
def test_keys_land_in_hadoops_partitions(kind, reducers, mixed):
    vectors = json.loads((CONFORMANCE / "partition-vectors.json").read_text())[kind]
    pairs = [(vector["key"], vector[f"r{reducers}"]) for vector in vectors] + [(None, None)] * mixed
    shuffled = mr.map_reduce(db.from_sequence(pairs, npartitions=1), None, reducers=reducers)
    found = value(shuffled.map_partitions(lambda part: [{number for key, number in part if key is not None}]))
    assert all(numbers <= {partition} for partition, numbers in enumerate(found))
    assert set().union(*found) == {vector[f"r{reducers}"] for vector in vectors}


BOOKS = {
    "alice-11-0.txt": (3_736, 29_465, 30_423, 3_009, [("the", 1_818), ("and", 940), ("to", 809)]),
    "pride-and-prejudice-1342.txt": (
        13_427,
        124_592,
        125_901,
        6_529,
        [("the", 4_507), ("to", 4_243), ("of", 3_730)],
    ),
    "moby-dick-2701-0.txt": (
        22_333,
        215_829,
        222_126,
        17_147,
        [("the", 14_715), ("of", 6_742), ("and", 6_517)],
    ),
    "swann-2650-0.txt": (16_581, 169_270, 184_608, 15_813, [("de", 7_801), ("la", 3_938), ("et", 3_899)]),
    "verwandlung-22367-8.txt": (2_320, 22_345, 22_312, 4_433, [("die", 632), ("und", 624), ("er", 444)]),
}


@pytest.mark.parametrize("book", BOOKS)
def test_books_give_their_known_answers(book, data):
    line_count, tokens, word_count, distinct, top = BOOKS[book]
    lines = mr.read_text(data / "text" / book, encoding="latin-1" if "verwandlung" in book else "utf-8")
    plain = run(mr.count_words(lines))
    assert plain.counters[FRAMEWORK]["Map input records"] == line_count
    # The known answers also cut at the no-break space, which is not one of Hadoop's separators.
    assert sum(count * len(word.split()) for word, count in plain.value) == tokens
    counts = Counter(dict(value(mr.count_words(lines, normalize=True))))
    assert (counts.total(), len(counts), counts.most_common(3)) == (word_count, distinct, top)
