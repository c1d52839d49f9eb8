"""What daskmr assumes of Dask's private parts. If one of these fails, fix `daskmr.base.dask_internals`."""

import asyncio
import io
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

import cloudpickle
import dask
import dask.bag as db
import pytest
from dask.task_spec import Task, TaskRef
from distributed import Client, LocalCluster, Scheduler
from distributed.system import MEMORY_LIMIT
from tornado import web
from tornado.httpclient import AsyncHTTPClient

import daskmr as mr
from daskmr.base import dask_internals
from daskmr.base.dask_internals import convert_legacy_graph, first_writer_wins, map_chunk, reify


def test_importing_the_module_does_not_import_dask():
    program = "import sys, daskmr.base.dask_internals; assert 'dask' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_graph_of_tuples_becomes_tasks():
    graph = convert_legacy_graph({"x": 1, "y": (max, "x", 5)})
    assert isinstance(graph["y"], Task) and graph["y"].dependencies == {"x"} and graph["y"]({"x": 7}) == 7


def test_a_task_of_bag_map_is_reify_around_map_chunk():
    bag = db.from_sequence([-1, 2], npartitions=1).map(abs)
    task = convert_legacy_graph(dict(bag.dask))[bag.name, 0]
    assert task.func is reify and task.args[0].func is map_chunk
    assert reify(map_chunk(pow, [[2, 3]], None, {"exp": 2})) == [4, 9]


def test_tasks_after_a_barrier_are_spread_over_the_workers_with_no_stealing():
    private = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        keys = [("after", number) for number in range(2)]
        graph = {key: dask_internals.task_for_any_worker(key, len, TaskRef("barrier")) for key in keys}
        futures = client.get({"barrier": Task("barrier", bytes, 1), **graph}, keys, sync=False)
        assert client.gather(futures) == [1, 1]
        assert len({holder for (holder,) in client.who_has(futures).values()}) == 2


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


def test_the_machines_memory_is_what_dask_takes_it_for():
    assert dask_internals.system_memory() == MEMORY_LIMIT


def test_a_class_that_cloudpickle_sends_is_known_by_an_id_that_can_be_changed():
    class Local:
        pass

    make, arguments, *_ = cloudpickle.Pickler(io.BytesIO()).reducer_override(Local)
    assert dask_internals.with_pickling_id(dask_internals.pickling_id(Local)) is make(*arguments) is Local
    assert make(*dask_internals.with_class_id(arguments, None)) is not Local
    assert make(*dask_internals.with_class_id(arguments, "other")) is dask_internals.with_pickling_id("other")


def test_a_job_leaves_no_graph_in_its_clients_log_of_messages(client):
    client.submit(abs, -1).result()
    assert "update-graph" in repr(client.scheduler_comm.recent_message_log)
    mr.compute(mr.from_sequence([1]).count(), client=client)
    assert "update-graph" not in repr(client.scheduler_comm.recent_message_log)


def test_spans_are_an_extension_that_a_scheduler_can_do_without(client):
    usual = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.extensions))
    assert usual - dask_internals.extensions_without_spans().keys() == {"spans"}


def test_a_cluster_says_whether_it_has_workers_on_order_and_what_a_lost_one_held(tmp_path):
    def wait():
        (tmp_path / "began").touch()
        while not (tmp_path / "gate").exists():
            time.sleep(0.01)

    private = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, processes=False, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert not dask_internals.may_get_workers(cluster) and not dask_internals.may_get_workers(None)
        cluster.scale(1)
        assert dask_internals.may_get_workers(cluster)
        future = client.submit(wait, key="waiting")
        while not (tmp_path / "began").exists():
            time.sleep(0.01)
        (worker,) = client.nthreads()
        client.sync(cluster.scheduler.remove_worker, worker, stimulus_id="test")
        (tmp_path / "gate").touch()
        assert dask_internals.tasks_given_to(client, worker) == [future.key]


def test_a_client_reaches_handlers_that_were_added_to_its_scheduler(client):
    dask_internals.add_handlers(client.cluster.scheduler, doubled=lambda number: 2 * number)
    call = dask_internals.call_scheduler(client, "doubled", number=21)
    assert asyncio.run_coroutine_threadsafe(call, dask_internals.event_loop(client)).result() == 42
    assert dask_internals.scheduler_address(client) == client.cluster.scheduler_address


def test_a_page_can_join_a_dashboard_that_is_added_late_and_guarded():
    class Page(web.RequestHandler):
        def get(self):
            template = '{% extends "base.html" %}{% block content %}Hello{% endblock %}'
            self.write(
                dask_internals.render_in_frame(self.settings["dask_scheduler"], "mine", "My page", template)
            )

    class Refusal(web.RequestHandler):
        def get(self):
            self.write("refused")

    async def visit():
        where = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0", "http_prefix": "inner"}
        async with Scheduler(dashboard=False, **where) as scheduler:
            assert dask_internals.http_prefix(scheduler) == "/inner/"
            dask_internals.record_task_stream(scheduler)
            dask_internals.add_page(scheduler, "mine", "My page", [("", Page, {})])
            dask_internals.add_dashboard(scheduler, ["distributed.http.health"], "inner")
            dask_internals.intercept_requests(scheduler, lambda request: Refusal if request.query else None)
            base = f"http://127.0.0.1:{scheduler.http_server.port}/inner"
            return [
                (await AsyncHTTPClient().fetch(f"{base}/{path}")).body
                for path in ("mine", "status", "mine?x")
            ]

    mine, status, refused = asyncio.run(visit())
    assert b"Hello" in mine and b'<a href="mine">My page</a>' in status and refused == b"refused"


def test_no_other_module_imports_a_private_name_of_dasks():
    private = re.compile(r"^\s*(from|import) (dask|distributed|cloudpickle)\b.*[. ]_[a-z]", re.MULTILINE)
    root = Path(__file__).parents[2]
    files = [*root.glob("daskmr/**/*.py"), *root.glob("census/**/*.py")]
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == ["dask_internals.py"]
