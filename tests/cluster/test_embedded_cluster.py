"""The embedded cluster is its own user's alone."""

import os
import stat
import subprocess
import urllib.error
import urllib.request

import dask.bag as db
import psutil
import pytest
from cluster.stock import is_running, until
from distributed import Security, rpc

import daskmr as mr
from daskmr import context
from daskmr.cluster.embedded import close_all, running_cluster


@pytest.fixture(scope="module")
def embedded():
    with running_cluster(1, None) as cluster:
        yield cluster
    close_all()


def processes_of(cluster):
    host = psutil.Process(cluster._host.pid)
    return [host, *host.children(recursive=True)]


def test_it_listens_on_loopback_only(embedded):
    sockets = [one for process in processes_of(embedded) for one in process.net_connections("inet")]
    assert sum(one.status == psutil.CONN_LISTEN for one in sockets) >= 4
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}


def test_a_client_without_its_keys_is_turned_away(embedded):
    (worker,) = embedded.client.scheduler_info()["workers"].values()
    (worker_address,) = embedded.client.nthreads()
    others = Security.temporary()
    # This one trusts the cluster, so only the cluster can be the one that refuses.
    others.tls_ca_file = embedded.client.security.tls_ca_file

    async def ask(address, security):
        async with rpc(address, connection_args=security.get_connection_args("client"), timeout=0.2) as node:
            return await node.identity()

    for address in (embedded.client.scheduler.address, worker_address, worker["nanny"]):
        assert address.startswith("tls://")
        assert embedded.client.sync(ask, address, embedded.client.security)
        with pytest.raises(OSError):
            embedded.client.sync(ask, address, others)


def test_its_web_server_takes_no_orders(embedded):
    base = f"http://127.0.0.1:{embedded.client.scheduler_info()['services']['dashboard']}"
    assert urllib.request.urlopen(f"{base}/health").status == 200
    with pytest.raises(urllib.error.HTTPError):
        urllib.request.urlopen(f"{base}/api/v1/retire_workers", data=b'{"n": 1}')
    assert len(embedded.client.nthreads()) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_read_its_dashboard(embedded):
    port = embedded.client.scheduler_info()["services"]["dashboard"]
    fetch = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /status HTTP/1.0\\r\\n\\r\\n' >&3; head -1 <&3"
    replies = [
        subprocess.check_output(["bash", "-c", fetch], user=user, cwd="/") for user in ("nobody", "root")
    ]
    assert [reply.split()[1] for reply in replies] == [b"403", b"200"]


def test_its_keys_are_in_no_command_line_or_environment(embedded):
    key = embedded.client.security.tls_client_key.splitlines()[2]
    for process in processes_of(embedded):
        assert key not in str(process.cmdline()) + str(process.environ())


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
    def surroundings():
        bag = db.from_sequence([1]).map(lambda _: (os.getcwd(), os.environ.get("COLOUR")))
        return mr.compute(bag, workers=1).value[0]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLOUR", "red")
    assert surroundings() == (str(tmp_path), "red")
    monkeypatch.undo()
    assert surroundings() == (os.getcwd(), None)


def test_a_worker_that_dies_is_replaced(embedded, tmp_path):
    def die_once(number):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        mr.increment("Test", "calls")
        return number

    result = mr.compute(db.range(10, npartitions=2).map(die_once).sum(), workers=1)
    assert result.value == 45 and result.counters == {"Test": {"calls": 10}}


def test_closing_it_leaves_no_process_or_folder(embedded):
    processes = processes_of(embedded)
    close_all()
    until(lambda: not any(map(is_running, processes)))
    assert not os.path.exists(embedded.folder)
