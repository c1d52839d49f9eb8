"""A scheduler, two workers and a driver, each with a network and a disk of its own, that share only S3."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack

import pytest
from runtime.cluster import node
from runtime.cluster.stock import DASK, DASKMR, can_unshare, until, with_own_disk

pytestmark = pytest.mark.skipif(not can_unshare(), reason="this user cannot make network namespaces")

SCHEDULER, DASHBOARD, WORKERS = "127.0.0.2:8786", "127.0.0.2:8787", ["127.0.0.3:9000", "127.0.0.4:9000"]
JOB = """
import logging, os
import daskmr as mr

handler = logging.StreamHandler()
handler.setFormatter(logging.Formatter("[%(daskmr_step)s] %(message)s", defaults={"daskmr_step": "driver"}))
logging.basicConfig(handlers=[handler])

class Count(mr.Job):
    def setup(self):
        mr.increment("Networks", os.readlink("/proc/self/ns/net"))
        logging.warning("in %s", os.readlink("/proc/self/ns/net"))

    def mapper(self, line):
        from words import words_of
        for word in words_of(line):
            yield word, 1

    def reducer(self, word, counts):
        yield word, sum(counts)

    def read(self, paths, **options):
        return mr.read_text(paths, split_size="60kB")
"""
# It has no output, so nothing is shared. Its runs and partitions are too large to travel in their handles.
SCRIPT = """
import os, random, sys, tempfile
from operator import itemgetter
import dask
import daskmr as mr

def pairs(number):
    mr.increment("Calls", os.urandom(8).hex())
    mr.increment("Networks", os.readlink("/proc/self/ns/net"))
    return [(random.Random(index).randrange(999), f"{index:0200}") for index in range(number, 20_000, 8)]

dask.config.set(scheduler_address=sys.argv[1])
job = mr.sort(mr.from_sequence(range(8), npartitions=8).map(pairs).flatten(), itemgetter(0))
expected = sorted((pair for number in range(8) for pair in pairs(number)), key=itemgetter(0))
result = mr.compute(job)
assert result.value == expected and len(result.counters["Networks"]) == 2
assert list(job) == expected
kept = job.persist()
assert not [name for name in os.listdir(tempfile.gettempdir()) if name.startswith("daskmr")]
assert kept.compute() == expected and kept.take(3) == tuple(expected[:3])
# Its counters follow it. New names would show that it was computed again.
calls, again = (mr.compute(one).counters["Calls"] for one in (kept.count(), kept))
assert calls == again and list(calls.values()) == [1] * 8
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
            reached = (
                store,
                SCHEDULER,
                DASHBOARD,
                *(WORKERS if own else ()),
            )  # the driver cannot reach the workers
            others = ",".join(address for address in reached if address not in own)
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
            own = f"{address},{DASHBOARD}" if address == SCHEDULER else address
            where = [
                "--host",
                host,
                port_option,
                port,
                "--dashboard-address",
                f"{host}:8787",
                "--no-dashboard",
            ]
            start(own, *DASK, *command, *where, stderr=stack.enter_context(log.open("wb")))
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
        logged = set(re.findall(r"^\[Count-.*\] in (net:.*)", message, re.MULTILINE))
        page, job_id = re.search(r"Dashboard: (\S+)#(\w+)", message).groups()
        fetch = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
        visitor = start("", sys.executable, "-c", fetch, f"{page}/jobs.json", stdout=subprocess.PIPE)
        (job,) = json.loads(visitor.communicate()[0])["jobs"]
        script = start("", sys.executable, "-c", SCRIPT, SCHEDULER, stderr=subprocess.PIPE, text=True)
        message = script.communicate()[1]
        assert script.returncode == 0, message
        message, status = run("on-my-disk")
        assert (
            status == 5 and f"worker tcp://{WORKERS[0]} on " in message and "cannot see the output" in message
        )

    report = json.loads(s3.fs.cat(f"{root}/out/_report.json"))
    assert b"".join(s3.fs.cat(f"{root}/out/{name}") for name in report["files"]) == books.expected
    networks = report["counters"]["Networks"]
    assert len(networks) == 2 and os.readlink("/proc/self/ns/net") not in networks
    assert logged == networks.keys() and (job["id"], job["counters"]) == (job_id, report["counters"])
    left = {path.rpartition("/")[2] for path in s3.fs.find(f"{root}/out")} - {""}
    assert left == {"_SUCCESS", "_report.json", *report["files"]}
