"""The scripts' input files, and their answers in plain Python. It does not import daskmr."""

import csv
import json
import os
import random
import sys
from collections import Counter
from pathlib import Path

IS_RERUN = os.path.exists("orders.csv")

_random = random.Random(1)
ORDERS = [
    {
        "id": number,
        "city": _random.choice(["Lima", "Oslo", "Pune", "Quito", "Zürich"]),
        "cents": _random.randrange(1, 10_000),
        "items": 0 if number % 700 == 3 else _random.randrange(1, 9),
    }
    for number in range(3_000)
]
#: Dividing by their items fails.
EMPTY_ORDERS = [order for order in ORDERS if not order["items"]]

GOOD_LINES = [f"{order['city']} {order['cents']}" for order in ORDERS]
#: The lines of dirty.txt that do not parse, by their numbers.
BAD_LINES = {2: "Oslo twelve", 1_500: "Lima", 3_003: "Pune 1.5"}


def totals(pairs):
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return sorted(sums.items())


CENTS = totals((order["city"], order["cents"]) for order in ORDERS)
COUNTS = totals((order["city"], 1) for order in ORDERS)
UNIT_PRICES = [(order["city"], order["cents"] // order["items"]) for order in ORDERS if order["items"]]


def lines_in(folder):
    assert Path(folder, "_SUCCESS").exists()
    parts = sorted(Path(folder).glob("part-*"))
    return [line for part in parts for line in part.read_text("utf-8").splitlines()]


def pairs_in(folder):
    return [(key, int(value)) for key, value in map(str.split, lines_in(folder))]


def json_in(folder):
    return list(map(json.loads, lines_in(folder)))


def report_in(folder):
    return json.loads(Path(folder, "_report.json").read_text("utf-8"))


def rejects_in(folder):
    lines = Path(folder, "_rejects", "part-00000.jsonl").read_text("utf-8").splitlines()
    return {reject["line"]: reject["record"] for reject in map(json.loads, lines)}


def rejects_of(result):
    return {reject.place.number: reject.record for reject in result.rejects}


def ran_on_columns(result):
    """Whether the job's first function did. A file's last few lines may be left to Python."""
    return result.report["functions"][0]["on_columns"] > 0.9 * len(ORDERS)


_forks = []
if sys.platform == "linux":
    os.register_at_fork(before=lambda: _forks.append(True))


def had_head_start():
    """Whether a job has begun in forks of this process. On a busy machine it may still end on the cluster."""
    return bool(_forks)


def has_cluster():
    return "distributed" in sys.modules


def check_reuse(result):
    """The first process runs every task, and the second runs none."""
    cache = result.counters["Cache"]
    assert (bool(cache.get("Tasks reused")), bool(cache.get("Tasks run"))) == (IS_RERUN, not IS_RERUN), cache


def _write_inputs():
    with open("orders.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(ORDERS[0]))
        writer.writeheader()
        writer.writerows(ORDERS)
    Path("orders.jsonl").write_text("\n".join(map(json.dumps, ORDERS)), "utf-8")
    Path("sales").mkdir()
    Path("sales/a.txt").write_text("\n".join(GOOD_LINES[:1_000]), "utf-8")
    Path("sales/b.txt").write_text("\n".join(GOOD_LINES[1_000:]), "utf-8")
    dirty = list(GOOD_LINES)
    for number, line in BAD_LINES.items():
        dirty.insert(number - 1, line)
    Path("dirty.txt").write_text("\n".join(dirty), "utf-8")


if not IS_RERUN:
    _write_inputs()
