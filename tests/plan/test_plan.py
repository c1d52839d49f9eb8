"""How a plan labels and runs Dask's own Bag methods."""

import dask.bag as db
import pytest
from dask.utils import key_split
from support import planned

import daskmr as mr


@pytest.mark.parametrize(
    ("step", "shown"),
    [("WordCount", "WordCount"), ("pass-2", "pass_2"), ("count_words", "count_words"), ("a\ud800", "a_")],
)
def test_dasks_own_panels_show_the_whole_step_name(step, shown):
    plan = planned(mr.map_reduce(db.from_sequence([("a", 1)]), None, name=step))
    assert [key_split(task.key) for task in plan.tasks] == [f"{shown}-{p}" for p in ("map", "plan", "reduce")]


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_plain_chains_label_does_not_depend_on_its_partitions(partitions):
    def parse(number):
        return number

    numbers = db.range(6, npartitions=partitions).map(parse)
    assert planned(numbers.topk(2)).tasks[0].work.label == "range-parse-topk"
    assert planned(numbers.foldby(bool, max)).tasks[0].work.label == "range-parse-foldby"


def test_a_planned_map_gives_what_dasks_does():
    numbers = db.range(6, npartitions=2)
    bags = [
        numbers.map(str).map(len),
        numbers.map(pow, 2),
        numbers.map(pow, exp=numbers.count()),
        numbers.map(pow, numbers),
        numbers.map(pow, exp=numbers),
        db.map(lambda *, n: -n, n=numbers),
    ]
    assert mr.compute(bags, scheduler="sync").value == [bag.compute(scheduler="sync") for bag in bags]


def test_stop_iteration_in_a_plain_map_is_an_error_and_not_the_end():
    with pytest.raises(mr.UserCodeError, match="StopIteration"):
        mr.compute(db.from_sequence(["a", "", "c"], npartitions=1).map(iter).map(next), scheduler="sync")
