"""How large batches are, and how long they live."""

import weakref

import numpy as np
import pyarrow as pa

from daskmr.base.errors import Place
from daskmr.columns import sizes
from daskmr.columns.batches import Places, VectorBatch, derived
from daskmr.columns.tables import converted, table_of
from daskmr.columns.vector import Numbers


def test_records_that_suddenly_grow_are_noticed_by_the_time_that_they_take(monkeypatch):
    now, large = 0.0, "x" * 2_700_000
    monkeypatch.setattr(sizes, "perf_counter", lambda: now)

    def records():
        nonlocal now
        yield from ["x"] * 39_700
        for _ in range(300):
            now += 0.0002
            yield large

    counts = [chunk.count(large) for chunk in sizes.chunked(records())]
    assert sum(counts) == 300 and max(counts) < 25


def test_a_long_line_of_batches_lets_go_of_the_early_ones_and_keeps_their_places():
    batch = VectorBatch(Numbers(np.arange(100)), Places(Place("a.txt", 1), range(100)))
    alive = weakref.WeakSet()
    for _ in range(60):
        rows = np.arange(1, len(batch))
        alive.add(batch := derived(batch, batch.vector.take(rows), rows.view))
    assert len(alive) < 8 and batch.place(0) == Place("a.txt", 61)


def test_short_batches_of_wide_rows_become_few_tables():
    rows = [{f"field{at}": row for at in range(30)} for row in range(600)]
    tables = list(converted("write", table_of, (), (rows[at : at + 2] for at in range(0, 600, 2))))
    assert len(tables) == 2 and pa.concat_tables(tables).to_pylist() == rows
