import os
from concurrent.futures import ThreadPoolExecutor

import plain

import daskmr as mr

DRIVER = os.getpid()


def cents_of(line):
    city, cents = line.split()
    mr.increment("Sales", city)
    return int(cents)


def in_threads(lines):
    assert os.getpid() != DRIVER
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(cents_of, lines))


result = mr.compute(mr.read_text("sales", split_size="10kB").map_partitions(in_threads))
assert result.value == [order["cents"] for order in plain.ORDERS]
assert result.counters["Sales"] == dict(plain.COUNTS)
assert plain.has_cluster()
