import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from runtime.cluster import gated
from runtime.cluster.stock import DASKMR, Cluster, until

import daskmr as mr

S3_KEY, S3_SECRET = "daskmr-test-key", "daskmr-test-secret"


@pytest.fixture(scope="package")
def scheduler(tmp_path_factory):
    """One stock scheduler for all these tests, with whatever workers the last one left."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(scheduler):
    """It, with two workers."""
    return scheduler.scale(2)


@pytest.fixture(scope="session")
def books(tmp_path_factory):
    """Input, with its word count by a naive reference, and the parts and counters of a clean run."""
    folder = tmp_path_factory.mktemp("books")
    expected = gated.write_books(folder)
    output = tmp_path_factory.mktemp("clean") / "out"

    def count(job, output, **options):
        return mr.write_text(job(mr.read_text(folder, split_size="130kB")), output, **options)

    clean = count(gated.Gated(), output, scheduler="sync")
    parts = [part.read_bytes() for part in sorted(output.glob("part-*"))]
    assert b"".join(parts) == expected and len(parts) == 4
    assert clean.counters["Test"] == {"lines": gated.LINES, "words": expected.count(b"\n")}
    return SimpleNamespace(
        folder=folder, expected=expected, parts=parts, counters=clean.counters, count=count
    )


@pytest.fixture
def gate(tmp_path):
    folder = tmp_path / "gate"
    folder.mkdir()
    yield SimpleNamespace(
        job=lambda phase: gated.Gated(phase, str(folder)),
        environment=lambda phase: {"GATE_PHASE": phase, "GATE_FOLDER": str(folder)},
        held=lambda: int(until(lambda: (folder / "held").exists() and (folder / "held").read_text())),
        is_held=(folder / "held").exists,
        left=(folder / "left").exists,
        open=(folder / "open").touch,
    )
    (folder / "open").touch()


@pytest.fixture
def background():
    """Starts a call on another thread, and gives its future."""
    pool = ThreadPoolExecutor(4)
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def start(tmp_path):
    """Starts the command line, with a temporary folder of its own at `tmp_path/tmp`."""
    started = []
    (tmp_path / "tmp").mkdir()

    def run(*arguments, environment=None):
        process = subprocess.Popen(
            [*DASKMR, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "TMPDIR": str(tmp_path / "tmp"), **(environment or {})},
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def s3():
    """The server that `.ci/s3-server` starts, with a bucket."""
    endpoint = os.environ.get("DASKMR_TEST_S3")
    if not endpoint:
        pytest.skip("DASKMR_TEST_S3 is not set")
    options = {"endpoint_url": endpoint, "key": S3_KEY, "secret": S3_SECRET}
    fs = pytest.importorskip("s3fs").S3FileSystem(**options, use_listings_cache=False)
    bucket = f"test-{uuid.uuid4().hex}"
    fs.mkdir(bucket)
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": S3_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
    }
    return SimpleNamespace(fs=fs, bucket=bucket, options=options, environment=environment)
