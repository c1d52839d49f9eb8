"""Keys sort and group as they compare in Python."""

import datetime as dt
import enum
import math
import random
from decimal import Decimal
from itertools import product
from typing import NamedTuple

import dask.bag as db
import numpy as np
import pandas as pd
import pytest
from support import listed, total, value

import daskmr as mr
from daskmr.columns.keys import encode
from daskmr.columns.packing import pack
from daskmr.columns.sort_keys import encode_vector

NUMBERS = [
    0,
    -0.0,
    1,
    1.0,
    True,
    -1,
    0.1,
    Decimal("0.1"),
    Decimal("0.10"),
    Decimal("-0.1"),
    Decimal("0.1" + "0" * 30 + "1"),
    2**53,
    2**53 + 1,
    2.0**53,
    -(2**53) - 1,
    2**63,
    2**64 + 5,
    10**30,
    10**30 + 1,
    1e30,
    5e-324,
    -5e-324,
    math.inf,
    -math.inf,
    1.5,
    Decimal("1.5"),
]
TEXTS = ["", "\0", "\0\0", "\x01", "a", "a\0", "a\0b", "aa", "10", "9", "é", "\ud800", "\ue000", "～", "😀"]
ZONE = dt.timezone(dt.timedelta(hours=-7))
FAMILIES = {
    "numbers": NUMBERS,
    "text": TEXTS,
    "bytes": [b"", b"\0", b"\0\xff", b"\xff", b"\0\0", b"a"],
    "dates": [dt.date.min, dt.date(2010, 4, 1), dt.date.max],
    "moments": [
        dt.datetime.min,
        dt.datetime(2010, 4, 1),
        pd.Timestamp("2010-04-01"),
        pd.Timestamp("2010-04-01 00:00:00.000000001"),
    ],
    "aware": [
        dt.datetime(2010, 4, 1, 7, tzinfo=dt.UTC),
        dt.datetime(2010, 4, 1, tzinfo=ZONE),
        dt.datetime(2010, 4, 1, 1, tzinfo=dt.UTC),
    ],
    "durations": [
        dt.timedelta.min,
        dt.timedelta(0),
        dt.timedelta(days=1),
        pd.Timedelta(days=1),
        dt.timedelta.max,
    ],
    "tuples": [(), *((text,) for text in TEXTS[:7]), *product(TEXTS[:7], [-1, 1, 1.0, 2**53 + 1])],
    "nested": [((), 1), (("a",), 0), (("a", "b"), 0), (("a",), 5)],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_encodings_compare_as_their_keys_do(family):
    for left, right in product(FAMILIES[family], repeat=2):
        assert (encode(left) < encode(right)) == (left < right), (left, right)
        assert (encode(left) == encode(right)) == (left == right), (left, right)
        assert (encode(mr.Descending(left)) < encode(mr.Descending(right))) == (left > right), (left, right)


def test_a_column_is_encoded_as_its_keys_are_one_by_one():
    chance = random.Random(1)
    everything = [key for family in FAMILIES.values() for key in family]
    pools = [
        *FAMILIES.values(),
        everything,
        *([key for key in everything if type(key) is kind] for kind in (int, float)),
    ]
    for pool in pools:
        for size in (1, 1, 2, 3, 5, 20):
            keys = chance.choices(pool, k=size)
            assert encode_vector(pack(keys)).to_pylist() == list(map(encode, keys))
            assert list(map(repr, pack(keys).tolist())) == list(map(repr, keys))


class State(enum.StrEnum):
    ALABAMA = "AL"


class County(NamedTuple):
    state: str
    county: str


@pytest.mark.parametrize("reducers", [None, 5])
@pytest.mark.parametrize("combiner", [None, total])
@pytest.mark.parametrize("partitions", [1, 2, 4])
@pytest.mark.parametrize(
    "keys",
    [
        [1, 1.0, True, np.int64(1), Decimal(1), np.float32(1)],
        [2.5, np.float64(2.5), Decimal("2.50")],
        [np.str_("AL"), "AL", State.ALABAMA],
        [("01", "001"), County("01", "001")],
        [None, None],
    ],
)
def test_equal_keys_meet_in_one_group_under_the_first_of_them(keys, partitions, combiner, reducers):
    pairs = db.from_sequence([(key, 1) for key in keys], npartitions=partitions)
    ((key, count),) = value(mr.map_reduce(pairs, None, total, combiner=combiner, reducers=reducers))
    assert (repr(key), count) == (repr(keys[0]), len(keys))


def test_keys_of_different_types_have_a_fixed_order():
    keys = [None, -3, 2.5, "a", b"a", dt.date(2010, 4, 1), dt.timedelta(1), ("a",)]
    pairs = db.from_sequence([(key, 0) for key in reversed(keys)], npartitions=3)
    assert [key for key, _ in value(mr.map_reduce(pairs, None, listed))] == keys


@pytest.mark.parametrize("combiner", [None, total])
@pytest.mark.parametrize(
    ("key", "message"),
    [
        (math.nan, "float is NaN"),
        (("a", math.nan), "float is NaN"),
        (pd.NaT, "NaTType is NaN"),
        (Decimal("NaN"), "Decimal is NaN"),
        (["a"], "type list.*Use a tuple"),
        (("a", {}), "type dict"),
        (frozenset("a"), "type frozenset"),
        (np.arange(2), "type ndarray"),
        (10**400, "smaller than"),
    ],
)
def test_a_key_with_no_order_is_an_error_that_names_the_step_and_type(key, message, combiner):
    job = mr.map_reduce(db.range(1, 1), lambda _: [(key, 1)], combiner=combiner, name="tally")
    with pytest.raises(mr.JobError, match=f"^tally: .*{message}"):
        value(job)
