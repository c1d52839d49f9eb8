"""Equal values can differ, as 1, 1.0 and True do. No plan may change which of them a job gives."""

import math
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from against_python import exactly
from support import TINY, value

import daskmr as mr


@pytest.mark.parametrize("hot", [1, 20_000])
@pytest.mark.parametrize("options", [{}, TINY])
def test_a_broadcast_join_gives_each_left_key_whether_or_not_the_right_side_fits(options, hot):
    left = [(1.0, "a"), (True, "b"), (Decimal(2), "c"), (-1.0, "d"), (-1, "e")]
    right = [(1, "hot")] * hot + [(key, "other") for key in range(2, 9000)]
    joined = mr.join(mr.from_sequence(left), mr.from_sequence(right, npartitions=2), "left", broadcast=True)
    assert exactly(value(joined.pluck(0), **options)) == exactly(
        [1.0] * hot + [True] * hot + [Decimal(2), -1.0, -1]
    )


@pytest.mark.parametrize("numbers", [[0.0, -1.0] * 300, [math.nan] * 300 + [-1.0] * 300, [False, -1] * 300])
@pytest.mark.parametrize("fold", [lambda a, x: max(x, a), lambda a, x: max(x, a) if x != -1 else a])
def test_a_fold_whose_later_value_wins_does_not_go_back_to_its_start(fold, numbers):
    folded = mr.from_sequence(numbers, npartitions=2).foldby(lambda x: "all", fold, 0)
    assert exactly(value(folded)) == exactly([("all", reduce(fold, numbers, 0))])


@pytest.mark.parametrize(
    "key",
    [
        lambda r: r["tenths"] if r["place"] else r["cents"],
        lambda r: r["flag"] if r["place"] else r["one"],
        lambda r: r["place"] > 0 or r["one"],
        lambda r: max(r["place"] > 0, r["one"]) if r["place"] else 1,
        lambda r: (r["text"].istitle() or r["one"], "a"),
    ],
)
def test_an_order_is_kept_if_it_decides_which_of_equal_keys_is_first(key, tmp_path):
    same = {"tenths": Decimal("1.0"), "cents": Decimal("1.00"), "flag": True, "one": 1}
    rows = [{"place": 1, "text": "Ab", **same}, {"place": 0, "text": "ab", **same}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    in_order = mr.sort(mr.read_parquet(tmp_path / "rows.parquet"), lambda r: r["place"])
    assert exactly(value(in_order.map(key).frequencies())) == exactly([(key(rows[1]), 2)])
