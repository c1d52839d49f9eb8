"""What users' functions may do, and what they are told when one goes wrong."""

import json
from collections import Counter
from dataclasses import dataclass, field

import dask.bag as db
import pytest
from support import FRAMEWORK, TINY, bag_of, listed, parts, run, total, value, words, write

import daskmr as mr


@dataclass
class InMapperCombining(mr.Job):
    shortest: int = 1
    seen: Counter = field(default_factory=Counter)

    def setup(self):
        mr.increment("Hooks", "setup")

    def mapper(self, line):
        self.seen.update(word for word in line.split() if len(word) >= self.shortest)

    def teardown(self):
        mr.increment("Hooks", "teardown")
        yield from self.seen.items()

    def reducer(self, word, counts):
        yield word, sum(counts)


def test_each_task_has_its_own_copy_of_the_job_and_runs_its_hooks_once(client):
    job = InMapperCombining(shortest=2)
    lines = bag_of(["to be a", "or not", "to be"], 3)
    for scheduler in ("sync", "threads", client):
        result = job.run(lines, scheduler=scheduler)
        assert result.value == [("be", 2), ("not", 1), ("or", 1), ("to", 2)]
        assert result.counters["Hooks"] == {"setup": 6, "teardown": 6}
    assert not job.seen


def test_teardown_runs_when_the_mapper_fails(tmp_path):
    class Failing(mr.Job):
        def mapper(self, record):
            raise ValueError("first")

        def teardown(self):
            (tmp_path / "closed").touch()

    with pytest.raises(mr.UserCodeError, match="ValueError: first"):
        value(Failing()(db.range(1, 1)))
    assert (tmp_path / "closed").exists()


def test_a_map_only_job_keeps_input_order_and_has_no_reduce_counters(tmp_path):
    class Grep(mr.Job):
        reducers = 0

        def mapper(self, line):
            if "b" in line:
                yield line

    result = Grep().run(write(tmp_path / "a.txt", "cb\na\nab\n"), tmp_path / "out", scheduler="sync")
    assert parts(tmp_path / "out") == [b"cb\nab\n"]
    assert result.counters[FRAMEWORK] == {
        "Bytes Read": 8,
        "Bytes Written": 6,
        "Map input records": 3,
        "Map output records": 2,
    }


def test_steps_chain_with_each_other_and_with_bag_methods():
    counts = mr.map_reduce(bag_of(["a b a", "c b a", "d"], 3), words, total)
    by_count = mr.map_reduce(counts.filter(lambda pair: pair[0] != "d"), lambda pair: [pair[::-1]], listed)
    assert value(by_count.topk(2)) == [(3, ["a"]), (2, ["b"])]
    assert counts.take(1, npartitions=-1, compute=False).compute(scheduler="sync") == [("a", 3)]


@pytest.mark.parametrize("options", [{}, TINY])
def test_a_partition_can_be_read_twice_and_is_counted_once(options, tmp_path):
    def reducer(key, ones):
        mr.increment("Reducer", "calls")
        yield key

    def twice(part):
        return [(list(part), list(part), len(part), part[-1])]

    numbers = [f"{number:05}" for number in range(3000)]
    lines = mr.read_text(write(tmp_path / "a.txt", "\n".join(numbers)))
    read = run(lines.map_partitions(twice), **options)
    reduced = run(mr.map_reduce(lines, words, reducer).map_partitions(twice), **options)
    assert read.value == reduced.value == [(numbers, numbers, 3000, "02999")]
    assert read.counters[FRAMEWORK]["Bytes Read"] == 17_999
    assert reduced.counters["Reducer"] == {"calls": 3000}


def stops(record):
    if record == 3:
        raise StopIteration
    return [(record, 1)]


def stops_yielding(record):
    yield from stops(record)


def average(key, values):
    yield key, sum(values) / len(list(values))


def pair(record):
    yield "Key", record


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"mapper": stops}, "(?s)mapper failed with StopIteration.*record: 3.*in stops"),
        ({"mapper": stops_yielding}, "mapper failed with StopIteration"),
        ({"mapper": stops, "reducers": 0}, "mapper failed with StopIteration"),
        ({"mapper": lambda _: ["an"]}, r"expected a \(key, value\) pair, but got 'an'"),
        ({"mapper": None}, r"expected a \(key, value\) pair, but got 0"),
        ({"mapper": lambda _: ("a", 1)}, "Use yield"),
        ({"reducer": lambda key, values: (key, sum(values))}, "Use yield"),
        ({"reducer": lambda key, values: next(iter(()))}, "reducer failed with StopIteration"),
        ({"reducer": average}, "(?s)no second pass.*key: 'Key'"),
        ({"combiner": lambda key, values: [(key.lower(), 1)]}, "combiner changed the key 'Key' to 'key'"),
        ({"combiner": lambda key, values: 1 / 0}, "(?s)combiner failed with ZeroDivisionError.*key: 'Key'"),
        ({"sort_values": lambda item: 1 / item}, "(?s)sort_values failed with ZeroDivisionError.*record: 0"),
        ({"mapper": lambda _: [("a", (item for item in ()))]}, "cannot be sent"),
    ],
)
def test_mistakes_are_errors_and_not_wrong_answers(functions, message):
    with pytest.raises(mr.JobError, match=message):
        value(mr.map_reduce(db.range(5, 1), **{"mapper": pair, **functions}))


def test_an_error_is_not_lost_when_a_bag_reduction_asks_for_a_length():
    with pytest.raises(mr.UserCodeError, match="ZeroDivisionError"):
        value(mr.map_reduce(db.range(10, 2), lambda number: [1 / number], reducers=0).count())


def parse(line):
    return int(line)


def parsed(line):
    mr.increment("Mapper", "started")
    yield "seen", 1
    yield "sum", parse(line)


@pytest.fixture
def numbers(tmp_path):
    return write(tmp_path / "numbers.txt", b"1\r\n" * 700 + b"one\r\n" + b"1\r\n" * 200 + b"two\r\n\xff\r\n")


@pytest.mark.parametrize("split_size", [None, 500])
@pytest.mark.parametrize(
    "build", [lambda lines: mr.map_reduce(lines, parsed, name="Adder"), lambda lines: lines.map(parse).sum()]
)
def test_an_error_names_the_file_line_and_record_with_the_users_frames(build, split_size, tmp_path, client):
    path = write(tmp_path / "numbers.txt", "1\r\n" * 700 + "one\r\n" + "1\r\n" * 200)
    for scheduler in ("sync", client):
        with pytest.raises(mr.UserCodeError) as raised:
            mr.compute(build(mr.read_text(path, split_size=split_size)), scheduler=scheduler)
        message = str(raised.value)
        assert f"at {path}, line 701\n  record: 'one'" in message
        assert "in parse\n    return int(line)" in message
        assert "operators" not in message


@pytest.mark.parametrize("split_size", [None, 500])
def test_bad_records_are_set_aside_and_leave_no_trace(split_size, numbers, tmp_path):
    job = mr.map_reduce(mr.read_text(numbers, split_size=split_size), parsed, total)
    result = mr.write_text(job, tmp_path / "out", max_bad_records=3, scheduler="threads")
    assert b"".join(parts(tmp_path / "out")) == b"seen\t900\nsum\t900\n"
    assert result.counters["Mapper"] == {"started": 900}
    assert result.counters[FRAMEWORK]["Rejected records"] == 3
    rejects = [json.loads(line) for line in value(mr.read_text(tmp_path / "out" / "_rejects"))]
    assert [(reject["path"], reject["line"], reject["record"]) for reject in rejects] == [
        (str(numbers), 701, "one"),
        (str(numbers), 902, "two"),
        (str(numbers), 903, "\\xff"),
    ]
    assert rejects[0]["error"].startswith("ValueError: invalid literal")


@pytest.mark.parametrize("split_size", [None, 500])
def test_one_bad_record_too_many_fails_the_job(split_size, numbers, tmp_path):
    job = mr.map_reduce(mr.read_text(numbers, split_size=split_size), parsed, total)
    with pytest.raises(mr.InputError, match=r"more than max_bad_records=2 .*numbers.txt, line \d+"):
        mr.write_text(job, tmp_path / "out", max_bad_records=2, scheduler="sync")
    assert not (tmp_path / "out").exists()
