"""Fixtures that all tests share."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

os.environ.pop("PYTHONUNBUFFERED", None)  # which would hide output that is never flushed
# A shell makes its background jobs ignore Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# So that what tests run does not depend on which kernels earlier runs left.
os.environ["DASKMR_COMPILE"] = "always"
# Keeps the runs of tests, and of doctests, out of the user's own history.
_HISTORY = tempfile.TemporaryDirectory(prefix="daskmr-tests-")
os.environ["DASKMR_HISTORY"] = _HISTORY.name

collect_ignore = ["pairs/scripts"]  # looking for doctests would import them, and so run them


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """A run remembers the environment's secrets for good, and a test's name may hold `key=lambda`."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)


@pytest.fixture(scope="session")
def data():
    """The folder of real Census Bureau files and books."""
    folder = os.environ.get("DASKMR_TEST_DATA")
    if not folder:
        pytest.skip("DASKMR_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def daskmr(tmp_path):
    """Runs the command line in a process of its own, in the test's folder."""

    def run(*arguments, check=True, **options):
        done = subprocess.run(
            [sys.executable, "-m", "daskmr", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            **options,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def client():
    """A stock cluster of two worker processes on loopback. It is not the default client."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
