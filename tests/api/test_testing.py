"""`daskmr.testing` and `daskmr check` pass sound jobs, and catch the classic faults."""

import itertools
import statistics
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

import daskmr as mr
from daskmr.cli.main import main
from daskmr.testing import CheckError, Trial, check_job, run_job

READINGS = [("a", 1), ("b", 1), ("b", 2), ("b", 6), ("c", 1), ("c", 5), ("c", 9), ("c", 2)]


class MeanOfMeans(mr.Job):
    def reducer(self, key, values):
        yield key, statistics.fmean(values)

    combiner = reducer


@dataclass(frozen=True)
class Mean(mr.Job):
    scale: float = 0.1

    def mapper(self, pair):
        mr.increment("Test", "readings")
        yield pair[0], (pair[1] * self.scale, 1)

    def combiner(self, key, parts):
        yield key, tuple(map(sum, zip(*parts, strict=True)))

    def reducer(self, key, parts):
        total, count = map(sum, zip(*parts, strict=True))
        yield key, total / count


def failure(job, records=READINGS):
    with pytest.raises(CheckError) as caught:
        check_job(job, records)
    return caught.value


@pytest.mark.parametrize("partitions", [1, 3, 100])
def test_run_job_gives_the_output_and_counters(partitions):
    result = run_job(Mean(1), iter(READINGS), partitions=partitions)
    assert (result.value, result.counters["Test"]) == ([("a", 1), ("b", 3), ("c", 4.25)], {"readings": 8})
    assert run_job(Mean(), [], partitions=partitions).value == []


def test_run_job_names_a_bad_record_or_sets_it_aside():
    records = [("a", 1), ("a", None)]
    with pytest.raises(mr.UserCodeError, match="record 2"):
        run_job(Mean(), records)
    assert [reject.record for reject in run_job(Mean(), records, max_bad_records=1).rejects] == [
        "('a', None)"
    ]


def test_a_sound_job_passes_although_float_sums_differ_in_their_last_digit():
    trials = check_job(Mean(), [("a", n / 7) for n in range(50)])
    assert {trial.combiner for trial in trials} == {"off", "once", "twice"}
    assert len({trial.partitions for trial in trials}) > 2


def test_the_averaging_combiner_is_caught_at_its_first_wrong_key():
    error = failure(MeanOfMeans(), READINGS[:4])
    assert error.key == "b" and "combiner off: " in str(error) and " 3.0\n" in str(error)


def test_it_is_caught_where_no_partition_cuts_the_key():
    records = [(f"{n:04}", 0) for n in range(1000)] + [("z", 1), ("z", 2), ("z", 6)]
    error = failure(MeanOfMeans(), records)
    assert (error.key, error.trial) == ("z", Trial(1, "twice"))


def test_it_is_caught_in_any_step_of_a_function():
    def two_steps(bag):
        return mr.sort(MeanOfMeans()(mr.map_reduce(bag, None)))

    assert failure(two_steps, READINGS[:4]).key == "b"


def test_a_combiner_that_counts_its_values_is_caught():
    def count(key, values):
        yield key, len(list(values))

    error = failure(lambda bag: mr.map_reduce(bag, None, count, combiner=count))
    assert (error.key, error.trial) == ("b", Trial(1, "once"))


def test_a_combiner_that_drops_a_key_is_caught():
    def frequent(key, values):
        return [(key, total) for total in [sum(values)] if total > 1]

    error = failure(
        lambda bag: mr.map_reduce(bag, None, lambda key, values: [(key, sum(values))], combiner=frequent)
    )
    assert error.key == "a" and "nothing" in str(error)


def test_a_job_that_needs_its_combiner_is_caught():
    class Needy(Mean):
        def mapper(self, pair):
            yield pair

        def combiner(self, key, values):
            values = list(values)
            yield key, (sum(values), len(values))

    assert "fails without its combiner" in str(failure(Needy()))


def test_a_combiner_that_cannot_take_its_own_output_is_caught():
    def as_text(key, values):
        yield key, str(sum(values))

    def total(key, values):
        yield key, sum(map(int, values))

    assert failure(lambda bag: mr.map_reduce(bag, None, total, combiner=as_text)).trial == Trial(1, "twice")


def test_state_between_records_and_between_runs_is_caught():
    class Numbered(mr.Job):
        reducers, seen = 0, 0

        def mapper(self, record):
            self.seen += 1
            yield self.seen

    error = failure(Numbered())
    assert error.trial == Trial(2, "off") and str(error).startswith("Output record")
    ticks = itertools.count()
    assert failure(lambda bag: bag.map(lambda record: next(ticks))).trial == Trial(1, "off")


def test_a_mapper_may_change_its_records():
    records = [{"k": "a"}, {"k": "b"}]
    assert check_job(lambda bag: mr.map_reduce(bag, lambda row: [(row.pop("k"), 1)]), records)
    assert records == [{"k": "a"}, {"k": "b"}]


JOB = """
import daskmr as mr

class Total(mr.Job):
    def mapper(self, line):
        key, value = line.split()
        yield key, int(value)

    def reducer(self, key, values):
        values = list(values)
        yield key, sum(values) / {divisor}

    combiner = reducer
"""


@pytest.mark.parametrize(
    ("divisor", "lines", "options", "status", "message"),
    [
        ("1", "a 1\na 2\n", [], 0, "Total: the same answer for 4 records in 1, 2, 3, 4 partitions, with the"),
        ("len(values)", "a 1\na 2\na 6\n", [], 1, "Total: The answer for key 'a' changes."),
        ("1", "a 1\noops\n", [], 1, "b.txt, line 2"),
        ("1", "a 1\noops\n", ["--sample", "3"], 0, "3 records"),
    ],
)
def test_the_command(tmp_path, divisor, lines, options, status, message):
    (tmp_path / "job.py").write_text(JOB.format(divisor=divisor))
    (tmp_path / "a.txt").write_text("b 1\nb 1\n")
    (tmp_path / "b.txt").write_text(lines)
    done = CliRunner().invoke(main, ["check", str(tmp_path / "job.py"), str(tmp_path / "*.txt"), *options])
    assert (done.exit_code, message in done.output) == (status, True), done.output


def test_no_records_is_not_a_pass():
    with pytest.raises(mr.JobError, match="no records"):
        check_job(Mean(), [])
