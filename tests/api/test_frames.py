"""To and from pandas and dask.dataframe with nothing lost."""

import datetime as dt
import math
from decimal import Decimal

import dask.bag as db
import dask.dataframe as dd
import pandas as pd
import pytest

import daskmr as mr

BIG = 2**53 + 1
NOON = dt.datetime(2020, 2, 29, 12)


def records_of(bag):
    return mr.compute(bag, scheduler="sync").value


def frame_of(records):
    return mr.compute(db.from_sequence(records), scheduler="sync").to_pandas()


@pytest.mark.parametrize(
    "values",
    [
        [5, None, BIG],
        [BIG, 0.5],
        [10**30, 1],
        [True, None],
        [True, 1, 2.5],
        [0.1, None],
        ["01001", None, ""],
        ["\ud800", "a"],
        ["a", b"a", 1],
        [("01", 1), ("02", 2)],
        [[BIG, None], []],
        [{"a": 1}, {"b": 2}],
        [Decimal("0.10"), Decimal("1")],
        [NOON.date(), None],
        [NOON.date(), NOON],
    ],
    ids=ascii,
)
def test_values_go_to_pandas_and_back_with_their_types(values):
    back = records_of(mr.from_pandas(frame_of([{"v": value} for value in values]), 1))
    assert repr([row["v"] for row in back]) == repr(values)


def test_moments_go_to_pandas_and_back():
    row = {"far": dt.datetime(9999, 1, 1), "zoned": NOON.replace(tzinfo=dt.UTC), "fine": pd.Timestamp(1)}
    records = [row, dict.fromkeys(row)]
    assert records_of(mr.from_pandas(frame_of(records))) == records


def test_nan_is_not_none():
    (nan, none) = (row["v"] for row in records_of(mr.from_pandas(frame_of([{"v": math.nan}, {"v": None}]))))
    assert math.isnan(nan) and none is None


def test_columns_have_the_types_that_pandas_users_expect():
    frame = frame_of([{"i": 1, "gap": BIG, "f": 1, "b": True}, {"i": 2, "f": 2.7, "b": False, "extra": 1}])
    assert frame.dtypes.astype(str).to_dict() == {
        "i": "int64",
        "gap": "Int64",
        "f": "float64",
        "b": "bool",
        "extra": "Int64",
    }
    assert frame_of([]).columns.tolist() == ["key", "value"]


@pytest.mark.parametrize("write", [mr.write_text, mr.write_parquet, mr.write_csv, mr.write_jsonl])
def test_every_writer_gives_exact_ints_and_codes_back(tmp_path, write):
    result = write(
        db.from_sequence([("01", 5), ("02", BIG)], npartitions=2), tmp_path / "out", scheduler="sync"
    )
    assert result.to_pandas().to_dict("list") == {"key": ["01", "02"], "value": [5, BIG]}


def test_an_index_is_kept_unless_it_only_numbers_rows():
    frame = pd.DataFrame({"k": ["a", "b"], "n": [1, 2], "c": pd.Categorical(["x", None])})
    rows = [{"k": "a", "n": 1, "c": "x"}, {"k": "b", "n": 2, "c": None}]
    for same in (frame, frame.set_index("k"), frame.set_index(["k", "n"]), frame.set_index("n", drop=False)):
        assert records_of(mr.from_pandas(same, 3)) == rows
    assert records_of(mr.from_pandas(frame[1:])) == rows[1:]
    assert records_of(mr.from_pandas(pd.Series({"a": 1}))) == [{"index": "a", "value": 1}]
    with pytest.raises(mr.JobError, match="two columns named 'k'"):
        records_of(mr.from_pandas(frame.rename(columns={"n": "k"})))


@pytest.mark.parametrize("where", ["sync", "cluster"])
def test_a_bag_goes_to_dask_dataframe_and_back(where, request):
    scheduler = request.getfixturevalue("client") if where == "cluster" else where
    records = [{"code": "01001", "n": n, "tags": [1]} for n in (5, None, BIG, None)]
    frame = mr.to_dask_dataframe(db.from_sequence(records, npartitions=4))
    assert frame.n.max().compute(scheduler=scheduler) == BIG
    assert mr.compute(mr.from_dask_dataframe(frame), scheduler=scheduler).value == records


def test_the_result_of_a_shuffle_is_a_dask_dataframe():
    rows = mr.from_dask_dataframe(
        dd.from_pandas(pd.DataFrame({"k": list("abab"), "n": [1, 2, 3, 4]}), npartitions=3)
    )
    totals = mr.fold_by_key(rows, mr.folds.sum.of("n"), key="k", reducers=7)
    frame = mr.to_dask_dataframe(totals).compute(scheduler="sync")
    assert frame.to_dict("list") == {"key": ["a", "b"], "value": [4, 6]}


def test_a_reader_gives_its_own_schema(tmp_path):
    (tmp_path / "in.csv").write_text("k,n\n" + "a,\n" * 50 + f"01,{BIG}\n")
    frame = mr.to_dask_dataframe(mr.read_csv(tmp_path / "in.csv", types={"n": int}, split_size=50))
    assert frame.dropna().compute(scheduler="sync").to_dict("records") == [{"k": "01", "n": BIG}]


@pytest.mark.parametrize(("later", "message"), [({"v": 2.7}, "2.7"), ({"v": 2, "extra": 1}, "'extra'")])
def test_a_later_record_that_does_not_fit_is_an_error(later, message):
    bag = db.from_sequence([{"v": 1}, later], npartitions=2)
    with pytest.raises(mr.JobError, match=f"{message}.*Pass a schema="):
        mr.to_dask_dataframe(bag).compute(scheduler="sync")
    frame = mr.to_dask_dataframe(bag, {"v": float, "extra": int}).compute(scheduler="sync")
    assert frame.v.tolist() == [1, later["v"]]
