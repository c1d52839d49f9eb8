"""The jobs that `benchmarks/plain_python.py` times give DuckDB's answers."""

from importlib import import_module
from pathlib import Path

import pytest

duckdb = pytest.importorskip("duckdb")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        patch.setattr(import_module("corpora"), "DATA", tmp_path_factory.mktemp("inputs"))
        yield import_module("real_jobs").SUITES["real"]


@pytest.mark.parametrize("number", range(30))
def test_a_job_gives_duckdbs_answer(cases, number, tmp_path):
    case, ours, theirs = cases[number], tmp_path / "ours", tmp_path / "theirs"
    source = case.make_input(1)
    with duckdb.connect() as connection:
        expected = case.answer(case.on_duckdb(source, theirs, connection), theirs, connection)
        answer = case.answer(case.on_daskmr(source, ours, scheduler="sync"), ours, connection)
    assert expected
    assert import_module("in_process").difference(answer, expected, exact=False) is None, case.name
