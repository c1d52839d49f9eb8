"""An error shows the fields of a record that the job does not use, since they tell which one it is."""

import operator

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import run

import daskmr as mr

ROW = "{'id': 7, 'k': 1, 'name': 'row 7', 'x': 0}"


@pytest.fixture
def rows(tmp_path):
    table = pa.Table.from_pylist(
        [{"id": at, "k": at % 3, "name": f"row {at}", "x": at - 7} for at in range(300)]
    )
    pq.write_table(table, tmp_path / "rows.parquet")
    return mr.read_parquet(tmp_path / "rows.parquet")


def inverse(row):
    return 1 / row["x"]


@pytest.mark.parametrize(
    "job",
    [
        lambda rows: mr.sort(rows, inverse).pluck("k"),
        lambda rows: rows.topk(1, inverse).pluck("k"),
        lambda rows: rows.topk(1, lambda row: row["x"] or float("nan")).pluck("k"),
        lambda rows: rows.join(rows, inverse).count(),
        lambda rows: rows.foldby("k", lambda held, row: held + inverse(row), 0, operator.add),
        lambda rows: rows.foldby("k", lambda held, row: held + inverse(row), 0),
        lambda rows: mr.sort(rows, lambda row: row["k"]).map(inverse),
        lambda rows: rows.distinct("id").map(inverse),
        lambda rows: rows.join(rows, "id").map(lambda pair: inverse(pair[0])),
        lambda rows: rows.repartition(3).map(inverse),
        lambda rows: rows.random_sample(1).map(inverse),
        lambda rows: rows.map(lambda row: (1, row)).map(lambda pair: inverse(pair[1])),
        lambda rows: [(kept := rows.filter(lambda row: row["k"])).map(inverse), kept.count()],
    ],
)
def test_an_error_shows_the_whole_row(rows, job):
    with pytest.raises(mr.UserCodeError) as caught:
        run(job(rows))
    assert ROW in str(caught.value)


def test_a_writer_that_fails_on_a_cluster_shows_the_whole_row_and_writes_nothing(rows, client, tmp_path):
    with pytest.raises(mr.UserCodeError) as caught:
        mr.write_jsonl(mr.sort(rows, lambda row: row["k"]).map(inverse), tmp_path / "out", client=client)
    assert ROW in str(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.parquet"]


def test_a_function_with_effects_is_not_run_again(rows):
    seen = []

    def noted(row):
        seen.append(row["id"])
        return row

    with pytest.raises(mr.UserCodeError, match="ZeroDivisionError"):
        run(mr.sort(rows.map(noted), lambda row: row["k"]).map(inverse))
    assert seen == list(range(300))
