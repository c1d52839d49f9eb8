"""Scratch space on the workers' own disks."""

import gc
import os
import random
import signal
import tracemalloc

import dask
import pytest
from runtime.cluster import gated
from runtime.cluster.stock import until
from support import bag_of, grouped, listed, parts

import daskmr as mr
from daskmr.runtime.on_workers import Downloads

PAIRS = [(random.Random(index).randrange(500), f"{index:0200}") for index in range(12_000)]


def files_on(cluster):
    """The scratch files of the workers that are alive."""
    return [
        path
        for folder in cluster.client.run(lambda dask_worker: dask_worker.local_directory).values()
        for path in (cluster.folder / folder).glob("daskmr-*/*")
    ]


def counting_maps(log):
    def mapper(pair):
        mr.increment("Test", "pairs")
        if int(pair[1]) % 3000 == 0:
            with open(log, "a") as file:
                print(os.getpid(), file=file)
        yield pair

    return mapper


def test_a_job_gives_its_result_and_leaves_no_files(cluster):
    job, options = mr.map_reduce(bag_of(PAIRS, 4), None, listed), {"scratch": "workers"}
    assert job.compute(client=cluster.client, **options) == grouped(PAIRS)
    assert job.compute(scheduler="sync", **options) == grouped(PAIRS)
    assert files_on(cluster) == [] and not os.path.exists("workers")


def test_only_the_maps_of_a_lost_worker_run_again(cluster, tmp_path):
    log, killed = tmp_path / "maps", tmp_path / "killed"

    def reducer(key, values):
        if str(os.getpid()) == log.read_text().split()[0] and not killed.exists():
            killed.write_text(log.read_text())
            os.kill(os.getpid(), signal.SIGKILL)
        mr.increment("Test", "keys")
        yield key, list(values)

    job = mr.map_reduce(bag_of(PAIRS, 4), counting_maps(log), reducer, reducers=12)
    result = mr.compute(job, client=cluster.client, scratch="workers")
    assert sorted(result.value) == grouped(PAIRS)
    assert result.counters["Test"] == {"pairs": len(PAIRS), "keys": len(result.value)}
    before = killed.read_text().split()
    assert len(log.read_text().split()) == 4 + before.count(before[0])


def test_a_worker_is_lost_before_the_driver_has_its_result(cluster, monkeypatch):
    fetch, killed = Downloads.fetch, []

    def kill_first(self, key, result):
        if not killed:
            (holder, *_) = cluster.client.who_has()[key]
            killed.extend(pid for pid, address in cluster.joined().items() if address == holder)
            cluster.kill(killed[0])
        return fetch(self, key, result)

    monkeypatch.setattr(Downloads, "fetch", kill_first)
    job = mr.sort(bag_of(PAIRS, 4))
    assert job.compute(client=cluster.client, scratch="workers") == sorted(PAIRS) and killed


def test_a_persisted_bag_stays_on_the_workers_and_outlives_one(cluster, tmp_path):
    log = tmp_path / "maps"
    job = mr.map_reduce(
        bag_of(PAIRS, 4), counting_maps(log), lambda key, values: [(key, "".join(values) * 8)]
    )
    expected = [(key, "".join(values) * 8) for key, values in grouped(PAIRS)]
    tracemalloc.start()
    kept = job.persist(scheduler=cluster.address, scratch="workers")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 10**7 < sum(path.stat().st_size for path in files_on(cluster))
    assert len(files_on(cluster)) == 4
    may_go = cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.workers_to_close(n=2))
    assert len(may_go) <= 2 - len({path.parent for path in files_on(cluster)})
    assert kept.compute(scheduler=cluster.address) == expected
    assert dask.compute(kept.count(), scheduler=cluster.client) == (len(expected),)
    assert len(log.read_text().split()) == 4
    with pytest.raises(mr.JobError, match="held by the workers of a cluster"):
        kept.compute(scheduler="sync")

    cluster.kill(cluster.workers[0].pid)
    assert kept.compute(client=cluster.client) == expected
    del kept
    gc.collect()
    until(lambda: not files_on(cluster))


def test_files_go_after_a_killed_driver(cluster, books, gate, start, tmp_path):
    (tmp_path / "big.txt").write_text("".join(f"w{number}\n" for number in range(100_000)))
    arguments = [
        gated.__file__,
        books.folder,
        "big.txt",
        "--scheduler",
        cluster.address,
        "--scratch",
        "workers",
    ]
    driver = start("run", *arguments, "-o", "out", environment=gate.environment("reduce"))
    gate.held()
    assert files_on(cluster)
    driver.kill()
    until(lambda: not files_on(cluster))
    assert parts(tmp_path / "out") == []
