"""Each task has its own stream of random numbers, and a seeded job repeats wherever it runs."""

import json
import random
import subprocess
import sys
import time
from functools import partial
from random import random as uniform

import dask
import dask.bag as db
import numpy as np
import pytest
from support import value, write

import daskmr as mr
from daskmr.base.dask_internals import DRAWING_MODULES
from daskmr.base.shipping.generators import generators_of

PYTHON, NUMPY, LEGACY = random.Random(), np.random.default_rng(), np.random.RandomState()
HELD = {"generators": (NUMPY,)}


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    PYTHON.seed(seed)
    LEGACY.seed(seed)
    NUMPY.bit_generator.__setstate__(np.random.PCG64(seed).__getstate__())


def next_draws():
    return [random.random(), np.random.rand(), PYTHON.random(), LEGACY.rand(), NUMPY.random()]


def numbers():
    return mr.from_sequence(range(40), npartitions=4)


def slowly(draw):
    """Tasks in threads would take each other's numbers."""
    return lambda _: time.sleep(0.0005) or draw()


def imports_it(_):
    import random as module

    return module.random()


def imports_a_name(_):
    from numpy.random import rand

    return rand()


def draw_from(_, generator):
    return generator.random()


def draws_from(records, generator):
    return [generator.random() for _ in records]


class Holder(mr.Job):
    reducers = 0

    def __init__(self, generator):
        self.generator = generator

    def mapper(self, record):
        yield self.generator.random()


class InReducer(mr.Job):
    generator = PYTHON

    def mapper(self, record):
        yield record, None

    def reducer(self, key, values):
        yield self.generator.gauss(0, 1)


def joined():
    left, right = (numbers().map(lambda n: (n, uniform())) for _ in range(2))
    return mr.join(left, right).map(lambda pair: pair[1][0] - pair[1][1])


WAYS = {
    "imported name": lambda: numbers().map(slowly(uniform)),
    "module": lambda: numbers().map(lambda _: random.gauss(0, 1) + uniform()),
    "numpy": lambda: numbers().map(slowly(lambda: np.random.normal())),
    "numpy's plain function": lambda: numbers().map(lambda _: np.random.ranf()),
    "default_rng": lambda: numbers().map(slowly(NUMPY.random)),
    "spawned": lambda: numbers().map(lambda _: NUMPY.spawn(1)[0].random()),
    "RandomState": lambda: numbers().map(lambda _: LEGACY.randn()),
    "in containers": lambda: numbers().map(lambda _: HELD["generators"][0].random()),
    "import in a function": lambda: numbers().map(imports_it),
    "from in a function": lambda: numbers().map(imports_a_name),
    "argument": lambda: numbers().map(draw_from, PYTHON),
    "module as an argument": lambda: numbers().map(partial(draw_from, generator=random)),
    "job": lambda: Holder(PYTHON)(numbers()),
    "job with numpy": lambda: Holder(NUMPY)(numbers()),
    "reducer": lambda: InReducer()(numbers()),
    "join": joined,
    "reader": lambda: mr.from_splits(lambda size: [NUMPY.random(size).tolist()], [10] * 4),
    "dask's map": lambda: db.range(40, npartitions=4).map(draw_from, generator=NUMPY),
    "dask's map_partitions": lambda: db.range(40, npartitions=4).map_partitions(draws_from, LEGACY),
}


@pytest.mark.parametrize("way", WAYS)
def test_draws_are_distinct_and_follow_the_seed_on_every_scheduler(way, client):
    def two_runs(seed, scheduler):
        seed_all(seed)
        bag = WAYS[way]()
        return [number for _ in range(2) for number in mr.compute(bag, scheduler=scheduler).value]

    drawn = two_runs(1, "sync")
    assert len(set(drawn)) == 80
    assert two_runs(1, "threads") == drawn
    assert two_runs(1, client) == drawn
    assert not set(two_runs(2, "sync")) & set(drawn)


def test_a_frames_sample_follows_numpys_seed(client):
    rows = numbers().map(lambda n: {"n": n % 10})
    sample = mr.map_batches(rows, lambda frame: frame.sample(5), format="pandas").pluck("n")
    samples = [np.random.seed(3) or sample.compute(scheduler=one) for one in ("sync", client)]
    assert samples[0] == samples[1] and samples[0][:5] != samples[0][5:10]


class Seeding(mr.Job):
    reducers = 0

    def setup(self):
        random.seed(7)

    def mapper(self, record):
        time.sleep(0.0005)
        yield random.random()


def test_a_seed_that_a_task_sets_is_left_alone(client):
    plain = random.Random(7)
    expected = [plain.random() for _ in range(10)] * 4
    for scheduler in ("sync", "threads", client):
        assert Seeding()(numbers()).compute(scheduler=scheduler) == expected


def test_a_generator_for_each_record_or_task_is_data(client):
    expected = [np.random.default_rng(seed).random() for seed in range(3)]
    for scheduler in ("sync", client):
        generators = mr.from_sequence(map(np.random.default_rng, range(3)), npartitions=2)
        assert generators.map(lambda one: one.random()).compute(scheduler=scheduler) == expected
        calls = [dask.delayed(draw_from)(None, np.random.default_rng(seed)) for seed in range(3)]
        assert mr.compute(calls, scheduler=scheduler).value == expected


def test_a_run_takes_one_seed_from_each_generator_that_it_reaches_and_no_other():
    seed_all(5)
    random.getrandbits(128)
    expected = next_draws()
    seed_all(5)
    value(numbers().map(lambda n: random.Random(n).random() + np.random.default_rng(n).random()))
    value(Seeding()(numbers()))
    assert next_draws() == expected


def test_code_that_draws_nothing_reaches_nothing_before_numpys_generator_is_loaded(monkeypatch):
    monkeypatch.delitem(sys.modules, "numpy.random")
    assert generators_of([lambda number: number + len("text")]) == []


def test_dask_draws_from_a_generator_of_its_own(client):
    random.seed(5)
    assert numbers().repartition(20).map(str).count().compute(client=client) == 40
    assert random.random() == random.Random(5).random()
    for module, name in DRAWING_MODULES.items():
        drawer = getattr(sys.modules[module], name)
        assert type(getattr(drawer, "__self__", drawer)) is random.Random and drawer != random.randint


def test_a_retry_draws_the_same_numbers(client, tmp_path):
    def flaky(record):
        drawn = uniform(), NUMPY.random()
        if record == 25 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError("once")
        return drawn

    retried, clean = (seed_all(1) or numbers().map(flaky).compute(client=client) for _ in range(2))
    assert retried == clean and (tmp_path / "failed").exists()


def test_a_task_may_run_a_job_that_draws_too():
    def inner(_):
        return numbers().map(lambda _: uniform()).compute(scheduler="threads")

    nested = mr.from_sequence(range(2), npartitions=2).map(inner).flatten()
    first, second = (seed_all(1) or nested.compute(scheduler="threads") for _ in range(2))
    assert first == second and len(set(first)) == 80


def test_the_systems_generator_can_be_sent(client):
    assert len(set(numbers().map(draw_from, random.SystemRandom()).compute(client=client))) == 40


SCRIPT = """
import json, random, sys
from random import random as uniform
import numpy as np
import daskmr as mr
import installed

random.seed(1)
rng = np.random.default_rng(2)

def unimported(_):
    import beside
    return beside.draw()

bag = mr.from_sequence(range(8), npartitions=4)
draws = [bag.map(lambda _: uniform()), bag.map(lambda _: rng.random()), bag.map(installed.draw)]
options = json.loads(sys.argv[1])
print([mr.compute(one, **options).value for one in [*draws, bag.map(unimported)] * 2], random.random())
"""


def test_a_seeded_script_prints_the_same_on_the_embedded_cluster(tmp_path, monkeypatch):
    write(tmp_path / "script.py", SCRIPT)
    write(tmp_path / "beside.py", "import random\ndef draw(): return random.random()")
    module = "import random\nRNG = random.Random(3)\ndef draw(_): return RNG.random()"
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "site-packages/installed.py", module).parent))
    here, embedded = (
        subprocess.check_output([sys.executable, tmp_path / "script.py", json.dumps(options)], text=True)
        for options in ({"scheduler": "sync"}, {})
    )
    assert here == embedded
    assert len(set(np.ravel(json.loads(here.rpartition(" ")[0])))) == 64
