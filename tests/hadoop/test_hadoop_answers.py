"""Against what Hadoop itself gave, and against the examples in its manual."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from support import CONFORMANCE, FRAMEWORK, parts

from daskmr.columns.texts import Bytes
from daskmr.hadoop.key_fields import KeyFields, parse_selections

VECTORS = json.loads((Path(__file__).parent / "hadoop-vectors.json").read_text(encoding="utf-8"))
PARTITIONER = "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"
COMPARATOR = "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator"
ADDRESSES = b"11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2\n"


def column(keys):
    return pa.array([key.encode() for key in keys], pa.large_binary())


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("key-fields", ["-mapper", "cat"]),
        ("key-fields", ["-mapper", "cat", "-combiner", "cat", "-reducer", "cat"]),
        ("aggregate", ["-mapper", "cat", "-reducer", "aggregate"]),
        ("line-ends", []),
    ],
)
def test_a_conformance_case_matches_byte_for_byte(streaming, name, arguments):
    folder = CONFORMANCE / name
    case = json.loads((folder / "case.json").read_text())
    run = streaming(
        "-input",
        folder / "input",
        "-numReduceTasks",
        case["reducers"],
        *arguments,
        properties=case["properties"],
    )
    assert run.parts == parts(folder / "expected")
    for counter, amount in json.loads((folder / "counters.json").read_text())["exact"].items():
        assert run.counters[FRAMEWORK][counter.replace("_", " ").capitalize()] == amount


@pytest.mark.parametrize("reducers", [3, 7])
def test_keys_land_in_hadoops_partitions(streaming, reducers):
    vectors = json.loads((CONFORMANCE / "partition-vectors.json").read_text(encoding="utf-8"))["Text"]
    data = "".join(f"{vector['key']}\tv\n" for vector in vectors).encode()
    run = streaming("-mapper", "cat", "-numReduceTasks", reducers, data=data)
    found = {line[:-2].decode(): at for at, part in enumerate(run.parts) for line in part.splitlines()}
    assert found == {vector["key"]: vector[f"r{reducers}"] for vector in vectors}


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["options"])
def test_key_fields_are_hashed_and_sorted_as_hadoop_does(case):
    fields, keys = KeyFields(parse_selections(case["options"]), b":"), VECTORS["keys"]
    partitions = fields.partitions(Bytes(column(keys + VECTORS["ragged_keys"])), 7)
    assert "".join(map(str, partitions)) == case["partitions_of_7"]
    sort_keys = (fields.sort_keys(column(keys)) if fields.selections else column(keys)).to_pylist()
    assert sorted(range(len(keys)), key=sort_keys.__getitem__) == list(map(int, case["order"].split()))


@pytest.mark.parametrize("letters", ["n", "nr"])
def test_numbers_have_no_plus_space_or_exponent_and_a_missing_field_is_least(letters):
    ascending = [
        "k",
        *(f"k:{n}" for n in ["-20", "-3", " 8", "+4", "abc", "1e3", "2.25", "2.5", "007", "9", "10"]),
    ]
    sort_keys = KeyFields(parse_selections(f"-k2,2{letters}"), b":").sort_keys(column(ascending)).to_pylist()
    assert sort_keys == sorted(set(sort_keys), reverse="r" in letters)


def test_every_aggregate_reports_as_hadoop_does(streaming):
    cases = {f"{case['function']}:{at:02}": case for at, case in enumerate(VECTORS["aggregates"])}
    data = "".join(f"{key}\t{value}\n" for key, case in cases.items() for value in case["values"])
    run = streaming("-mapper", "cat", "-reducer", "AGGREGATE", "-combiner", "false", data=data.encode())
    assert run.output.decode() == "".join(f"{key[-2:]}\t{cases[key]['report']}\n" for key in sorted(cases))


def test_the_manuals_partitioner_example_with_old_property_names(streaming):
    properties = {
        "stream.map.output.field.separator": ".",
        "stream.num.map.output.key.fields": 4,
        "map.output.key.field.separator": ".",
        "mapred.text.key.partitioner.options": "-k1,2",
        "mapred.reduce.tasks": 12,
    }
    job = "-mapper", "/bin/cat", "-reducer", "/bin/cat", "-partitioner", PARTITIONER
    run = streaming(*job, data=ADDRESSES, properties=properties)
    assert len(run.parts) == 12
    assert sorted(filter(None, run.parts)) == [
        b"11.11.4.1\t\n",
        b"11.12.1.1\t\n11.12.1.2\t\n",
        b"11.14.2.2\t\n11.14.2.3\t\n",
    ]
    older = {**properties, "mapred.text.key.partitioner.options": "-k4,4", "num.key.fields.for.partition": 2}
    before = run.parts
    assert streaming(*job, data=ADDRESSES, properties=older).parts == before


def test_the_manuals_comparator_example(streaming):
    properties = {
        "mapreduce.job.output.key.comparator.class": COMPARATOR,
        "stream.map.output.field.separator": ".",
        "stream.num.map.output.key.fields": 4,
        "mapreduce.map.output.key.field.separator": ".",
        "mapreduce.partition.keycomparator.options": "-k2,2nr",
    }
    run = streaming("-mapper", "/bin/cat", "-reducer", "/bin/cat", data=ADDRESSES, properties=properties)
    assert run.output.split() == [b"11.14.2.3", b"11.14.2.2", b"11.12.1.2", b"11.12.1.1", b"11.11.4.1"]
