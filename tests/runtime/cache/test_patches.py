"""What a job replaces in the process is put back when its last task ends."""

import logging
import os
import pickle
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import wraps
from types import SimpleNamespace

import pytest

import daskmr as mr
from daskmr.base.patches import patched


def state():
    owners = (
        os,
        os.path,
        time,
        random,
        sqlite3,
        random.Random,
        threading.Thread,
        ThreadPoolExecutor,
        type(os.environ),
    )
    callables = {
        (one.__name__, name): id(member)
        for one in owners
        for name, member in vars(one).items()
        if callable(member)
    }
    return (
        callables,
        type(os.environ).__qualname__,
        len(os.supports_dir_fd),
        id(logging.getLogRecordFactory()),
    )


def work(number):
    sqlite3.connect(":memory:").close()
    return mr.per_worker(os.path.exists, "nothing"), 1 // number


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
@pytest.mark.parametrize("numbers", [[1, 2, 3], [0]], ids=["succeeds", "fails"])
def test_the_driver_is_as_it_was(cache, scheduler, numbers):
    before = state()
    with suppress(mr.UserCodeError):
        mr.compute(mr.from_sequence(numbers, npartitions=3).map(work), scheduler=scheduler, cache=cache)
    assert state() == before


def test_shared_workers_are_as_they_were(cache, client):
    def is_plain():
        return [
            hasattr(one, "__wrapped__")
            for one in (
                os.stat,
                threading.Thread.start,
                ThreadPoolExecutor.submit,
                type(os.environ).__getitem__,
            )
        ]

    during = mr.from_sequence(range(8), npartitions=8).map(
        lambda _: hasattr(threading.Thread.start, "__wrapped__")
    )
    assert all(mr.compute(during, client=client, cache=cache).value)
    assert list(client.run(is_plain).values()) == [[False] * 4] * 2


def test_a_watched_function_passes_for_the_plain_one(cache):
    def check(_):
        return os.stat in os.supports_dir_fd, pickle.loads(pickle.dumps(os.stat)) is os.stat, os.stat.__name__

    assert mr.compute(mr.from_sequence([1]).map(check), scheduler="sync", cache=cache).value == [
        (True, True, "stat")
    ]


def adding(letter):
    return lambda plain: wraps(plain)(lambda: plain() + letter)


def test_blocks_may_overlap_in_any_order():
    rng, wraps_ = random.Random(0), [adding("a"), adding("b")]
    owner = SimpleNamespace(f=(plain := lambda: ""))
    blocks = []
    for _ in range(300):
        if blocks and rng.random() < 0.55:
            blocks.pop(rng.randrange(len(blocks)))[1].close()
        else:
            which, stack = rng.randrange(2), ExitStack()
            stack.enter_context(patched(owner, "f", wraps_[which]))
            blocks.append(("ab"[which], stack))
        assert {letter for letter, _ in blocks} <= set(owner.f()) and len(owner.f()) <= 2
        assert blocks or owner.f is plain


def test_someone_elses_wrapper_on_top_stays():
    owner, ours = SimpleNamespace(f=(plain := lambda: "")), adding("a")
    with patched(owner, "f", ours):
        saved = owner.f
        owner.f = theirs = adding("x")(saved)
    assert owner.f is theirs
    with patched(owner, "f", ours):
        assert owner.f is not theirs
    assert owner.f is theirs
    owner.f = saved  # they undo theirs, and the next task clears ours away
    with patched(owner, "f", ours):
        assert owner.f() == "a"
    assert owner.f is plain
