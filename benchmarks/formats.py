"""Each reader's processor time, beside that of its format's own library, both on one thread.

    python benchmarks/formats.py --rows 1000000

"columns" works out one number from three columns. "dicts" makes every row a dict.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import deltalake
import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather, orc
from pyiceberg.catalog.sql import SqlCatalog

import daskmr as mr

os.environ["DASKMR_COMPILE"] = "always"
USED = ["n", "price", "note"]
AVRO_TYPES = {pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}


def sample(rows):
    rng = np.random.default_rng(0)
    codes = pa.array(rng.integers(10**9, size=rows)).cast(pa.string())
    shops = pa.array(rng.integers(100, size=rows)).cast(pa.string())
    columns = {"n": np.arange(rows), "price": rng.random(rows), "note": codes, "shop": shops}
    return pa.table({**columns, "sold": rng.integers(50, size=rows)})


def written(table, folder):
    """For each format: our reader, and a function from columns to what its library reads."""
    pq.write_table(table, folder / "parquet")
    orc.write_table(table, folder / "orc", compression="zstd", stripe_size=2**22)
    feather.write_feather(table, folder / "arrow")
    fields = [{"name": one.name, "type": AVRO_TYPES[one.type]} for one in table.schema]
    with open(folder / "avro", "wb") as file:
        fastavro.writer(
            file, {"type": "record", "name": "row", "fields": fields}, table.to_pylist(), "snappy"
        )
    deltalake.write_deltalake(folder / "delta", table)
    catalog = SqlCatalog("bench", uri="sqlite:///:memory:", warehouse=str(folder))
    catalog.create_namespace("db")
    iceberg = catalog.create_table("db.t", table.schema)
    iceberg.append(table)
    return {
        "parquet": (mr.read_parquet, lambda names: pq.read_table(folder / "parquet", columns=names)),
        "orc": (mr.read_orc, lambda names: orc.read_table(folder / "orc", names)),
        "arrow": (mr.read_arrow, lambda names: feather.read_table(folder / "arrow", names)),
        "avro": (mr.read_avro, lambda names: avro_records(folder / "avro")),
        "delta": (
            mr.read_delta,
            lambda names: pa.table(deltalake.DeltaTable(folder / "delta").scan(columns=names)),
        ),
        "iceberg": (
            lambda _: mr.read_iceberg(iceberg),
            lambda names: iceberg.scan(selected_fields=names).to_arrow(),
        ),
    }


def avro_records(path):
    with open(path, "rb") as file:
        yield from fastavro.reader(file)


def measure(row):
    return row["n"] + len(row["note"]) + (row["price"] > 0.5)


def theirs_on_columns(rows):
    if not isinstance(rows, pa.Table):
        return sum(map(measure, rows))
    terms = rows["n"], pc.utf8_length(rows["note"].cast(pa.string())), pc.greater(rows["price"], 0.5)
    return sum(pc.sum(one).as_py() for one in terms)


def theirs_as_dicts(rows):
    if isinstance(rows, pa.Table):
        rows = (row for batch in rows.to_batches(4096) for row in batch.to_pylist())
    return sum(map(dict.__len__, rows))


def best(function, runs):
    times = []
    for _ in range(runs + 1):  # the first also imports and compiles
        start = time.process_time()
        answer = function()
        times.append(time.process_time() - start)
    return min(times[1:]), answer


def compare(name, bag, theirs, columns, runs):
    jobs = {
        "columns": (lambda: bag().map(measure).sum(), lambda: theirs_on_columns(theirs(USED))),
        "dicts": (
            lambda: bag().map(dict.__len__).sum(),
            lambda: theirs_as_dicts(theirs(columns)),
        ),
    }
    for job, (plan, peer) in jobs.items():
        ours, answer = best(lambda plan=plan: plan().compute(scheduler="sync"), runs)
        library, expected = best(peer, runs)
        assert answer == expected, (name, job)
        print(f"| {name} | {job} | {ours:.3f} s | {library:.3f} s | {ours / library:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--formats", nargs="*")
    arguments = parser.parse_args()
    pa.set_cpu_count(1)
    table = sample(arguments.rows)
    print("| Format | Job | daskmr | Its library | Ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, (read, theirs) in written(table, Path(folder)).items():
            if name in (arguments.formats or [name]):
                compare(name, partial(read, Path(folder, name)), theirs, table.column_names, arguments.runs)


if __name__ == "__main__":
    main()
