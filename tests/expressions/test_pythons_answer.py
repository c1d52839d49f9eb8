"""Corners of the language in which a translated function could differ from CPython."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from against_python import define, small_batches_too  # noqa: F401
from support import bag_of, run, value, write

import daskmr as mr

pytestmark = pytest.mark.usefixtures("small_batches_too")

ORDERS = [{"id": number, "amount": number % 5 - 1, "note": "x"} for number in range(300)]


@pytest.mark.parametrize(
    ("raising", "handling"),
    [
        ("assert row['amount'] >= 0, f\"order {row['id']}\"", "str(error)"),
        ("assert row['amount'] >= 0, row", "repr(error)"),
        ("if row['amount'] < 0: raise Bad(row)", "str(error)"),
        ("if row['amount'] < 0: raise Bad(row=row)", "str(error)"),
        ("if row['amount'] < 0: raise Bad((1, row['id'])) from None", "str(error)"),
    ],
)
def test_what_an_exception_carries_is_read(tmp_path, raising, handling):
    function = define(
        "class Bad(Exception):\n def __init__(self, row):\n  super().__init__(row)\n"
        f"def f(row):\n try:\n  {raising}\n except Exception as error:\n  return {handling}\n"
        " return row['amount']"
    )
    pq.write_table(pa.Table.from_pylist(ORDERS), tmp_path / "a.parquet")
    bag = mr.read_parquet(tmp_path / "a.parquet").map(function)
    assert "on columns" in bag.explain()
    assert value(bag) == list(map(function, ORDERS))


@pytest.mark.parametrize(
    "source",
    [
        "def f(n):\n try:\n  import math as m\n except ImportError:\n  import operator as m\n"
        " return m.pow(n, 2)",
        "def f(n):\n try:\n  import math\n except ImportError:\n  math = operator\n return math.pow(n, 2)",
        "class A:\n __v = 1\n def f(self, n):\n  return n + self.__v\na = A()\na.__v = 2\nf = a.f",
        "__k = 5\n_A__k = 7\nclass A:\n def f(self, n):\n  __m = n * 2\n  return [__k + __m for _ in 'a']\n"
        "f = A().f",
        "__k = 5\ndef outer():\n return lambda n: n + __k\nf = outer()",
    ],
)
def test_names_mean_what_they_do_in_python(source):
    function = define(source)
    assert repr(value(bag_of(list(range(300)), 1).map(function))) == repr(list(map(function, range(300))))


@pytest.mark.parametrize(
    "line",
    ["map(seen, n)", "(seen(c) for c in n)", "each(n)", "enumerate(filter(seen, n))", "zip(map(seen, n))"],
)
def test_an_iterator_that_is_never_read_counts_nothing(line):
    function = define(
        "def seen(c):\n mr.increment('G', 'seen')\ndef each(n):\n for c in n:\n  yield seen(c)\n"
        f"def f(n):\n {line}\n return n"
    )
    assert run(bag_of(["ab"] * 300, 1).map(function)).counters == {}


@pytest.mark.parametrize(
    "wrapper",
    [
        "functools.wraps(real)(lambda text: real(text, parse_int=str))",
        "functools.partial(real, parse_int=str)",
    ],
)
def test_a_function_that_was_replaced_before_the_import_is_not_taken_for_pythons(tmp_path, wrapper):
    script = f"""
import functools, json
real = json.loads
json.loads = {wrapper}
import daskmr as mr
texts = mr.from_sequence(["[1]"] * 500, npartitions=1)
print(set(texts.map(lambda text: json.loads(text)[0]).compute(scheduler="sync", history=False)))
"""
    done = subprocess.run([sys.executable, write(tmp_path / "a.py", script)], capture_output=True, text=True)
    assert done.stdout == "{'1'}\n", done.stderr
