"""Ways of calling a function, and loops over constants, against CPython."""

# ruff: noqa: E501 (rows of programs)

import logging

import numpy as np
import pytest
from against_python import both_ways, check, define, small_batches_too, usage_of  # noqa: F401

import daskmr as mr
from daskmr.columns.needs import WHOLE
from daskmr.columns.packing import pack
from daskmr.columns.vectors import merge
from daskmr.expressions.compiler.program import UntranslatableError
from daskmr.expressions.compiler.translate import translate
from daskmr.expressions.udf import Udf

HELPERS = """
import functools, itertools, logging, sys
log = logging.getLogger("generated")
NAMES, WORDS, CASTS = ["a", "b"], frozenset({"x", "1"}), {"a": int, "b": lambda text: text + "!"}
OPTIONS = {"c": 5}

def three(a, b, c=3):
    return a, b, c

def any_number(first, *rest, scale=1, **named):
    return first * scale, rest, named, len(rest)

def wrapped(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs), len(args)
    return wrapper

@functools.lru_cache(maxsize=None)
def cached(text):
    return text.upper()

twice = wrapped(three)
"""
ROWS = [{"a": str(number), "b": "xyz"[: number % 4]} for number in range(12)]


@pytest.mark.parametrize(
    "body",
    [
        "scale = 2; g = lambda text: text * scale; scale = 3; return g(row['a']), list(map(g, row['b']))",
        "g = partial(three, row['a'], c=row['b']); return g(1), g(2, c=4)",
        "return any_number(row['a']), any_number(1, row['a'], 2, scale=2, z=row['b'], y=1)",
        "return twice(row['a'], 1), twice(row['a'], c=1, b=row['b'])",
        "return three(**row), three(1, row['a'], **OPTIONS), three(*(row['a'] + 'z')[:2], **{'c': 2})",
        "return CASTS['ab'[len(row['b']) % 2]](row['a']), CASTS[row['b'][:1] or 'a'](row['a'])",
        "return cached(row['b'])",
        "return functools.reduce(lambda a, b: b + a, row['b']), functools.reduce(operator.add, row['a'], '')",
        "return functools.reduce(lambda total, digit: total + int(digit), row['a'], 0)",
        "return list(itertools.islice(row['b'], 2)), list(itertools.islice(row['b'], int(row['a']) - 2, None))",
        "return any(word in row['b'] for word in WORDS), all(row[name] for name in NAMES if name != 'c')",
        "return any(row[name] for name in ('a', 'missing')), any(not one for one in (row['a'], row['b']))",
        "return [row[name] for name in NAMES], {name.upper(): row[name] for name in NAMES}",
        "return {name: cast(row[name]) for name, cast in CASTS.items()}",
        "return [(at, name, letter) for at, (name, letter) in enumerate(zip(NAMES, row['a'] + 'yz'))]",
        "return [name + letter for name in NAMES if row[name] for letter in row[name] for _ in range(2)]",
        "return max(map(int, row['a'] + '1'), key=lambda digit: 9 // digit), sorted(row['a'], key=lambda c: 1 / int(c))",
        "return sum(len(row[name]) for name in NAMES), max(row[NAMES[at]] for at in range(len(NAMES)))",
    ],
)
def test_calls_run_on_columns(body):
    ran, answers = check(define(f"{HELPERS}def f(row):\n    {body}"), ROWS)
    assert ran == answers > 0


@pytest.mark.parametrize(
    "body",
    [
        "{key.upper(): value * 2 for key, value in row.items() if key != 'b'}",
        "{key: value for key, value in row.items() if value}, [int(value or 0) for value in row.values()]",
        "[key for key in row.keys() if key in NAMES], {value: key for key, value in row.items()}",
    ],
)
def test_a_comprehension_over_the_fields_of_rows(body):
    rows = [
        {"a": str(n), "b": "1x"[: n % 3]} if n % 2 else {"a": "", "c": n % 5, "b": "1"} for n in range(900)
    ]
    for some in (rows[::2], rows[1::2]):
        assert len(set(check(define(f"{HELPERS}f = lambda row: ({body})"), some))) == 1
    mixed = merge(900, [(np.arange(at, 900, 2), pack(rows[at::2])) for at in (0, 1)])
    assert len(set(check(define(f"{HELPERS}f = lambda row: ({body})"), rows, vector=mixed))) == 1


def test_a_loop_over_a_constant_reads_only_its_fields():
    udf = Udf(define(HELPERS + "f = lambda row: [int(row[name]) for name in NAMES]")).analysed({})
    assert udf.needs() == [{"a": {WHOLE: {}}, "b": {WHOLE: {}}}]


@pytest.mark.parametrize(
    "write", ["print(row['a'])", "sys.stderr.write(row['a'])", "log.error('%s', row['a'])"]
)
def test_what_is_read_after_a_message_is_needed(write):
    source = f"def f(row):\n    if row['bad']:\n        {write}\n        return row['b']\n    return row['c']"
    assert Udf(define(HELPERS + source)).analysed({}).needs()[0].keys() == {"bad", "a", "b", "c"}


def test_a_record_that_may_hold_more_arguments_is_needed_whole():
    udf = Udf(define(HELPERS + "f = lambda record: three(*record)[0]")).analysed({})
    assert udf.needs() == [{WHOLE: {}}]


def test_a_program_is_out_of_date_when_its_constant_changes():
    function = define(HELPERS + "f = lambda row: [row[name] for name in NAMES]")
    program = translate(function, "value", {})
    assert program.is_current()
    function.__globals__["NAMES"].reverse()
    assert not program.is_current()


@pytest.mark.usefixtures("small_batches_too")
def test_only_the_records_that_print_or_log_are_left_to_python(capsys, caplog):
    source = """
def f(x):
    log.debug("saw %s", x)
    if x % 100 == 0:
        print("round", x)
        log.warning("round %s", x)
    return x + 1
"""
    caplog.set_level(logging.INFO, "generated")
    function = define(HELPERS + source)
    result = mr.compute(
        mr.from_sequence(range(300), npartitions=1).map(function), scheduler="sync", history=False
    )
    assert result.value == list(range(1, 301))
    assert usage_of(result) == {"map(f)": (297, 3, 0)}
    assert capsys.readouterr().out.splitlines() == caplog.messages == ["round 0", "round 100", "round 200"]
    udf = Udf(function).analysed({})
    assert udf.has_effects
    assert not udf.is_pure
    caplog.set_level(logging.DEBUG, "generated")
    with pytest.raises(UntranslatableError, match="for every record"):
        translate(function, "value", {})
