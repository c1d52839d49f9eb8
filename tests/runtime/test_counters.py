"""Counters are exact, from any function in any graph."""

from operator import add

import dask
import dask.bag as db
import numpy as np
import pytest
from support import run

import daskmr as mr


def seen(number):
    mr.increment("Records", "seen")
    return number


def test_counters_inside_plain_bag_methods_on_every_scheduler(client):
    graph = db.range(800, 13).map(seen).foldby(lambda number: number % 5, add, 0, add, 0).topk(1)
    for scheduler in ("sync", "threads", "processes", client):
        result = mr.compute(graph, scheduler=scheduler)
        assert (result.value, result.counters) == ([(4, 64_240)], {"Records": {"seen": 800}})


def test_a_task_with_many_users_is_counted_once():
    numbers = db.range(100, 4).map(seen)
    result = run(
        {
            "all": numbers,
            "twice": numbers.map(add, numbers).sum(),
            "shifted": numbers.map(add, numbers.max()).min(),
        }
    )
    assert result.value == {"all": list(range(100)), "twice": 9900, "shifted": 99}
    assert result.counters == {"Records": {"seen": 100}}


def test_a_lazy_partition_is_not_shared_between_two_arguments():
    numbers = db.range(10, 2).map(seen)
    assert run(numbers.map(add, numbers)).value == list(range(0, 20, 2))


def test_a_generator_from_map_partitions_is_counted_in_its_own_task():
    numbers = db.range(10, 2).map_partitions(lambda part: (seen(number) for number in part))
    result = run([numbers.sum(), numbers.count()])
    assert (result.value, result.counters) == ([45, 10], {"Records": {"seen": 10}})


def test_delayed_and_persisted_collections(client):
    assert run(dask.delayed(seen)(1) + dask.delayed(seen)(2)).counters == {"Records": {"seen": 2}}
    persisted = client.persist(db.range(10, 3).map(abs))
    assert mr.compute(persisted, client=client).value == list(range(10))
    result = mr.compute(mr.sort(persisted.map(seen), reverse=True), client=client)
    assert (result.value, result.counters["Records"]) == (list(range(9, -1, -1)), {"seen": 10})


def test_counters_in_the_bag_behind_a_data_frame():
    frame = db.range(10, 3).map(seen).map(lambda number: {"n": number}).to_dataframe({"n": "int64"})
    result = run(frame.n.sum())
    assert (result.value, result.counters) == (45, {"Records": {"seen": 10}})


def test_the_same_graph_counts_afresh_each_time(client):
    graph = db.range(10, 3).map(seen).sum()
    assert [mr.compute(graph, client=client).counters["Records"]["seen"] for _ in range(2)] == [10, 10]


def increments(*calls):
    return run(db.range(1, 1).map(lambda _: [mr.increment(*call) for call in calls])).counters


def test_amounts_may_be_zero_negative_or_huge():
    counters = increments(("g", "zero", 0), ("g", "down", np.int64(-2)), ("g", "big", 2**64), ("g", "big", 1))
    assert counters == {"g": {"big": 2**64 + 1, "down": -2, "zero": 0}}


def test_ten_thousand_names_work_and_the_limit_is_stated():
    def count_each(limit):
        return run(db.range(limit, 4).map(lambda number: mr.increment("g", str(number))).count())

    assert len(count_each(10_000).counters["g"]) == 10_000
    with pytest.raises(mr.JobError, match="at most 20,000 counters"):
        count_each(20_001)


@pytest.mark.parametrize(
    ("call", "message"),
    [(("g", "n", 0.5), "whole numbers"), (("g", 7), "text"), (("g", "n" * 1001), "1,000 characters")],
)
def test_a_bad_counter_is_an_error(call, message):
    with pytest.raises(mr.JobError, match=message):
        increments(call)
