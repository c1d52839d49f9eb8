"""A new install: jobs go round kernels until compiling them pays, or `daskmr compile` has done it."""

import csv
import json
import os
import pickle
import random
import stat
import subprocess
import sys
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pytest
from click.testing import CliRunner

from daskmr.cli.compile import command
from daskmr.columns import key_table, strings
from daskmr.columns.kernels import catalog, native, store

NEW_INSTALL = """
import pathlib, pickle, sys
from daskmr.columns.kernels import payback, store
store._installed = lambda: pathlib.Path("install").resolve()
"""


@pytest.fixture
def run(tmp_path):
    """Runs a script with a cache folder of its own, and gives its `answer` and its standard error."""

    def run(text):
        script = f"{NEW_INSTALL}{text}\nsys.stdout.buffer.write(pickle.dumps(answer))"
        (tmp_path / "job.py").write_text(script)
        variables = {"XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(tmp_path), "DASKMR_COMPILE": ""}
        done = subprocess.run(
            [sys.executable, "job.py"], cwd=tmp_path, env=os.environ | variables, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return pickle.loads(done.stdout), done.stderr.decode()

    return run


JOBS = """
import daskmr as mr
payback.REPAID_MILLISECONDS = 10**9
lines, rows, events = mr.read_text("in.csv"), mr.read_csv("in.csv"), mr.read_jsonl("in.jsonl")
prices = rows.map(lambda row: (row["shop"], float(row["price"])))
jobs = [
    mr.count_words(lines),
    lines.map(lambda line: line.split(",")).flatten().frequencies(),
    mr.fold_by_key(prices, mr.folds.sum),
    mr.fold_by_key(prices, mr.folds.max),
    events.foldby(lambda event: event["shop"].upper(), lambda total, event: total + event["id"], 0),
    mr.join(events.map(lambda event: (event["shop"], event["id"])), prices).count(),
]
answer = [job.compute(scheduler="sync") for job in jobs], "numba" in sys.modules
payback.REPAID_MILLISECONDS, sys.modules["numba"] = 0, None
answer += (dict(jobs[4].compute(scheduler="sync")),)
"""


def test_jobs_give_pythons_answers_with_no_kernel_and_even_with_no_numba(tmp_path, run):
    chance = random.Random(0)
    shops = [f"shop {'é' * (number % 19)}{number}" for number in range(3000)]
    rows = [(number, chance.choice(shops), chance.randrange(10**5) / 100) for number in range(32_000)]
    with open(tmp_path / "in.csv", "w", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([("id", "shop", "price"), *rows])
    (tmp_path / "in.jsonl").write_text(
        "\n".join(json.dumps({"id": n, "shop": shop}) for n, shop, _ in rows[:900])
    )
    text, prices, ids = (tmp_path / "in.csv").read_text("utf-8"), defaultdict(list), Counter()
    for number, shop, price in rows:
        prices[shop].append(price)
        if number < 900:
            ids[shop.upper()] += number

    ((*keyed, joined), compiled, again), errors = run(JOBS)
    assert list(map(dict, keyed)) == [
        Counter(text.split()),
        Counter(cell for line in text.splitlines() for cell in line.split(",")),
        {shop: float(sum(map(Fraction, own))) for shop, own in prices.items()},
        {shop: max(own) for shop, own in prices.items()},
        dict(ids),
    ]
    assert joined == sum(len(prices[shop]) for _, shop, _ in rows[:900])
    assert not compiled
    assert again == ids and errors.count("kernels cannot be compiled") == 1


#: Goes round a kernel for three seconds of a clock of its own, and then needs it again.
SMALL_RUN = """
import numpy as np
from daskmr.columns.kernels.groups import first_rows
clock = [0]
payback.thread_time = lambda: clock[0]
before = first_rows(np.array([1, 1, 0]), 2).tolist()
clock[0] = 3
answer = before, first_rows(np.array([1, 1, 0]), 2).tolist(), "numba" in sys.modules
"""


def test_a_kernel_is_gone_round_where_llvm_cannot_be_loaded(run):
    answer, errors = run(f"sys.modules['llvmlite'] = None{SMALL_RUN}")
    assert answer == ([0, 2], [0, 2], False) and errors.count("kernels cannot be compiled") == 1


def test_small_runs_add_up_until_one_compiles_for_the_rest(tmp_path, run):
    assert [run(SMALL_RUN)[0] for _ in range(3)] == [
        ([0, 2], [0, 2], compiled) for compiled in (False, True, False)
    ]
    assert [file.name.partition(".")[0] for file in tmp_path.glob("daskmr/*/*")] == ["_first_rows"]


def test_all_that_a_process_went_round_is_due_even_if_it_is_ended_before_compiling(run):
    first = """
clock = iter([0, 0.1, 0.1, 9])
payback.thread_time = lambda: next(clock)
answer = []
for kernel in "early", "dear":
    answer.append(payback.is_repaid(kernel))
    payback.go_round(kernel)
answer.append(payback.is_repaid("dear"))
"""
    assert run(first)[0] == [False, False, True]
    assert run("answer = [payback.is_repaid(one) for one in ('of another job', 'early')]")[0] == [False, True]


@pytest.mark.parametrize("seed", range(6))
def test_keys_keep_their_numbers_when_the_kernels_arrive(monkeypatch, seed):
    chance, table, expected, load = random.Random(seed), key_table.KeyTable(), {}, key_table._load_kernels

    def missing():
        raise native._NotCompiled

    for turn in range(12):
        monkeypatch.setattr(key_table, "_load_kernels", missing if turn < 2 * seed else load)
        tag, add, known = chance.randrange(4), chance.random() < 0.7, len(expected)
        keys = [chance.randrange(-900, 900) for _ in range(chance.choice([0, 1, 700]))]
        if tag % 2:
            numbers, firsts = table.number_ints(np.array(keys, np.int64), tag, add=add)
        else:
            keys = [b"%d" % key * (key % 9) for key in keys]
            offsets, data = strings.buffers_of(strings.of_bytes(keys))
            numbers, firsts = table.number(data, offsets[:-1], offsets[1:], tag, add=add)
        own = [
            expected.setdefault((tag, key), len(expected)) if add else expected.get((tag, key), -1)
            for key in keys
        ]
        assert numbers.tolist() == own and len(table) == len(expected)
        assert firsts.tolist() == [own.index(number) for number in range(known, len(expected))]


@pytest.mark.parametrize("spans", [[], [(3, 3)], [(0, 2), (2, 2), (5, 9)], [(5, 9), (0, 6), (0, 6)]])
def test_spans_are_copied_in_any_order(spans):
    starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
    copies = strings.of_spans(np.frombuffer(b"some bytes", np.uint8), starts, ends)
    assert copies.to_pylist() == [b"some bytes"[start:end] for start, end in spans]


def test_the_types_of_every_kernel_are_recorded():
    recorded = catalog.recorded_types()
    lengths = {name: {len(catalog.types_of(codes)) for codes in own} for name, own in recorded.items()}
    expected = {name: {function.__code__.co_argcount} for name, function in catalog.all_kernels().items()}
    assert lengths == expected, "run the kernel's tests, and then scripts/list_kernel_types.py"


def test_what_is_compiled_for_an_install_serves_its_jobs_and_its_other_users(tmp_path, run, monkeypatch):
    folder, name = tmp_path / "install", "groups._first_rows"
    types = {name: catalog.recorded_types()[name]}
    monkeypatch.setattr(catalog, "recorded_types", lambda: types)
    monkeypatch.setattr(store, "_installed", lambda: folder)
    mask = os.umask(0o077)
    try:
        assert f"are in {folder}" in CliRunner().invoke(command, catch_exceptions=False).output
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]} == {0o755, 0o644}
    assert run(SMALL_RUN)[0] == ([0, 2], [0, 2], False) and not list(tmp_path.glob("daskmr/*/*"))
    if os.geteuid() == 0:
        monkeypatch.setattr(os, "geteuid", lambda: 12345)
        assert all(store.read(file.name) for file in folder.iterdir())
