"""Reaching a stock cluster, and what is said when it is unfit for a job."""

import json
import os
import re
import signal
import socket
import sys
import tempfile
from pathlib import Path

import dask
import dask.bag as db
import pytest
from distributed import Client, LocalCluster, Security
from runtime.cluster.gated import Gated
from runtime.cluster.stock import Cluster, can_unshare, until, with_own_disk

import daskmr as mr
from daskmr.base import context
from daskmr.runtime.cluster import connecting, preflight, waiting


def total(**options):
    return mr.compute(db.range(10, npartitions=2).sum(), **options).value


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_SECONDS", 0.3)


def test_a_scheduler_is_named_by_address_by_file_or_in_dasks_settings(cluster, tmp_path):
    def where(**options):
        return set(mr.compute(db.range(8, npartitions=8).map(lambda _: os.getpid()), **options).value)

    (tmp_path / "cluster").write_bytes(cluster.file.read_bytes())
    workers = set(cluster.joined())
    for name in (cluster.address, cluster.address[len("tcp://") :], cluster.file, str(tmp_path / "cluster")):
        assert where(scheduler=name) <= workers
    with dask.config.set({"scheduler-address": cluster.address}):
        assert where() <= workers


def test_tls_takes_dasks_own_settings(tmp_path, books, impatient, monkeypatch):
    keys = Security.temporary()
    (tmp_path / "cert.pem").write_text(keys.tls_ca_file)
    (tmp_path / "key.pem").write_text(keys.tls_client_key)
    prefix, cert, key = "DASK_DISTRIBUTED__COMM__", str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    environment = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": cert}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        environment |= {f"{prefix}TLS__{role}__CERT": cert, f"{prefix}TLS__{role}__KEY": key}
    with Cluster(tmp_path, "--protocol", "tls", environment=environment) as cluster:
        cluster.start_worker("--protocol", "tls")
        assert cluster.address.startswith("tls://")
        with pytest.raises(
            mr.ClusterError, match=r"cannot reach the scheduler at tls:.*distributed\.comm\.tls"
        ):
            total(scheduler=cluster.file)
        monkeypatch.undo()
        settings = {
            name[len("DASK_") :].lower().replace("__", "."): text for name, text in environment.items()
        }
        with dask.config.set({**settings, "distributed.comm.require_encryption": True}):
            result = books.count(Gated(), tmp_path / "out", scheduler=cluster.file)
    assert [Path(path).read_bytes() for path in result.paths] == books.parts


def test_a_scheduler_that_is_not_there_is_named(impatient, tmp_path):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as mute:
        closed.bind(("127.0.0.1", 0))
        for port in (closed.getsockname()[1], mute.getsockname()[1], "port"):
            with pytest.raises(
                mr.ClusterError, match=f"cannot reach the scheduler at tcp://127.0.0.1:{port}"
            ):
                mr.write_text(db.from_sequence("a"), tmp_path / "out", scheduler=f"tcp://127.0.0.1:{port}")
    assert not (tmp_path / "out").exists()


def test_a_scheduler_file_that_is_missing_or_wrong_is_named(impatient, tmp_path):
    file = tmp_path / "scheduler.json"
    with pytest.raises(mr.ClusterError, match=f"scheduler file {file}: No such file"):
        total(scheduler=file)
    file.write_text(json.dumps(["something else"]))
    with pytest.raises(mr.ClusterError, match="holds no scheduler's address"):
        total(scheduler=file)


def test_a_closed_client_is_refused(cluster):
    with Client(cluster.address, set_as_default=False) as client:
        pass
    with pytest.raises(mr.ClusterError, match="the client is closed"):
        total(client=client)


def test_a_scheduler_that_freezes_is_reported_and_then_given_up(
    cluster, books, gate, background, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(waiting, "SILENCE_SECONDS", 0)
    job = background(books.count, gate.job("map"), tmp_path / "out", client=cluster.client)
    gate.held()
    cluster.scheduler.send_signal(signal.SIGSTOP)
    try:
        until(lambda: f"{cluster.address} has not answered" in capsys.readouterr().err)
        monkeypatch.setattr(waiting, "SCHEDULER_SECONDS", 0)
        with pytest.raises(mr.ClusterError, match="has not answered"):
            job.result()
    finally:
        cluster.scheduler.send_signal(signal.SIGCONT)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "version"), [("daskmr", "0.0.1"), ("Python", "3.9")])
def test_another_version_on_a_worker_is_named(cluster, monkeypatch, name, version):
    def pretend(version):
        from daskmr.runtime.cluster import node_checks

        node_checks.RELEASE[name], before = version, node_checks.RELEASE[name]
        return before

    odd = max(cluster.joined().values())
    before = cluster.client.run(pretend, version, workers=[odd])[odd]
    message = f"worker {odd} on {socket.gethostname()} has {name} {version}, and this job .* {name} {before}"
    try:
        with pytest.raises(mr.ClusterError, match=f"{message}.*\n  1 of 2 workers"):
            total(client=cluster.client)
        # As if it had joined after the check.
        monkeypatch.setattr(preflight, "check_workers", lambda *_: None)
        with dask.annotate(workers=[odd]), pytest.raises(mr.ClusterError, match=message):
            total(client=cluster.client)
    finally:
        cluster.client.run(pretend, before, workers=[odd])


def test_another_version_on_the_scheduler_is_named(cluster, monkeypatch):
    monkeypatch.setitem(preflight.RELEASE, "daskmr", "9.9")
    with pytest.raises(
        mr.ClusterError, match=f"the scheduler at {cluster.address} .* has daskmr 0.* daskmr 9.9"
    ):
        total(client=cluster.client)


def test_a_package_that_workers_lack_is_named_and_kills_none(cluster, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "only_here.py").write_text("def double(number): return 2 * number")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    import only_here

    def imports_late(number):
        import only_here

        return only_here.double(number)

    workers = cluster.joined()
    with pytest.raises(mr.ClusterError, match=r"worker tcp://127\S+ on \S+ cannot import only_here"):
        mr.compute(db.range(4, npartitions=2).map(only_here.double), client=cluster.client)
    with pytest.raises(mr.UserCodeError, match=r"(?s)No module named 'only_here'.*on worker tcp://127"):
        mr.compute(db.range(4, npartitions=2).map(imports_late), client=cluster.client)
    del sys.modules["only_here"]
    assert cluster.joined() == workers


def scratch_of(**options):
    def scratch(_):
        folder = context.current().scratch
        return folder and (folder.path, os.stat(folder.path).st_mode & 0o777)

    return mr.compute(db.from_sequence([1]).map(scratch), **options).value[0]


def test_workers_on_this_machine_get_a_private_temporary_folder(cluster):
    path, mode = scratch_of(client=cluster.client)
    assert os.path.dirname(path) == tempfile.gettempdir() and mode == 0o700 and not os.path.exists(path)


@pytest.mark.skipif(not can_unshare(), reason="this user cannot give a worker a disk of its own")
def test_a_worker_that_does_not_share_a_folder_is_named(cluster, books, tmp_path, monkeypatch):
    own, shared = tmp_path / "own", tmp_path / "shared"
    own.mkdir()
    (own / "in.txt").write_text("a b\n")
    apart = cluster.start_worker(inside=with_own_disk(own))
    address = cluster.joined()[apart.pid]

    def refused(problem, source=books.folder, out=shared, **options):
        with pytest.raises(mr.ClusterError, match=f"worker {address} on {socket.gethostname()} {problem}"):
            Gated().run(source, out, client=cluster.client, **options)
        assert not out.exists()

    try:
        refused(f"cannot see the input {own}/in.txt", source=own / "in.txt")
        refused(f"cannot see the output folder {own}/out", out=own / "out")
        refused(f"cannot see the scratch folder {own}/daskmr-", scratch=own)
        cluster.client.run((own / "in.txt").write_text, "another file\n", workers=[address])
        refused(f"sees another file than the driver did: {own}/in.txt", source=own / "in.txt")

        monkeypatch.setattr(tempfile, "tempdir", str(own))
        path, mode = scratch_of(client=cluster.client)  # which is on the worker's own disk
        assert path.startswith(str(cluster.folder)) and mode == 0o700
        counts = mr.compute(Gated()(mr.read_text(books.folder)), client=cluster.client).value
        assert "".join(f"{word}\t{count}\n" for word, count in counts).encode() == books.expected

        # As if it had joined after the check.
        monkeypatch.setattr(preflight, "check_workers", lambda *_: None)
        with dask.annotate(workers=[address]):
            refused("sees another file", source=own / "in.txt")
            refused("cannot see the output folder", out=own / "out")
    finally:
        cluster.kill(apart.pid)


def test_losing_every_worker_is_reported_and_then_an_error(
    cluster, books, gate, background, tmp_path, capsys
):
    job = background(
        books.count, gate.job("map"), tmp_path / "out", client=cluster.client, wait_for_workers=3
    )
    gate.held()
    cluster.scale(0)
    with pytest.raises(mr.ClusterError, match=f"{cluster.address} has had no workers for"):
        job.result()
    assert "has no workers. Waiting for one, for up to 3 s" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_with_no_workers_the_command_says_so(scheduler, books, daskmr):
    scheduler.scale(0)
    done = daskmr(
        "wordcount", books.folder, "--scheduler", scheduler.file, "--wait-for-workers=0", check=False
    )
    assert done.returncode == 5 and f"{scheduler.address} has had no workers" in done.stderr


def test_a_late_worker_with_no_daskmr_is_named_and_lives(scheduler, background, tmp_path, capsys):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['daskmr'] = None")
    job = background(total, client=scheduler.scale(0).client, wait_for_workers=120)
    until(lambda: "has no workers" in capsys.readouterr().err)
    bare = scheduler.start_worker(environment={"PYTHONPATH": str(tmp_path)})
    try:
        message = re.escape(f"worker {scheduler.joined()[bare.pid]} cannot import daskmr")
        with pytest.raises(mr.ClusterError, match=message):
            job.result()
        with pytest.raises(mr.ClusterError, match=message):
            total(client=scheduler.client)
        assert bare.poll() is None
    finally:
        scheduler.kill(bare.pid)


def test_an_adaptive_cluster_is_waited_for(monkeypatch, capsys):
    monkeypatch.setattr(waiting, "WORKER_SECONDS", 0)
    monkeypatch.setattr(waiting, "_CHECK_SECONDS", 0.05)
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **where) as cluster, Client(cluster, set_as_default=False) as client:
        with pytest.raises(mr.ClusterError, match="no workers"):
            total(client=client)
        cluster.adapt(minimum=0, maximum=1, interval="500ms")
        assert scratch_of(client=client) is not None
    assert "Waiting for the cluster to start some" in capsys.readouterr().err


def test_a_cluster_that_keeps_its_orders_on_a_server_is_waited_for(
    scheduler, background, monkeypatch, capsys
):
    class Gateway:
        """As little as Dask Gateway's cluster object, or the Kubernetes operator's, tells a client."""

        scheduler_address = scheduler.scale(0).address
        loop = security = status = None

        def __await__(self):
            return iter(())

    monkeypatch.setattr(waiting, "WORKER_SECONDS", 0)
    monkeypatch.setattr(waiting, "_CHECK_SECONDS", 0.05)
    with Client(Gateway(), set_as_default=False) as client:
        job = background(mr.compute, db.range(4, npartitions=2).sum(), client=client)
        until(lambda: job.done() or "Waiting for the cluster" in capsys.readouterr().err)
        scheduler.scale(1)
        assert job.result().value == 6
