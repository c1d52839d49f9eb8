"""What daskmr assumes of Dask's private parts. If one of these fails, fix `daskmr/dask_internals.py`."""

import subprocess
import sys
import time
import uuid

import dask.bag as db
import pytest
from dask.task_spec import Task
from distributed import Client, LocalCluster

from daskmr import dask_internals
from daskmr.dask_internals import convert_legacy_graph, first_writer_wins, map_chunk, reify


def test_importing_the_module_does_not_import_dask():
    program = "import sys, daskmr.dask_internals; assert 'dask' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_graph_of_tuples_becomes_tasks():
    graph = convert_legacy_graph({"x": 1, "y": (max, "x", 5)})
    assert isinstance(graph["y"], Task) and graph["y"].dependencies == {"x"} and graph["y"]({"x": 7}) == 7


def test_a_task_of_bag_map_is_reify_around_map_chunk():
    bag = db.from_sequence([-1, 2], npartitions=1).map(abs)
    task = convert_legacy_graph(dict(bag.dask))[bag.name, 0]
    assert task.func is reify and task.args[0].func is map_chunk
    assert reify(map_chunk(pow, [[2, 3]], None, {"exp": 2})) == [4, 9]


def test_away_from_a_worker_the_proposal_is_the_value():
    assert [first_writer_wins("ranges", 1), first_writer_wins("ranges", 2)] == [1, 2]


def test_the_first_value_outlives_its_worker_but_not_its_task():
    def propose():
        mine = uuid.uuid4()
        return mine, first_writer_wins("a", mine), first_writer_wins("b", "other")

    private = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=False, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        future = client.submit(propose, key="plan")
        first, kept, other = future.result()
        assert (kept, other) == (first, "other")
        (holder,) = client.who_has([future])["plan"]
        client.sync(cluster.scheduler.remove_worker, holder, stimulus_id="test")
        second, kept, _ = future.result()
        assert second != first and kept == first

        future.release()
        while "plan" in cluster.scheduler.tasks:
            time.sleep(0.01)
        third, kept, _ = client.submit(propose, key="plan").result()
        assert kept == third


@pytest.mark.parametrize(("forgo", "attempts"), [(False, "xxx"), (True, "x")])
def test_a_task_can_forgo_its_retries(client, tmp_path, forgo, attempts):
    def fail():
        with open(tmp_path / "attempts", "a") as file:
            file.write("x")
        if forgo:
            dask_internals.forgo_retries(dask_internals.current_worker())
        raise ValueError

    assert isinstance(client.submit(fail, retries=2).exception(), ValueError)
    assert (tmp_path / "attempts").read_text() == attempts


def test_a_task_can_tell_that_it_was_cancelled(client, tmp_path):
    def wait():
        worker = dask_internals.current_worker()
        while not dask_internals.is_cancelled(worker, worker.get_current_task()):
            (tmp_path / "began").touch()
            time.sleep(0.01)
        (tmp_path / "noticed").touch()

    future = client.submit(wait)
    while not (tmp_path / "began").exists():
        time.sleep(0.01)
    assert not (tmp_path / "noticed").exists()
    future.release()
    while not (tmp_path / "noticed").exists():
        time.sleep(0.01)


def test_a_worker_knows_its_memory_and_threads(client):
    found = client.submit(lambda: dask_internals.worker_resources(dask_internals.current_worker())).result()
    worker = next(iter(client.scheduler_info()["workers"].values()))
    assert found == (worker["memory_limit"], 2)
