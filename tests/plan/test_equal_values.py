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
