"""TPC-H's 22 queries on Bags, against DuckDB and dask.dataframe, timed inside a running program.

python benchmarks/tpch.py --scale 10 --queries 1 6 --mode script --peers duckdb
python benchmarks/tpch.py --scale 10 --queries 18 --memory-limit 500MB

Every answer is checked against DuckDB's. The queries are derived from TPC-H, and these are not TPC results.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import duckdb
from distributed import Client
from harness import DATA, REPEATS, remove
from in_process import MODES, Rows, ratio, require_answer, standing_cluster, time_in_turn
from peers import tpch_bags, tpch_sql

import daskmr as mr

GENERATOR = shutil.which(
    "tpchgen-cli", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
)
PEER_NAMES = ["duckdb", "dask.dataframe"]


def tables(scale: float, data: Path = DATA) -> Path:
    """A folder with a Parquet file for each table. It is made once and kept."""
    folder = data / f"tpch-{scale:g}"
    if not folder.exists():
        if GENERATOR is None:
            raise SystemExit("the tables are made by tpchgen-cli: pip install tpchgen-cli")
        unfinished = data / f"{folder.name}.part"
        remove(unfinished)
        subprocess.run([GENERATOR, "parquet", "-q", "-s", str(scale), "-o", unfinished], check=True)
        unfinished.rename(folder)
    return folder


def database(folder: Path) -> duckdb.DuckDBPyConnection:
    """DuckDB with a view of each file, so that it reads them for each query as the others do."""
    connection = duckdb.connect()
    for file in folder.glob("*.parquet"):
        connection.read_parquet(str(file)).create_view(file.stem)
    return connection


def on_bags(number: int, folder: Path) -> Rows:
    return tpch_bags.QUERIES[number](lambda table: mr.read_parquet(folder / f"{table}.parquet"))


def on_duckdb(number: int, connection: duckdb.DuckDBPyConnection) -> Rows:
    return connection.sql(tpch_sql.QUERIES[number]).fetchall()


def _on_cluster(client: Client, query: Callable[[], Rows]) -> Rows:
    with client.as_current():
        return query()


def _time_query(number: int, mode: str, client: Client, options: argparse.Namespace) -> dict[str, float]:
    folder = tables(options.scale)
    ours = partial(on_bags, number, folder)
    jobs = {"daskmr": partial(_on_cluster, client, ours) if mode == "cluster" else ours}
    with database(folder) as connection:
        expected = on_duckdb(number, connection)
        if "duckdb" in options.peers:
            jobs["duckdb"] = partial(on_duckdb, number, connection)
        if "dask.dataframe" in options.peers and mode == "cluster":
            # Not at the top: each worker imports this script, and pandas would count against its memory.
            from peers.tpch_frames import QUERIES

            if number in QUERIES:
                jobs["dask.dataframe"] = partial(_on_cluster, client, partial(QUERIES[number], folder))

        def check(name: str, answer: Rows) -> None:
            require_answer(f"query {number} of {name}", answer, expected, exact=name != "dask.dataframe")

        return time_in_turn(jobs, options.runs, check)


def _print_table(mode: str, client: Client, options: argparse.Namespace) -> None:
    ratios: dict[str, dict[int, float]] = {peer: {} for peer in options.peers}
    print(f"\nTPC-H at scale {options.scale:g}, {mode}, median of {options.runs}")
    print(f"  {'Query':<6}{'daskmr':>10}" + "".join(f"{peer:>22}" for peer in ratios))
    for number in options.queries:
        seconds = _time_query(number, mode, client, options)
        row = f"  {number:<6}{seconds['daskmr']:8.2f} s"
        for peer, own in ratios.items():
            if peer in seconds:
                own[number] = ratio(seconds["daskmr"], seconds[peer])
            row += f"{seconds[peer]:10.2f} s{own[number]:8.2f} x" if peer in seconds else " " * 22
        print(row.rstrip(), flush=True)
    for peer, own in ratios.items():
        if own:
            mean, worst = statistics.geometric_mean(own.values()), max(own, key=own.__getitem__)
            print(f"  Against {peer}: geometric mean {mean:.2f} x, worst {own[worst]:.2f} x (query {worst})")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    numbers = list(tpch_bags.QUERIES)
    parser.add_argument("--scale", type=float, default=1, help="1 has six million line items")
    parser.add_argument("--queries", type=int, nargs="+", choices=numbers, default=numbers, metavar="NUMBER")
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--peers", nargs="*", choices=PEER_NAMES, default=PEER_NAMES, help="those to time")
    parser.add_argument("--runs", type=int, default=REPEATS, help="timed runs, after one warm-up")
    parser.add_argument(
        "--memory-limit", help="of each worker, such as 500MB. Only daskmr then uses the cluster"
    )
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.memory_limit:
        options.mode, options.peers = ["cluster"], [peer for peer in options.peers if peer == "duckdb"]
    return options


def main() -> None:
    options = _options()
    for mode in options.mode:
        # A cluster's threads would keep a script from its head start, so each mode has a process of its own.
        if options.mode[1:]:
            subprocess.run([sys.executable, *sys.argv, "--mode", mode], check=True)
            continue
        with (
            standing_cluster(options.memory_limit or "auto") if mode == "cluster" else nullcontext() as client
        ):
            before = client.run(os.getpid) if options.memory_limit else {}
            _print_table(mode, client, options)
            if options.memory_limit:
                if restarted := before.items() - client.run(os.getpid).items():
                    raise SystemExit(f"{len(restarted)} of the workers of {options.memory_limit} restarted")
                print(f"  No worker of {options.memory_limit} restarted")


if __name__ == "__main__":
    main()
