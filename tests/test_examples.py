"""Each example gives the answer of plain Python, DuckDB or networkx."""

import random
import re
import runpy
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import pytest

import daskmr as mr
from daskmr.cli.job_files import load_job
from daskmr.testing import check_job

EXAMPLES = Path(__file__).parent.parent / "examples"
DATA = EXAMPLES / "data"
TEXTS = {path.name: path.read_text() for path in sorted((DATA / "text").iterdir())}
ALL_TEXT = "".join(TEXTS.values())


def run(example, path):
    """The example's result, once it has passed `check_job`."""
    job = load_job(str(EXAMPLES / example))
    records = job.read(path, split_size=200)
    check_job(job, records.compute(scheduler="sync")[:50])
    return mr.compute(job(records), scheduler="sync")


def test_word_count():
    assert run("word_count.py", DATA / "text").value == sorted(Counter(ALL_TEXT.split()).items())


def test_common_words():
    common_words = runpy.run_path(str(EXAMPLES / "common_words.py"))["common_words"]
    expected = sorted(Counter(ALL_TEXT.split()).items(), key=lambda pair: (-pair[1], pair[0]))[:10]
    assert common_words(DATA / "text").compute(scheduler="sync") == expected


def test_grep():
    lines = [line for line in ALL_TEXT.splitlines() if "harbour" in line]
    result = run("grep.py", DATA / "text")
    assert (result.value, result.counters["Grep"]) == (lines, {"Matching lines": 4})


def test_inverted_index():
    words = {name: set(text.lower().replace(".", "").split()) for name, text in TEXTS.items()}
    index = [
        (word, [name for name in words if word in words[name]])
        for word in sorted(set().union(*words.values()))
    ]
    assert run("inverted_index.py", DATA / "text").value == index


def test_most_used_word():
    assert run("most_used_word.py", DATA / "text").value == Counter(
        re.split(r"\W+", ALL_TEXT.lower())
    ).most_common(1)


@pytest.mark.parametrize("made_up", [False, True])
def test_sessions(tmp_path, made_up):
    path, rng = tmp_path / "clicks.csv" if made_up else DATA / "clicks.csv", random.Random(0)
    if made_up:
        times = (datetime(2024, 5, 1) + timedelta(minutes=10 * rng.randrange(100)) for _ in range(150))
        path.write_text("visitor,time\n" + "".join(f"0{rng.randrange(4)},{time}\n" for time in times))
    expected = duckdb.sql(f"""
        with gaps as (
            select *, time - lag(time) over (partition by visitor order by time) > interval 30 minute as cut
            from read_csv('{path}', types={{'visitor': 'text'}})
        ), numbered as (
            select *, count(*) filter (cut) over (partition by visitor order by time) as session from gaps
        )
        select visitor, (min(time), max(time), count(*)) from numbered group by visitor, session order by all
    """).fetchall()
    assert run("sessions.py", path).value == expected


def test_reduce_side_join():
    expected = duckdb.sql(f"""
        select customer, (name, "order", total)
        from '{DATA}/shop/customers.jsonl' join '{DATA}/shop/orders.jsonl' using (customer) order by all
    """).fetchall()
    result = run("reduce_side_join.py", [DATA / "shop" / "orders.jsonl", DATA / "shop" / "customers.jsonl"])
    assert (result.value, result.counters["Join"]) == (expected, {"Orders with no customer": 1})


@pytest.mark.parametrize("made_up", [False, True])
def test_pagerank(tmp_path, made_up):
    path = tmp_path / "links.csv" if made_up else DATA / "links.csv"
    if made_up:
        edges = nx.gnm_random_graph(40, 90, seed=0, directed=True).edges
        path.write_text("source,target\n" + "".join(f"{source},{target}\n" for source, target in edges))
    graph = nx.parse_edgelist(path.read_text().splitlines()[1:], delimiter=",", create_using=nx.DiGraph)
    matrix = nx.google_matrix(graph)  # which, unlike nx.pagerank, needs no SciPy
    expected = dict(zip(graph, np.linalg.matrix_power(matrix, 500)[0], strict=True))
    pagerank = runpy.run_path(str(EXAMPLES / "pagerank.py"))["pagerank"]
    ranks = pagerank(mr.read_csv(path), tmp_path / "rounds", tolerance=1e-7, scheduler="sync")
    assert dict(ranks.compute(scheduler="sync")) == pytest.approx(expected, abs=1e-6)
