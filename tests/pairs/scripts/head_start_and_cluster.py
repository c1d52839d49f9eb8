import os

import plain

import daskmr as mr

cities = mr.read_text("sales", split_size="10kB").map(lambda line: line.split()[0])
early = cities.frequencies().persist()
assert plain.had_head_start()

# A function with an effect needs the cluster, which reads what the head start has left.
located = early.map(lambda pair: (pair, os.getpid())).compute()
assert [pair for pair, _ in located] == plain.COUNTS
assert os.getpid() not in [process for _, process in located]
assert plain.has_cluster()

assert cities.frequencies().compute() == plain.COUNTS
