"""A Bag that Dask runs itself still has the driver's decimal context, and a random stream for each task."""

import decimal
import random
import time
from decimal import Decimal

import dask
import numpy as np
import pytest

import daskmr as mr
from daskmr.base.dask_internals import knows_tasks

NUMBERS = mr.from_sequence(range(40), npartitions=4)


def test_tasks_have_the_drivers_decimal_context(client):
    sevenths = NUMBERS.map(lambda number: Decimal(number) / 7)
    with decimal.localcontext(prec=5, rounding=decimal.ROUND_UP):
        expected = [Decimal(number) / 7 for number in range(40)]
        for scheduler in ("threads", client):
            assert dask.compute(sevenths, sevenths.max(), scheduler=scheduler) == (expected, expected[-1])


def drawing(kind, seed):
    random.seed(seed)
    generator, draw = np.random.default_rng(seed), random.random
    return {
        "module": lambda: NUMBERS.map(lambda _: random.random()),
        "method": lambda: NUMBERS.map(lambda _: draw()),
        "closure": lambda: NUMBERS.map(lambda _: generator.random()),
        "argument": lambda: NUMBERS.map(lambda _, given: given.random(), generator),
        "reducer": lambda: mr.map_reduce(NUMBERS, lambda n: [(n, n)], lambda *_: [draw()], reducers=4),
        "reader": lambda: mr.from_splits(lambda _: ([draw()] for _ in range(10)), range(4)),
    }[kind]()


@pytest.mark.parametrize("kind", ["module", "method", "closure", "argument", "reducer", "reader"])
def test_each_task_has_its_own_stream_and_a_seed_repeats_it(client, kind):
    def run(bag, scheduler):
        # A cluster gives the same answer for as long as it holds the Bag's keys.
        while client.run_on_scheduler(knows_tasks, bag.__dask_keys__()[:1]):
            time.sleep(0.01)
        return dask.compute(bag, scheduler=scheduler)[0]

    for scheduler in ("threads", client):
        bag = drawing(kind, 7)
        first, second = run(bag, scheduler), run(bag, scheduler)
        assert len({*first, *second}) == 80
        assert run(drawing(kind, 7), scheduler) == first


def test_a_task_may_start_a_job_that_shares_its_generator():
    def inner(_):
        return mr.from_sequence([0]).map(lambda _: random.random()).compute(scheduler="sync")[0]

    (drawn,) = dask.compute(mr.from_sequence(range(4), npartitions=2).map(inner), scheduler="threads")
    assert len(set(drawn)) == 4
