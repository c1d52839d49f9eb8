"""A job's own code reaches workers that cannot see its files."""

import contextvars
import dataclasses
import importlib
import shutil
import sys
import textwrap
from contextlib import contextmanager

import dask
import dask.bag as db
import pytest
from distributed import Client, LocalCluster
from runtime.cluster.stock import until

import daskmr as mr
from daskmr.runtime import executors
from daskmr.runtime.cluster.embedded import close_all


@pytest.fixture
def project(tmp_path):
    """Imports `job` from some files. Afterwards they are forgotten, as by a program that has ended."""

    @contextmanager
    def imported(files, folder="project"):
        root = tmp_path / folder
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(text))
        names = {name.partition("/")[0].removesuffix(".py") for name in files}
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(root)
            patch.setattr(sys, "dont_write_bytecode", True)
            try:
                yield importlib.import_module("job")
            finally:
                for name in [name for name in sys.modules if name.partition(".")[0] in names]:
                    del sys.modules[name]

    return imported


def mapped(function, client, records=(1, 2)):
    return mr.compute(db.from_sequence(records, npartitions=2).map(function), scheduler=client).value


def test_a_late_worker_gets_the_code(scheduler, project, background, capsys):
    files = {"job.py": "import helper\ndef f(n):\n import late\n return n * helper.K + late.K"}
    with project({**files, "helper.py": "K = 10", "late.py": "K = 5"}) as job:
        running = background(mapped, job.f, scheduler.scale(0).client)
        until(lambda: "has no workers" in capsys.readouterr().err)
        scheduler.scale(2)
        assert running.result() == [15, 25]


WAYS_TO_IMPORT = {
    "at the top": "import helper\ndef f(n): return helper.scale(n)",
    "by name": "from helper import scale\ndef f(n): return scale(n)",
    "in a function": "def f(n):\n import helper\n return helper.scale(n)",
    "in a closure": "def f(n):\n def g():\n  from helper import scale\n  return scale(n)\n return g()",
    "in a method": "class F:\n def g(self, n):\n  import helper as h\n  return h.scale(n)\nf = F().g",
    "by way of another": "def f(n):\n import package.outer\n return package.outer.g(n)",
    "from a package": "import package\ndef f(n):\n from package import outer\n return outer.g(n)",
    "from a bare folder": "def f(n):\n from bare.folder.inner import scale\n return scale(n)",
}


@pytest.mark.parametrize("way", WAYS_TO_IMPORT)
def test_local_modules_travel_and_an_edit_takes_effect(cluster, project, way):
    for factor in (10, 200):
        files = {
            "job.py": WAYS_TO_IMPORT[way],
            "helper.py": f"def scale(n): return {factor} * n",
            "package/__init__.py": "",
            "package/outer.py": "def g(n):\n from .inner import scale\n return scale(n)",
            "package/inner.py": "from helper import *",
            "bare/folder/inner.py": "from helper import scale",
        }
        with project(files) as job:
            assert mapped(job.f, cluster.client) == [factor, 2 * factor]


def test_an_edit_takes_effect_on_an_embedded_cluster_that_is_kept(project):
    try:
        for factor in (10, 200):
            files = {
                "job.py": WAYS_TO_IMPORT["in a function"],
                "helper.py": f"scale = lambda n: {factor} * n",
            }
            with project(files) as job:
                assert mr.compute(db.from_sequence([1]).map(job.f), workers=1).value == [factor]
    finally:
        close_all()


def test_two_users_jobs_of_one_name_run_at_once(cluster, start, tmp_path):
    job = """
        import os, time
        import daskmr as mr
        import top

        class Tag(mr.Job):
            def mapper(self, line):
                import inner
                open(f"{line}/{top.NAME}.began", "w").close()
                while len([name for name in os.listdir(line) if name.endswith(".began")]) < 2:
                    time.sleep(0.01)
                import inner as again
                yield top.NAME, inner.NAME + again.NAME
    """
    (tmp_path / "in.txt").write_text(f"{tmp_path}\n")
    jobs = {}
    for user in ("ann", "bob"):
        (tmp_path / user).mkdir()
        (tmp_path / user / "job.py").write_text(textwrap.dedent(job))
        for module in ("top", "inner"):
            (tmp_path / user / f"{module}.py").write_text(f"NAME = {user!r}")
        jobs[user] = start(
            "run", f"{user}/job.py", "in.txt", "-o", f"{user}/out", "--scheduler", cluster.address
        )
        until((tmp_path / f"{user}.began").exists)
    for user, process in jobs.items():
        assert process.wait() == 0, process.stderr.read()
        assert (tmp_path / user / "out" / "part-00000").read_text() == f"{user}\t{user}{user}\n"


def test_what_the_driver_set_in_a_module_travels(cluster, project):
    files = {
        "job.py": "import settings\ndef f(n):\n from settings import LIMIT\n return LIMIT",
        "settings.py": "LIMIT = 0",
    }
    with project(files) as job:
        job.settings.LIMIT = 7
        assert mapped(job.f, cluster.client) == [7, 7]


def test_a_module_and_its_functions_share_their_globals(cluster, project):
    helper = "TABLE = None\ndef load():\n global TABLE\n TABLE = 5\ndef mode(): return MODE"
    job = "import helper\ndef f(n):\n helper.load()\n helper.MODE = 'x'\n return helper.TABLE, helper.mode()"
    with project({"job.py": job, "helper.py": helper}) as job:
        assert mapped(job.f, cluster.client) == [(5, "x"), (5, "x")]


def test_caches_locks_and_loggers_travel(cluster, project):
    job = """
        import functools, logging, re, threading

        LOCK, LOG, DIGITS = threading.RLock(), logging.getLogger(__name__), re.compile(r"\\d")

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        class Lazy:
            @functools.cached_property
            def offset(self):
                return len(DIGITS.findall("a1"))

        def f(n):
            with LOCK, LOCK:
                LOG.debug("at %s", n)
                return fibonacci(n) + Lazy().offset
    """
    with project({"job.py": job}) as job:
        assert mapped(job.f, cluster.client, [10, 80]) == [56, 23416728348467686]


def test_what_cannot_travel_matters_only_if_it_is_used(cluster, project):
    helper = "import sqlite3\nDB = sqlite3.connect('')\ndef query(n): return DB\ndouble = lambda n: 2 * n"
    job = "import helper\ndef f(n): return helper.double(n)\ndef g(n): return helper.query(n)"
    with project({"job.py": job, "helper.py": helper}) as job:
        assert mapped(job.f, cluster.client) == [2, 4]
        with pytest.raises(
            mr.JobError, match=r"helper\.query cannot be sent.*sqlite3\.Connection.*setup\(\)"
        ):
            mapped(job.g, cluster.client)
        with pytest.raises(mr.JobError, match=r"the job cannot be sent.*sqlite3\.Connection"):
            mapped(job.helper.query, cluster.client)


@pytest.mark.parametrize("at_the_top", ["", "import shapes"])
def test_records_of_a_local_class_are_of_one_class_on_all_workers(cluster, project, at_the_top):
    shapes = """
        from __future__ import annotations
        import dataclasses, enum

        class Colour(enum.Enum):
            RED = 1

        @dataclasses.dataclass(frozen=True)
        class Dot:
            colour: Colour
    """
    job = f"""
        import os, time
        {at_the_top}

        def mapper(n):
            from shapes import Colour, Dot
            time.sleep(0.05)
            yield "all", (Dot(Colour.RED), os.getpid())

        def reducer(key, values):
            from shapes import Colour, Dot
            dots, workers = zip(*values)
            yield set(dots) == {{Dot(Colour.RED)}}, len(set(workers))
    """
    with project({"job.py": job, "shapes.py": shapes}) as job:
        bag = mr.map_reduce(db.range(8, npartitions=8), job.mapper, job.reducer)
        assert mr.compute(bag, client=cluster.client).value == [(True, 2)]


def test_an_import_that_is_never_reached_runs_nowhere(cluster, project, tmp_path):
    files = {"job.py": "def f(n):\n if n < 0:\n  import deploy, broken\n return n", "broken.py": "def"}
    with project({**files, "deploy.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}) as job:
        assert mapped(job.f, cluster.client) == [1, 2] and not (tmp_path / "ran").exists()


def test_a_traceback_shows_lines_of_files_that_the_worker_lacks(scheduler, project, tmp_path, monkeypatch):
    def ship_and_hide(tasks, ship=executors.ship):
        shipped = ship(tasks)
        shutil.rmtree(tmp_path / "project")
        return shipped

    monkeypatch.setattr(executors, "ship", ship_and_hide)
    files = {"job.py": WAYS_TO_IMPORT["in a function"], "helper.py": "def scale(n):\n return n / 0"}
    lines = r'(?s)job.py", line 3, in f\s+return helper.scale.*helper.py", line 2, in scale\s+return n / 0'
    with project(files) as job, pytest.raises(mr.UserCodeError, match=lines):
        mapped(job.f, scheduler.scale(2).client)


def test_a_large_table_is_unpickled_once_on_each_worker(cluster):
    table = {number: str(number) for number in range(100_000)}
    bag = db.range(20, npartitions=20).map(lambda number: (table[number], id(table)))
    values, copies = zip(*mr.compute(bag, client=cluster.client).value, strict=True)
    assert values == tuple(map(str, range(20))) and len(set(copies)) <= 2


PRICES = """
    import dataclasses, enum
    RATE = 1

    class Kind(enum.Enum):
        PLAIN = 1
        def rate(self): return RATE

    @dataclasses.dataclass(frozen=True)
    class Item:
        number: int
        def cost(self): return self.number * RATE

    def rate(): return RATE

    def local_class():
        class Local:
            def cost(self): return RATE
        return Local

    Local = local_class()
    make = lambda number: (number % 2, (Item(number), Kind.PLAIN, Local(), rate))
"""


@pytest.fixture(params=["sync", "cluster", "workers in the driver"])
def anywhere(request):
    if request.param == "workers in the driver":
        where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(processes=False, n_workers=2, **where) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client
    else:
        yield "sync" if request.param == "sync" else request.getfixturevalue("cluster").client


def test_a_run_never_alters_the_drivers_classes(anywhere, project):
    with project({"job.py": PRICES}) as job:
        classes = job.Item, job.Kind, job.Local
        before = [{name: value for name, value in vars(one).items() if callable(value)} for one in classes]
        made = mr.from_sequence(range(3000), npartitions=3).map(job.make)
        results = mr.compute([made, mr.map_reduce(made, None)], scheduler=anywhere, memory_limit="1MB").value
        assert all(
            vars(one)[name] is was[name] for one, was in zip(classes, before, strict=True) for name in was
        )
        job.RATE = 10
        for _, (item, kind, local, rate) in results[0][:2] + results[1][:2]:
            assert (type(item), kind, type(local), rate) == (job.Item, job.Kind.PLAIN, job.Local, job.rate)
            assert (item.cost(), kind.rate(), local.cost()) == (item.number * 10, 10, 10)
        assert mapped(lambda number: job.Item(number).cost(), anywhere) == [10, 20]


@pytest.mark.parametrize("first", ["sync", "cluster"])
def test_persisted_records_are_of_each_later_jobs_classes(cluster, project, first):
    with project({"job.py": PRICES}) as job:
        made = mr.from_sequence(range(3000), npartitions=2).map(job.make).pluck(1)
        kept = made.persist(scheduler=cluster.client if first == "cluster" else "sync", memory_limit="1MB")
        for job.RATE in (10, 200):
            # This job's code names none of the classes.
            costs = kept.map(
                lambda record: (record[0].cost(), record[1].rate(), record[2].cost(), record[3]())
            )
            assert mr.compute(costs, client=cluster.client).value[1] == (job.RATE,) * 4
        is_item = kept.map(lambda record: record[0] == job.Item(record[0].number)).all()
        assert mr.compute(is_item, client=cluster.client).value
        assert kept.compute(scheduler="sync")[0][0] == job.Item(0)


def test_two_jobs_on_one_worker_keep_their_own_state_in_one_class(client, project, background, tmp_path):
    def meet(item):
        (tmp_path / str(item.cost())).touch()
        until(lambda: len(list(tmp_path.glob("[0-9]*"))) == 2)
        return item.cost()

    with project({"job.py": PRICES}) as job, dask.annotate(workers=[min(client.nthreads())]):
        bag = mr.from_sequence([job.Item(1)]).map(meet)
        first = background(contextvars.copy_context().run, mr.compute, bag, client=client)
        until((tmp_path / "1").exists)
        job.RATE = 10
        assert (mr.compute(bag, client=client).value, first.result().value) == ([10], [1])


def test_records_that_dask_holds_are_of_the_jobs_class(cluster):
    @dataclasses.dataclass(frozen=True)
    class Point:
        x: int

    held = cluster.client.persist(db.range(4, npartitions=2).map(Point))
    found = mr.from_dask_bag(held).filter(lambda point: point == Point(2))
    assert mr.compute(found, client=cluster.client).value == [Point(2)]
