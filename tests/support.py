"""Helpers for the engine's tests."""

import json
from collections import defaultdict
from pathlib import Path

import daskmr as mr
from daskmr.api.bag import plan_of
from daskmr.plan.fusion import task_graph
from daskmr.plan.logical import Plan
from daskmr.plan.lowering import Lowering
from daskmr.plan.optimiser import optimised
from daskmr.plan.physical import physical

FRAMEWORK = "Map-Reduce Framework"
CONFORMANCE = Path(__file__).parent / "conformance"
#: So little that every buffer spills after a few hundred records.
TINY = {"memory_limit": "1MB"}


def run(collection, **options):
    return mr.compute(collection, scheduler="sync", **options)


def value(collection, **options):
    return run(collection, **options).value


def planned(bag):
    lowering = Lowering()
    return task_graph(lowering, lowering.keys(*physical(optimised(Plan([plan_of(bag)])))), "0" * 32)


def parts(folder):
    return [part.read_bytes() for part in sorted(Path(folder).glob("part-*"))]


def report(folder):
    return json.loads((Path(folder) / "_report.json").read_text())


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def words(line):
    for word in line.split():
        yield word, 1


def total(key, values):
    yield key, sum(values)


def listed(key, values):
    yield key, list(values)


def grouped(pairs):
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return sorted(groups.items())


def bag_of(records, partitions):
    """Unlike `from_sequence`, this does not have Dask look for tasks in every record."""
    cuts = [len(records) * number // partitions for number in range(partitions + 1)]
    return mr.from_splits(
        lambda some: (some[at : at + 100] for at in range(0, len(some), 100)),
        [records[cuts[n] : cuts[n + 1]] for n in range(partitions)],
    )
