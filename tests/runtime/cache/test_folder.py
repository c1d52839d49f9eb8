"""The cache's folder: damage, sharing, pruning, and folders that cannot be one."""

import errno
import json
import random
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import TINY, parts, run, value, write

import daskmr as mr
from daskmr.io.storage.location import Location
from daskmr.runtime.cache import entries
from daskmr.runtime.cache.entries import CacheFolder
from daskmr.runtime.cache.upkeep import holdings, prune

SAMPLE = Path(__file__).parents[2] / "stored" / "cache-1"


def titles(days):
    return (
        mr.read_text(days).map(lambda line: [repr(line) * 500, repr(line)[1:] * 900]).flatten().frequencies()
    )


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
@pytest.mark.parametrize("where", ["entries", "data"])
def test_what_is_damaged_is_computed_again(days, cache, where, damage):
    expected, rng = value(titles(days), cache=cache, **TINY), random.Random(0)
    for file in rng.sample(files_in(cache / where), 3):
        data = bytearray(file.read_bytes())
        data[rng.randrange(len(data))] ^= 1
        file.unlink() if damage == "remove" else file.write_bytes(data[:-1] if damage == "cut" else data)
    result = run(titles(days), cache=cache, **TINY)
    assert result.value == expected and result.counters["Cache"]["Tasks run"]
    assert "Tasks run" not in run(titles(days), cache=cache, **TINY).counters["Cache"]


def test_an_entry_of_another_format_is_a_miss(days, cache, monkeypatch):
    expected = value(titles(days), cache=cache)
    monkeypatch.setattr(entries, "FORMAT", 2)
    result = run(titles(days), cache=cache)
    assert result.value == expected and "Tasks reused" not in result.counters["Cache"]


def test_a_cache_of_format_1_is_listed_used_and_pruned(days, cache):
    shutil.copytree(SAMPLE, cache)
    folder = CacheFolder(Location.parse(cache))
    assert {one.header.step for one in holdings(folder)} == {
        "WordCount-map",
        "WordCount-plan",
        "WordCount-reduce",
    }
    assert value(titles(days), cache=cache) == value(titles(days))
    prune(folder, max_bytes=0)
    assert holdings(folder) == files_in(cache / "data") == []


def test_two_jobs_share_a_cache_at_once(days, cache):
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda _: value(titles(days), cache=cache, **TINY), range(4)))
    assert values == [value(titles(days))] * 4
    assert value(titles(days), cache=cache, **TINY) == values[0]


def test_pruning_spares_what_a_running_job_uses(days, cache):
    def prune_all(word, counts):
        prune(CacheFolder(Location.parse(str(cache))), max_bytes=0)
        yield word, len(list(counts))

    run(mr.read_text(days).map(repr).distinct(), cache=cache)
    others = set((cache / "entries").iterdir())
    pairs = mr.read_text(days).map(lambda line: (line[0], repr(line) * 500))
    run(mr.map_reduce(pairs), cache=cache, **TINY)
    counts = value(mr.map_reduce(pairs, reducer=prune_all), cache=cache, **TINY)
    assert counts == [(day, 30) for day in "13579"]
    assert not others & set((cache / "entries").iterdir())


def test_the_command_lists_and_prunes(days, cache, daskmr):
    run(titles(days), cache=cache, **TINY)
    count = len(files_in(cache / "entries"))
    listing = daskmr("cache", cache, "--older-than", "1h").stdout
    assert (
        "Removed 0 entries" in listing
        and "frequencies-map" in listing
        and f"In all, {count} entries" in listing
    )
    assert f"Removed {count} entries" in daskmr("cache", cache, "--older-than", "0s").stdout
    assert files_in(cache / "data") == []


def test_it_is_private_and_says_its_format(days, cache):
    run(titles(days), cache=cache)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    assert json.loads((cache / "daskmr-cache.json").read_text()) == {"format": 1}


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("days/cache", "outside the job's input"),
        ("out/cache", "outside the job's output"),
        ("out", "outside the job's output"),
        ("notes", "holds mine.txt, and is not a cache"),
        ("notes/mine.txt/cache", "cannot be used as a cache"),
    ],
)
def test_a_folder_that_cannot_be_a_cache_is_refused_and_nothing_is_harmed(tmp_path, days, place, message):
    write(tmp_path / "notes" / "mine.txt", "mine")
    mr.write_text(titles(days), tmp_path / "out", scheduler="sync")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(mr.JobError, match=message):
        mr.write_text(
            titles(days), tmp_path / "out", overwrite=True, scheduler="sync", cache=tmp_path / place
        )
    assert sorted(tmp_path.rglob("*")) == before


def test_a_full_cache_is_named_and_the_output_stays(tmp_path, days, cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    mr.write_text(titles(days), out := tmp_path / "out", scheduler="sync")
    before = parts(out)
    monkeypatch.setattr(CacheFolder, "write", full)
    with pytest.raises(mr.OutputError, match=f"cache {cache}: No space left on device"):
        mr.write_text(titles(days), out, overwrite=True, scheduler="sync", cache=cache)
    assert parts(out) == before


def test_a_cache_that_the_workers_cannot_see_is_named(days, cache, client, monkeypatch):
    from daskmr.runtime import session

    check = session.check_cluster
    monkeypatch.setattr(session, "check_cluster", lambda *given: (check(*given), shutil.rmtree(cache)))
    with pytest.raises(mr.ClusterError, match=r"cannot see the cache .* every worker shares"):
        mr.compute(titles(days), scheduler=client, cache=cache)
