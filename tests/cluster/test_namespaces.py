"""A scheduler, two workers and a driver, each with a network and a disk of its own, that share only S3."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack

import pytest
from cluster import node
from cluster.stock import DASK, DASKMR, can_unshare, until, with_own_disk

pytestmark = pytest.mark.skipif(not can_unshare(), reason="this user cannot make network namespaces")

SCHEDULER, WORKERS = "127.0.0.2:8786", ["127.0.0.3:9000", "127.0.0.4:9000"]
JOB = """
import os
import daskmr as mr

class Count(mr.Job):
    def setup(self):
        mr.increment("Networks", os.readlink("/proc/self/ns/net"))

    def mapper(self, line):
        from words import words_of
        for word in words_of(line):
            yield word, 1

    def reducer(self, word, counts):
        yield word, sum(counts)

    def read(self, paths, **options):
        return mr.read_text(paths, split_size="60kB")
"""


def test_nodes_that_share_only_s3(s3, books, tmp_path):
    root = f"s3://{s3.bucket}/{uuid.uuid4().hex}"
    for file in books.folder.iterdir():
        s3.fs.pipe(f"{root}/in/{file.name}", file.read_bytes())
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "words.py").write_text("words_of = str.split")
    store = s3.options["endpoint_url"].removeprefix("http://")
    environment = {**os.environ, **s3.environment, "TMPDIR": str(tmp_path)}

    with ExitStack() as stack:
        wires = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be short
        stack.enter_context(node.offer(wires, store))

        def start(own, *command, **options):
            others = ",".join(address for address in (store, SCHEDULER, *WORKERS) if address != own)
            apart = ["unshare", "--net", *(with_own_disk(tmp_path) if own else ())]
            process = subprocess.Popen(
                [*apart, sys.executable, node.__file__, wires, own, others, *command],
                cwd=wires if own else tmp_path,
                env=environment,
                start_new_session=True,
                **options,
            )
            stack.callback(process.wait)
            stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
            return process

        def serve(address, *command, port_option, ready):
            host, port = address.split(":")
            log = tmp_path / f"{address}.log"
            where = ["--host", host, port_option, port, "--dashboard-address", f"{host}:0", "--no-dashboard"]
            start(address, *DASK, *command, *where, stderr=stack.enter_context(log.open("wb")))
            return lambda: ready in log.read_text()

        until(serve(SCHEDULER, "scheduler", port_option="--port", ready="Scheduler at"))
        worker = ["worker", SCHEDULER, "--no-nanny", "--nthreads=1"]
        for is_ready in [
            serve(one, *worker, port_option="--worker-port", ready="Registered to") for one in WORKERS
        ]:
            until(is_ready)

        def run(out):
            command = [*DASKMR, "run", "job.py", f"{root}/in", "-o", out, "--scheduler", SCHEDULER]
            driver = start("", *command, stderr=subprocess.PIPE, text=True)
            return driver.communicate()[1], driver.returncode

        message, status = run(f"{root}/out")
        assert status == 0, message
        message, status = run("on-my-disk")
        assert (
            status == 5 and f"worker tcp://{WORKERS[0]} on " in message and "cannot see the output" in message
        )

    report = json.loads(s3.fs.cat(f"{root}/out/_report.json"))
    assert b"".join(s3.fs.cat(f"{root}/out/{name}") for name in report["files"]) == books.expected
    networks = report["counters"]["Networks"]
    assert len(networks) == 2 and os.readlink("/proc/self/ns/net") not in networks
    left = {path.rpartition("/")[2] for path in s3.fs.find(f"{root}/out")} - {""}
    assert left == {"_SUCCESS", "_report.json", *report["files"]}
