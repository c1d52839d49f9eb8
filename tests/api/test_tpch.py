"""TPC-H's 22 queries on Bags give DuckDB's answers. `benchmarks/tpch.py` times them."""

from importlib import import_module
from pathlib import Path

import dask
import pytest

#: The smallest in hundredths at which every query has an answer: 17 has none at 0.01, nor 11 at 0.02.
SCALE = 0.03


@pytest.fixture(scope="module")
def tpch():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        benchmark = import_module("tpch")
        if benchmark.GENERATOR is None:
            pytest.skip("tpchgen-cli is not installed")
        yield benchmark


@pytest.fixture(scope="module")
def folder(tpch, tmp_path_factory):
    return tpch.tables(SCALE, tmp_path_factory.mktemp("tpch"))


@pytest.mark.parametrize("number", range(1, 23))
def test_a_query_gives_duckdbs_answer(tpch, folder, number):
    with tpch.database(folder) as connection:
        expected = tpch.on_duckdb(number, connection)
    # No rows, a null, or a key with only zeros would prove little.
    assert expected and all(any(row[1:] or row) for row in expected)
    with dask.config.set(scheduler="sync"):
        answer = tpch.on_bags(number, folder)
    assert import_module("in_process").difference(answer, expected) is None
