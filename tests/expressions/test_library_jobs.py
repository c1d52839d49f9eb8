"""What kernels make, through shuffles, folds, containers and writers."""

import random

import pytest
from against_python import agree, both_ways, define, small_batches_too  # noqa: F401

import daskmr as mr

TABLE = (
    'TABLE = {str(n): {"name": "x" * 2000 * (n % 2), "tags": ("a", n) * 20, "n": n % 3} for n in range(10)}\n'
)
#: Expressions of a line such as "2024-03-07T05:00:00+02:00 3".
VALUES = [
    "dt.datetime.fromisoformat(x[:25])",
    "dt.datetime.fromisoformat(x[:19]).replace(tzinfo=dt.UTC)",
    "time.strptime(x[:19], '%Y-%m-%dT%H:%M:%S')",
    "urllib.parse.urlsplit('http://a.example/' + x[8:13])",
    "TABLE[x[-1]]['name']",
    "TABLE[x[-1]]['tags']",
    "Decimal(x[-1] + '.50'[: 2 + int(x[-1]) % 2])",
]


def lines():
    chance = random.Random(0)
    return [
        f"2024-03-0{chance.randint(1, 3)}T0{chance.randrange(9)}:00:00"
        f"{chance.choice(['+02:00', '+00:00'])} {chance.randrange(10)}"
        for _ in range(900)
    ]


@pytest.mark.usefixtures("small_batches_too")
@pytest.mark.parametrize("value", VALUES)
def test_a_value_is_a_key_and_is_ranked_as_in_python(value, tmp_path):
    (tmp_path / "in").write_text("\n".join(lines()))
    pairs = mr.read_text(tmp_path / "in").map(define(f"{TABLE}def f(x): return {value}, x[-1]"))
    for bag in (
        pairs.pluck(0).frequencies(),
        pairs.distinct(),
        pairs.pluck(0).max(),
        pairs.topk(3),
        pairs.foldby(lambda pair: pair[1], lambda best, pair: min(best, pair)),
        pairs.groupby(lambda pair: pair[1]).map(lambda group: sorted({one for one, _ in group[1]})[-2:]),
    ):
        assert not isinstance(both_ways(bag), Exception)
    written = []
    for vectorize in (False, True):
        mr.write_text(pairs, folder := tmp_path / str(vectorize), scheduler="sync", vectorize=vectorize)
        written.append([file.read_text() for file in sorted(folder.glob("part*"))])
    assert written[0] == written[1]


@pytest.mark.parametrize("value", [value for value in VALUES if "TABLE" not in value])
def test_a_value_is_held_by_containers_as_in_python(value):
    records = [" ".join(one.replace(" ", "_") for one in lines()[at : at + 4]) for at in range(0, 900, 12)]
    each = f"[{value} for x in x.split()]"
    for expression in (
        f"sorted({each})",
        f"max({each}), len(set({each}))",
        f"{each}[0] in {each}[1:], str({each}[0])",
    ):
        agree(expression, records)
