"""A run with a cache does only what has changed, and gives what a run with none gives."""

import csv
import io
import os
import random
from collections import Counter, namedtuple
from dataclasses import dataclass
from operator import add, itemgetter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import TINY, parts, report, run, value, write

import daskmr as mr

Pair = namedtuple("Pair", "word count")


@dataclass
class Words(mr.Job):
    calls: object
    times: int = 1

    def mapper(self, line):
        self.calls(f"map {line[0]}")
        mr.increment("Words", "Lines")
        for word in line.split()[1:]:
            yield word, 1

    def reducer(self, word, counts):
        self.calls("reduce")
        yield word, sum(counts) * self.times


def counted(days, times=1):
    counts = Counter(
        word for file in days.iterdir() for word in file.read_text().split() if word.startswith("w")
    )
    return sorted((word, count * times) for word, count in counts.items())


def test_an_unchanged_job_calls_no_user_function(days, cache, calls, tmp_path):
    plain = Words(calls).run(days, tmp_path / "plain", scheduler="sync")
    first = Words(calls).run(days, tmp_path / "first", scheduler="sync", cache=cache)
    calls.taken()
    again = Words(calls).run(days, tmp_path / "again", scheduler="sync", cache=cache)
    assert calls.taken() == []
    assert parts(tmp_path / "again") == parts(tmp_path / "first") == parts(tmp_path / "plain")
    assert again.counters["Words"] == first.counters["Words"] == plain.counters["Words"] == {"Lines": 150}
    assert again.counters["Cache"]["Tasks reused"] == first.counters["Cache"]["Tasks run"]
    assert "Tasks run" not in again.counters["Cache"]
    assert report(tmp_path / "again")["counters"]["Cache"] == again.counters["Cache"]


@pytest.mark.parametrize(
    ("change", "mapped"),
    [
        (lambda days: write(days / "0.txt", "0 wnew\n"), {"map 0"}),
        (lambda days: write(days / "4.txt", "4 wnew\n"), {"map 4"}),
        (lambda days: write(days / "3.txt", "3 wnew\n"), {"map 3"}),
        (lambda days: (days / "1.txt").unlink(), set()),
    ],
)
def test_only_a_new_or_changed_file_is_mapped(days, cache, calls, change, mapped):
    bag = Words(calls)(mr.read_text(days))
    run(bag, cache=cache)
    change(days), calls.taken()
    assert value(bag, cache=cache) == counted(days)
    assert set(calls.taken()) == mapped | {"reduce"}


def test_a_change_that_keeps_size_and_time_is_seen(days, cache, calls):
    bag, file = Words(calls)(mr.read_text(days)), days / "5.txt"
    run(bag, cache=cache)
    before = file.stat()
    file.write_text(file.read_text().replace("w1", "wx"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value(bag, cache=cache) == counted(days)


def test_a_large_file_is_not_mapped_again_when_the_input_grows(tmp_path, cache):
    def length(line):
        mr.increment("Lines", line[0])
        return len(repr(line))

    write(tmp_path / "in" / "b.txt", ("b" * 999 + "\n") * 9000)
    bag = mr.read_text(tmp_path / "in").map(length).sum()
    before = run(bag, cache=cache)
    write(tmp_path / "in" / "a.txt", ("a" * 999 + "\n") * 12_000)
    after = run(bag, cache=cache)
    assert (after.value, after.counters["Lines"]) == (21_000 * 1001, {"a": 12_000, "b": 9000})
    assert after.counters["Cache"]["Tasks reused"] >= before.counters["Cache"]["Tasks run"] - 1 > 1


def test_editing_a_reducer_or_a_later_step_maps_nothing(days, cache, calls):
    run(Words(calls)(mr.read_text(days)), cache=cache)
    calls.taken()
    tripled = Words(calls, times=3)(mr.read_text(days))
    assert value(tripled, cache=cache) == counted(days, 3)
    assert set(calls.taken()) == {"reduce"}
    assert value(tripled.pluck(1).sum(), cache=cache) == 900
    assert set(calls.taken()) <= {"reduce"}


def test_editing_the_end_of_a_chain_maps_nothing(days, cache, calls):
    def split(line):
        calls("split")
        return line.split()[1:]

    words = mr.read_text(days).map(split).flatten()
    assert value(words.frequencies(), cache=cache) == counted(days)
    calls.taken()
    assert value(words.foldby(len, lambda n, _: n + 1, 0, add, 0).pluck(1).sum(), cache=cache) == 300
    assert value(words.distinct(), cache=cache) == [word for word, _ in counted(days)]
    assert calls.taken() == []


def test_rejects_are_those_of_a_run_with_no_cache(days, cache):
    bag = mr.read_text(days).map(lambda line: 1 // (int(line.split()[1][1:]) - 3)).sum()
    plain, *cached = (run(bag, max_bad_records=99, **extra) for extra in [{}, *[{"cache": cache}] * 2])
    assert len(plain.rejects) == 20
    for result in cached:
        assert (result.value, result.rejects) == (plain.value, plain.rejects)
    assert cached[1].counters["Cache"]["Tasks reused"]
    for fewer in (19, 3, 0):
        with pytest.raises(mr.JobError):
            run(bag, max_bad_records=fewer, cache=cache)


CHAINS = {
    "map": lambda rows: rows.map(lambda row: str(row["k"]) * 2),
    "own classes": lambda rows: rows.map(lambda row: Pair(row["k"], row["v"])).groupby(lambda one: one.word),
    "foldby": lambda rows: rows.foldby("k", lambda total, row: total + row["v"], 0, add, 0),
    "fold in order": lambda rows: rows.foldby("k", lambda text, row: f"{text[-9:]}{row['v']}", ""),
    "stock fold": lambda rows: mr.fold_by_key(rows, mr.folds.mean.of("v"), key="k"),
    "sort": lambda rows: mr.sort(rows, key=itemgetter("k")),
    "topk": lambda rows: rows.topk(5, key=itemgetter("v")),
    "partitions": lambda rows: rows.map_partitions(lambda some: [sum(1 for _ in some)]),
    "sample": lambda rows: rows.random_sample(0.5, 1),
    "accumulate": lambda rows: rows.pluck("v").accumulate(add),
    "repartition": lambda rows: rows.pluck("v").repartition(3).map_partitions(lambda some: [sum(some)]),
    "with a total": lambda rows: rows.pluck("v").map(lambda v, n: v * n, rows.count()),
    "hashed": lambda rows: mr.map_reduce(rows, lambda row: [(row["k"], row["v"])], reducers=3),
}


def write_table(path, rng):
    rows = [{"k": rng.choice(["a", "b\nc", 'd"', "e,"]), "v": rng.randrange(99)} for _ in range(60)]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=20)
    else:
        writer = csv.DictWriter(text := io.StringIO(), ["k", "v"])
        writer.writeheader(), writer.writerows(rows)
        write(path, text.getvalue())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", CHAINS)
def test_a_changing_input_gives_what_it_gives_with_no_cache(tmp_path, cache, name, suffix):
    rng, folder = random.Random(name), tmp_path / "in"
    folder.mkdir()
    for number in (2, 4, 6):
        write_table(folder / f"{number}.{suffix}", rng)
    options = {"types": {"v": int}} if suffix == "csv" else {}
    rows = getattr(mr, f"read_{suffix}")(folder, split_size=rng.choice([150, 700]), **options)
    bag = CHAINS[name](rows)
    for number in (None, None, 1, 4):
        if number:
            write_table(folder / f"{number}.{suffix}", rng)
        assert value(bag, cache=cache, **TINY) == value(bag)


def test_a_cluster_and_the_driver_share_entries(days, cache, calls, client):
    bag = Words(calls)(mr.read_text(days))
    assert mr.compute(bag, scheduler=client, cache=cache).value == counted(days)
    calls.taken()
    for scheduler in (client, "sync", "threads"):
        assert mr.compute(bag, scheduler=scheduler, cache=cache).value == counted(days)
    assert calls.taken() == []


def test_scratch_on_the_workers_leaves_nothing_there_that_the_cache_needs(days, cache, calls, client):
    bag = Words(calls)(mr.read_text(days))
    mr.compute(bag, scheduler=client, cache=cache, scratch="workers")
    write(days / "0.txt", "0 wnew\n"), calls.taken()
    assert mr.compute(bag, scheduler=client, cache=cache, scratch="workers").value == counted(days)
    assert set(calls.taken()) == {"map 0", "reduce"}


def test_explain_says_why_a_step_would_run(days, cache, calls):
    bag = Words(calls)(mr.read_text(days))
    run(bag, cache=cache)
    assert "Words-map: 5 of 5 kept\n" in bag.explain(cache=cache)
    write(days / "0.txt", "0 wnew\n")
    assert "Words-map: 5 of 6 kept; 1 to run, since its input is new" in bag.explain(cache=cache)
    other = mr.read_text(days).map(lambda line: line.title()).frequencies()
    assert "6 to run, since its code or its settings are new" in other.explain(cache=cache)
