"""Functions of `map_partitions`, against CPython calling them with a list."""

import random

import pytest
from against_python import both_ways, define, exactly, small_batches_too, usage_of  # noqa: F401
from support import run, write

import daskmr as mr

pytestmark = pytest.mark.usefixtures("small_batches_too")

CHANCE = random.Random(0)
LINES = [f'{CHANCE.choice("ab#")},{CHANCE.choice(["1", "22", "x"])},"p, q"' for _ in range(300)]
PRELUDE = """
import csv
NAMES = ['k', 'n', 'rest']
def split(lines):
 for line in lines:
  yield line.split(',')
"""

ALONE = [
    "return csv.reader(lines)",
    "return csv.reader(lines, delimiter=',', quotechar='\"')",
    "return list(csv.DictReader(lines, fieldnames=NAMES))",
    "return csv.reader(line.upper() for line in lines if not line.startswith('#'))",
    "reader = csv.reader(lines)\n for row in reader:\n  yield row[:1], len(row)",
    "for row in csv.DictReader(lines, fieldnames=NAMES):\n  row['n'] = row['n'] * 2\n  yield row",
    "return [line[0] for line in lines]",
    "return (cell for line in lines for cell in line.split(',') if cell)",
    "return map(str.upper, filter(None, lines))",
    "yield from lines",
    "return lines",
    "found = []\n for line in lines:\n  if line[0] != '#':\n   found.append(line[2:])\n return found",
    "pattern = re.compile('[0-9]+')\n for line in lines:\n  yield from pattern.findall(line)",
    "rows = [line.split(',') for line in lines]\n return [row[1] for row in rows]",
    "for cells in split(lines):\n  mr.increment('Keys', cells[0])\n  yield cells[1]",
    "for row in split(lines):\n  try:\n   n = int(row[1])\n  except ValueError:\n   continue\n  yield n",
]
TOGETHER = [
    "return [len(lines)]",
    "return lines[1:]",
    "return sorted(lines)",
    "return enumerate(lines)",
    "return csv.DictReader(lines)",
    "return csv.DictReader(lines, fieldnames=None)",
    "reader = csv.reader(lines)\n next(reader)\n return reader",
    "yield 'first'\n yield from lines",
    "yield from lines\n yield from lines",
    "return [(line, line == lines[0]) for line in lines]",
    "return [lines]",
    "mr.increment('Parts', 'seen')\n return lines",
    "count = 0\n for line in lines:\n  count += 1\n  yield count",
    "total = 0\n for line in lines:\n  total += len(line)\n return [total]",
    "for line in lines:\n  pass\n yield line",
    "for line in lines:\n  if line[0] == '#':\n   break\n  yield line",
    "for line in lines:\n  if line[0] == '#':\n   return\n  yield line",
    "seen = set()\n for line in lines:\n  if line not in seen:\n   seen.add(line)\n   yield line",
    "seen = {}\n for line in lines:\n  seen[line] = seen.get(line, 0) + 1\n return list(seen.items())",
    "for line in lines:\n  if line[0] == 'b':\n   name = line\n  yield name",
    "n = 0\n for row in split(lines):\n  try:\n   n = int(row[1])\n  except ValueError:\n   pass\n  yield n",
    "for row in split(lines):\n  try:\n   n = int(row[1])\n  except ValueError:\n   pass\n  yield n",
    "try:\n  for row in split(lines):\n   yield int(row[1])\n except ValueError:\n  pass",
    "a, b = [], []\n for line in lines:\n  a.append(line)\n  b.append(line[0])\n return a + b",
    "found = ['start']\n for line in lines:\n  found.append(line)\n return found",
    "return list({line for line in lines if line[0] == 'a' and line[2] == '1'})",
]


def check(tmp_path, body, lines):
    function = define(f"{PRELUDE}def f(lines):\n {body}\n")
    result = both_ways(mr.read_text(write(tmp_path / "a.txt", "\n".join(lines))).map_partitions(function))
    assert exactly(result.value) == exactly(list(function(list(lines))))
    return usage_of(result).get("map_partitions(f)", (0, 0, 0))[0]


@pytest.mark.parametrize("body", ALONE)
def test_one_that_treats_each_record_alone_runs_on_columns(tmp_path, body):
    assert check(tmp_path, body, LINES) == len(LINES)


@pytest.mark.parametrize("body", TOGETHER)
def test_any_other_is_given_the_whole_partition(tmp_path, body):
    assert check(tmp_path, body, ["b,1,first", *LINES]) == 0


@pytest.mark.parametrize("body", [one for one in ALONE if "csv" in one])
@pytest.mark.parametrize("at", [0, 39, 40, 299])
def test_a_quoted_cell_may_take_in_later_lines_and_batches(body, at):
    lines = [*LINES[:at], 'a,1,"open', *["b,2,inside"] * 70, 'c,3,shut"', "", *LINES[at:]]
    function = define(f"{PRELUDE}def f(lines):\n {body}\n")
    result = both_ways(mr.from_sequence(lines, npartitions=1).map_partitions(function))
    assert exactly(result.value) == exactly(list(function(lines)))


@pytest.mark.parametrize("max_bad_records", [0, 10])
def test_an_error_names_the_line_and_is_never_set_aside(tmp_path, max_bad_records):
    def numbers(lines):
        for line in lines:
            yield int(line)

    bag = mr.read_text(write(tmp_path / "a.txt", "1\n2\nx\n4")).map_partitions(numbers)
    message = str(both_ways(bag, max_bad_records=max_bad_records))
    assert message.startswith("map_partitions(numbers) failed") and "a.txt, line 3\n  record: 'x'" in message


def test_it_reads_only_the_columns_that_it_uses_and_takes_other_arguments(tmp_path):
    rows = mr.read_csv(write(tmp_path / "a.csv", "a,b\n1,2\n3,4\n"), types={"b": int})
    bag = rows.map_partitions(
        lambda rows, by, plus: [row["b"] * by + plus for row in rows], 10, plus=rows.count()
    )
    assert "columns b" in bag.explain() and run(bag).value == [22, 42]
