"""Plain Python jobs against DuckDB's SQL. Arguments choose among the jobs.

DASKMR_BENCH_MEGABYTES is the size of each input, and 500 by default.
"""

from __future__ import annotations

import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import corpora
from harness import DATA, PEERS, digest, measure_in_turn, remove, require_same

MEGABYTES = int(os.environ.get("DASKMR_BENCH_MEGABYTES", 500))

_PLAIN = "quote='', escape='', auto_detect=false"
_LINES = f"read_csv($input, columns={{'line': 'VARCHAR'}}, delim=e'\\x01', {_PLAIN})"
_WORDS = f"(SELECT unnest(string_split(%s, ' ')) AS word FROM {_LINES}) WHERE word <> ''"
_SALES = f"""read_csv($input, header=true, {_PLAIN}, columns={{
    'order': 'VARCHAR', 'time': 'VARCHAR', 'store': 'VARCHAR', 'region': 'VARCHAR', 'product': 'VARCHAR',
    'quantity': 'INTEGER', 'price': 'DOUBLE', 'status': 'VARCHAR'}})"""
_EVENTS = "read_json($input, format='newline_delimited', columns={%s})"
_PARQUET = "read_parquet($input || '/*.parquet')"
_REQUEST = r'^\S+ \S+ \S+ \[[^\]]+\] "\w+ (\S+) [^"]*" (\d{3}) (?:\d+|-)'

#: The input and the SQL for each job of peers/tutorial_jobs.py.
JOBS: dict[str, tuple[Callable[[int], Path], str]] = {
    "top_words": (
        corpora.zipf_text,
        f"SELECT word, count(*) FROM {_WORDS % 'lower(line)'} GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT 100",
    ),
    "houses_for_sale": (
        corpora.blocks,
        f"""SELECT left(code, 5), sum(for_sale) AS houses FROM {_PARQUET}
        GROUP BY 1 HAVING houses > 0 ORDER BY 2 DESC, 1 DESC LIMIT 10""",
    ),
    "purchases_by_country": (
        corpora.events,
        f"""SELECT "user".country, count(*)
        FROM {_EVENTS % "type: 'VARCHAR', amount: 'DOUBLE', 'user': 'STRUCT(country VARCHAR)'"}
        WHERE type = 'purchase' AND amount > 20 GROUP BY 1 ORDER BY 1""",
    ),
    "missing_pages": (
        corpora.access_log,
        f"""SELECT request.path, count(*)
        FROM (SELECT regexp_extract(line, '{_REQUEST}', ['path', 'status']) AS request FROM {_LINES})
        WHERE request.status = '404' GROUP BY 1 ORDER BY 1""",
    ),
    "units_by_month": (
        corpora.sales,
        f"""SELECT region || ' ' || left(time, 7), sum(quantity) FROM {_SALES}
        WHERE status <> 'returned' GROUP BY 1 ORDER BY 1""",
    ),
    "generous_zones": (
        corpora.trips,
        f"""SELECT zone, count(*) FROM {_PARQUET}
        WHERE payment = 'card' AND tip / fare > 0.25 GROUP BY 1 ORDER BY 1""",
    ),
    "WordCount": (corpora.zipf_text, f"SELECT word, count(*) FROM {_WORDS % 'line'} GROUP BY 1 ORDER BY 1"),
    "DearestSale": (
        corpora.sales,
        f"""SELECT store, max(price) FROM {_SALES}
        WHERE status = 'shipped' AND quantity >= 3 GROUP BY 1 ORDER BY 1""",
    ),
    "BytesByHost": (
        corpora.access_log,
        f"""SELECT parts[1], sum(coalesce(try_cast(parts[10] AS BIGINT), 0))
        FROM (SELECT string_split(line, ' ') AS parts FROM {_LINES})
        WHERE len(parts) >= 10 GROUP BY 1 ORDER BY 1""",
    ),
    "ErrorsByHour": (
        corpora.access_log,
        rf"""SELECT regexp_extract(line, ':(\d\d):\d\d:\d\d .*" 5\d\d ', 1) AS hour, count(*) FROM {_LINES}
        GROUP BY 1 HAVING hour <> '' ORDER BY 1""",
    ),
    "MeanAmountByTag": (
        corpora.events,
        f"""SELECT tag, printf('%.3f', avg(amount)) FROM (
            SELECT unnest(tags) AS tag, amount
            FROM {_EVENTS % "tags: 'VARCHAR[]', amount: 'DOUBLE', coupon: 'VARCHAR'"} WHERE coupon IS NULL
        ) GROUP BY 1 ORDER BY 1""",
    ),
    "LongestTrip": (
        corpora.trips,
        f"""SELECT zone || '/' || CASE WHEN passengers > 2 THEN 'group' ELSE 'small' END, max(miles)
        FROM {_PARQUET} GROUP BY 1 ORDER BY 1""",
    ),
}


def ratio(name: str) -> float:
    """Time a job both ways, check that the outputs are the same, and print its row."""
    make_input, query = JOBS[name]
    source, outputs = make_input(MEGABYTES), [DATA / "output-python", DATA / "output-sql"]
    digest(source)  # so that neither contestant has to wait for the disk
    sql = query.replace("$input", f"'{source}'")
    job = [sys.executable, PEERS / "tutorial_jobs.py", name, source, outputs[0]]
    peer = [sys.executable, PEERS / "columnar.py", "duckdb_query", sql, outputs[1]]
    ours, theirs = measure_in_turn([(job, outputs[0]), (peer, outputs[1])])
    require_same(outputs, ordered=False)
    for output in outputs:
        remove(output)
    print(f"  {name:<22}{ours!s:>18}{theirs!s:>18}{ours.seconds / theirs.seconds:8.2f} x", flush=True)
    return ours.seconds / theirs.seconds


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(JOBS):
        raise SystemExit(f"no such job: {', '.join(unknown)}. The jobs are {', '.join(JOBS)}.")
    print(f"{f'Plain Python, {MEGABYTES} MB':<24}{'daskmr':>18}{'DuckDB':>18}")
    ratios = [ratio(name) for name in sys.argv[1:] or JOBS]
    print(f"  {'Geometric mean':<58}{statistics.geometric_mean(ratios):8.2f} x")
