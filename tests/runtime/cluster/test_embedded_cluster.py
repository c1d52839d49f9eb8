"""The embedded cluster is its own user's alone."""

import ctypes
import os
import re
import stat
import time
import urllib.error
import urllib.request
from pathlib import Path

import dask.bag as db
import psutil
import pytest
from distributed import Security, rpc
from runtime.cluster.stock import is_running, run_program, until

import daskmr as mr
from daskmr.base import context
from daskmr.runtime.cluster.embedded import close_all, running_cluster


@pytest.fixture(scope="module", autouse=True)
def closed_afterwards():
    yield
    close_all()


@pytest.fixture
def embedded():
    with running_cluster(1, None) as cluster:
        yield cluster


def processes_of(cluster):
    return [cluster.host, *cluster.host.children(recursive=True)]


def test_it_listens_on_loopback_only(embedded):
    sockets = [one for process in processes_of(embedded) for one in process.net_connections("inet")]
    assert sum(one.status == psutil.CONN_LISTEN for one in sockets) >= 2
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}


def test_a_client_without_its_keys_is_turned_away(embedded):
    (worker_address,) = embedded.client.nthreads()
    others = Security.temporary()
    # This one trusts the cluster, so only the cluster can be the one that refuses.
    others.tls_ca_file = embedded.client.security.tls_ca_file

    async def ask(address, security):
        async with rpc(address, connection_args=security.get_connection_args("client"), timeout=0.2) as node:
            return await node.identity()

    for address in (embedded.client.scheduler.address, worker_address):
        assert address.startswith("tls://")
        assert embedded.client.sync(ask, address, embedded.client.security)
        with pytest.raises(OSError):
            embedded.client.sync(ask, address, others)


def fetch(url, data=None):
    try:
        with urllib.request.urlopen(url, data) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, f"{error.headers}{error.read().decode()}"


def test_its_dashboard_is_closed_without_the_secret_in_its_link(embedded, capsys, monkeypatch):
    monkeypatch.setattr("daskmr.runtime.watching._announced", set())
    mr.compute(db.range(1, npartitions=1), workers=1, quiet=False)
    base, secret = re.search(r"(http://127.0.0.1:\d+)/(\w{32})/mapreduce", capsys.readouterr().err).groups()
    pages = ["mapreduce", "mapreduce/jobs.json", "status", "metrics", "health", "info/main/workers.html"]
    assert [fetch(f"{base}/{secret}/{page}")[0] for page in pages] == [200] * len(pages)
    for path in ["", "sitemap.json", *pages, f"{secret[:-1]}/status", f"x/{secret}/status", "%C3%A9"]:
        status, reply = fetch(f"{base}/{path}")
        assert status == 403 and secret not in reply
    assert fetch(f"{base}/{secret}/api/v1/retire_workers", b'{"n": 1}')[0] >= 400

    (worker,) = embedded.client.scheduler_info()["workers"].values()
    assert fetch(f"http://127.0.0.1:{worker['services']['dashboard']}/metrics")[0] == 404
    key = Path(embedded.client.security.tls_client_key)
    assert key.parent == Path(embedded.folder) and stat.S_IMODE(key.stat().st_mode) == 0o600
    for process in processes_of(embedded):
        assert secret not in str(process.cmdline()) + str(process.environ())


@pytest.mark.parametrize("given", [False, True])
def test_its_scratch_is_private_and_goes_with_the_job(embedded, tmp_path, given):
    def scratch(_):
        path = context.current().scratch.path
        return path, stat.S_IMODE(os.stat(path).st_mode)

    bag = db.from_sequence([1]).map(scratch)
    ((path, mode),) = mr.compute(bag, workers=1, scratch=tmp_path if given else None).value
    assert mode == 0o700 and not os.path.exists(path)
    assert os.path.dirname(path) == (str(tmp_path) if given else embedded.folder)
    assert stat.S_IMODE(os.stat(embedded.folder).st_mode) == 0o700


def test_its_workers_follow_the_drivers_folder_and_environment(embedded, tmp_path, monkeypatch):
    def environment():
        bag = db.from_sequence([1]).map(lambda _: (os.getcwd(), os.environ.get("COLOUR")))
        return mr.compute(bag, workers=1).value[0]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLOUR", "red")
    assert environment() == (str(tmp_path), "red")
    monkeypatch.undo()
    assert environment() == (os.getcwd(), None)


def test_a_worker_that_dies_is_replaced(embedded, tmp_path):
    def die_once(number):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        mr.increment("Test", "calls")
        return number

    result = mr.compute(db.range(10, npartitions=2).map(die_once).sum(), workers=1)
    assert result.value == 45 and result.counters == {"Test": {"calls": 10}}


def test_a_crash_is_reported_with_its_signal_and_its_line_of_code(embedded):
    def read_null(number):
        return ctypes.string_at(0) if number == 3 else number

    with pytest.raises(mr.ClusterError) as caught:
        mr.compute(db.range(8, npartitions=8).map(read_null), workers=1)
    message = str(caught.value)
    assert re.search(r"died 4 times while running task .*\b3\b", message), message
    assert "crashed with SIGSEGV" in message and "in read_null" in message and "memory" not in message


def test_a_worker_that_passes_its_memory_limit_is_stopped_and_that_is_said():
    def hoard(_):
        held = b"x" * 300_000_000
        time.sleep(60)
        return held

    with pytest.raises(
        mr.ClusterError, match=r"stopped for using nearly all of its memory limit, 250.00 MiB"
    ):
        mr.compute(db.range(1, npartitions=1).map(hoard), workers=1, memory_limit="250MiB")


def test_a_memory_limit_that_no_worker_can_start_in_is_an_error():
    with pytest.raises(mr.ClusterError, match=r"memory limit"):
        mr.compute(db.range(1, npartitions=1).map(time.sleep), workers=1, memory_limit="1MiB")


def test_workers_that_die_leave_no_traceback_and_no_folder(tmp_path):
    program = """
        import os, dask.bag as db, daskmr as mr
        try:
            mr.compute(db.range(4, npartitions=4).map(lambda n: os._exit(3)), workers=2)
        except mr.ClusterError as error:
            print(error)
    """
    assert "exited with status 3" in run_program(tmp_path, program)


def test_a_child_forked_while_another_thread_starts_the_cluster_runs_its_own(tmp_path):
    program = """
        import os, sys, threading, time, warnings, dask.bag as db, daskmr as mr
        warnings.simplefilter("ignore", DeprecationWarning)
        compute, total = mr.compute, db.range(4, npartitions=2).sum()
        thread = threading.Thread(target=lambda: print(compute(total, workers=1).value, flush=True))
        thread.start()
        while "distributed" not in sys.modules:
            time.sleep(0.001)
        if not (child := os.fork()):
            print(compute(total, workers=1).value, flush=True)
            os._exit(0)
        thread.join()
        os.waitpid(child, 0)
        while len(os.listdir(os.environ["TMPDIR"])) > 1:  # the child's cluster ends when the child does
            time.sleep(0.01)
    """
    assert run_program(tmp_path, program).split() == ["6", "6"]


@pytest.mark.parametrize(
    ("change", "is_kept"), [("os.chdir('tmp')", True), ("os.environ['COLOUR'] = 'red'", False)]
)
def test_a_host_stands_by_from_the_start_of_a_command(tmp_path, change, is_kept):
    program = f"""
        import os, psutil, daskmr as mr
        from daskmr.runtime.cluster.embedded import start_for_command
        start_for_command(None, None)
        (host,) = psutil.Process().children()
        assert not host.net_connections() and not os.listdir("tmp")
        import dask.bag as db
        {change}
        here = lambda _: (os.getcwd(), os.environ.get("COLOUR"))
        assert mr.compute(db.range(1, npartitions=1).map(here), workers=1).value == [here(0)]
        print(psutil.Process().children() == [host])
    """
    assert run_program(tmp_path, program) == f"{is_kept}\n"


def test_a_cluster_whose_host_was_killed_is_replaced(embedded):
    processes = processes_of(embedded)
    embedded.host.kill()
    until(lambda: not is_running(embedded.host))
    assert mr.compute(db.range(4, npartitions=2).sum(), workers=1).value == 6
    until(lambda: not any(map(is_running, processes)))
    assert not os.path.exists(embedded.folder)


def test_closing_it_leaves_no_process_or_folder(embedded):
    processes = processes_of(embedded)
    close_all()
    until(lambda: not any(map(is_running, processes)))
    assert not os.path.exists(embedded.folder)
