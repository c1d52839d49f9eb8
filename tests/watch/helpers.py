"""Reading a cluster's dashboard, and jobs to watch on it."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import dask.bag as db

import daskmr as mr

MARKUP = "<img src=x onerror=window.hurt=1></script>{{7*7}}"


def address(client, path):
    return client.dashboard_link.removesuffix("/status") + path


def get(client, path):
    with urlopen(address(client, path), timeout=60) as response:
        return response.read().decode()


def job_named(client, name):
    jobs = json.loads(get(client, "/mapreduce/jobs.json"))["jobs"]
    return next((job for job in jobs if job["name"] == name), None)


def when(client, name, condition):
    deadline = time.monotonic() + 60
    while True:
        with suppress(HTTPError):  # the page comes with the cluster's first job
            if (job := job_named(client, name)) and condition(job):
                return job
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def held(client, gate, name, amount):
    """A plain `bag.map` whose only task counts `amount`, waits until the block ends, and counts one more."""

    def count(_):
        mr.increment("Mine", "seen", amount)
        while not os.path.exists(gate):
            time.sleep(0.02)
        mr.increment("Mine", "seen")

    with ThreadPoolExecutor() as pool:
        try:
            yield pool.submit(mr.compute, db.from_sequence([0]).map(count), client=client, name=name)
        finally:
            gate.touch()


def count_names(client, names, name, amount=1):
    bag = db.from_sequence(names, npartitions=2).map(lambda one: mr.increment(name, one, amount))
    return mr.compute(bag.count(), client=client, name=name)
