"""Corners of the language in which a translated function could differ from CPython."""

import copy
import math
import subprocess
import sys
from operator import add

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from against_python import both_ways, define, small_batches_too  # noqa: F401
from support import bag_of, grouped, run, value, write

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


ADDING_TO_THE_FIRST = """
def reducer(key, values):
 first = next(values)
 for other in values:
  {}
 yield key, first
f = mapper, reducer, SHARED
"""


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(
    ("shared", "mapper", "adding"),
    [
        ("None", "own = {n}\n for key in (n % 7, n % 5):\n  yield key, own", "first |= other"),
        ("None", "own = [n]\n for key in (n % 7, n % 5):\n  yield key, own", "first += other"),
        ("{'n': 1}", "yield n % 7, SHARED\n yield n % 5, SHARED", "first['n'] += other['n']"),
        ("{1}", "yield n % 7, (n, SHARED)", "first[1].add(other[0])"),
        ("None", "own = {n}\n yield n % 7, own\n own.add(-n)\n yield n % 5, own", "first |= other"),
        ("{'n': 1}", "SHARED['n'] = n\n yield n % 7, SHARED\n SHARED['n'] = 1", "first['n'] += other['n']"),
    ],
)
def test_a_value_is_what_it_was_at_the_yield(shared, mapper, adding, partitions):
    source = f"SHARED = {shared}\ndef mapper(n):\n {mapper}" + ADDING_TO_THE_FIRST.format(adding)
    mapper, reducer, shared = define(source)
    before = copy.deepcopy(shared)
    pairs = [copy.deepcopy(pair) for number in range(300) for pair in mapper(number)]
    expected = [pair for key, values in grouped(pairs) for pair in reducer(key, iter(values))]
    assert both_ways(mr.map_reduce(bag_of(list(range(300)), partitions), mapper, reducer)).value == expected
    assert shared == before


def count_and_max(state, number):
    return state[0] + 1, number if state[1] is None else max(state[1], number)


def both_counts_and_max(left, right):
    return left[0] + right[0], max(left[1], right[1])


@pytest.mark.parametrize("partitions", [1, 2, 4, 11])
def test_an_initial_state_counts_once_though_combine_cannot_take_it(partitions):
    numbers = bag_of(list(range(8)), partitions)
    assert both_ways(numbers.fold(count_and_max, both_counts_and_max, (10, None))).value == (18, 7)
    by_parity = numbers.foldby(lambda number: number % 2, count_and_max, (10, None), both_counts_and_max)
    assert both_ways(by_parity).value == [(0, (14, 6)), (1, (14, 7))]


def test_no_function_is_called_while_a_fold_is_built_or_explained():
    calls = []
    codes = {count_and_max.__code__, both_counts_and_max.__code__}
    sys.setprofile(lambda frame, event, _: event == "call" and frame.f_code in codes and calls.append(event))
    try:
        numbers = bag_of(list(range(8)), 4)
        numbers.fold(count_and_max, both_counts_and_max, (10, None)).explain()
        numbers.foldby(bool, count_and_max, (10, None), both_counts_and_max).explain()
        assert not calls
        count_and_max((0, None), 1)
        assert calls
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("partitions", [1, 2, 3, 5, 13])
def test_floats_that_are_folded_with_a_combine_are_added_exactly(partitions):
    floats = bag_of([0.1] * 10 + [1e16, 1.0, -1e16], partitions)
    assert both_ways(floats.foldby(lambda _: "all", add, 0, add, 0)).value == [("all", 2.0)]
    assert both_ways(floats.foldby(lambda _: "all", add, combine=add)).value == [("all", 2.0)]
    assert both_ways(floats.fold(add, add, 0)).value == 2.0

    numbers = [(-1) ** number * 1.7 ** (number % 60) + number % 100 / 7 for number in range(900)]
    sums = bag_of(numbers, partitions).distinct().foldby(lambda number: int(number) % 3, add, 0, add, 0)
    groups = grouped((int(number) % 3, number) for number in set(numbers))
    assert both_ways(sums).value == [(key, math.fsum(values)) for key, values in groups]


@pytest.mark.parametrize("missing", ["object()", "'no such key'", "10**6", "0.5", "(1, 2)", "[]", "None"])
def test_a_default_keeps_its_identity(missing):
    find, is_missing, both = define(
        # The value of 3 is equal to the default, and is another object.
        f"MISSING = {missing}\nTABLE = {{1: 'one', 2: 2, 3: eval({missing!r})}}\n"
        "def find(k):\n return TABLE.get(k, MISSING)\n"
        "def is_missing(found):\n return found is MISSING\n"
        "def both(k):\n return TABLE.get(k, MISSING) is MISSING\n"
        "f = find, is_missing, both"
    )
    keys = [number % 5 for number in range(300)]
    bag = bag_of(keys, 2)
    assert both_ways(bag.map(both)).value == list(map(both, keys))
    assert both_ways(bag.map(find).map(is_missing)).value == list(map(both, keys))
