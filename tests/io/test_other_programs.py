"""CSV and JSON, both ways, with DuckDB, pandas and Polars."""

import datetime as dt
import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import bag_of, value

import daskmr as mr

SCHEMA = pa.schema(
    {"text": pa.string(), "n": pa.int64(), "x": pa.float64(), "ok": pa.bool_(), "day": pa.date32()}
)


def made(seed):
    """pandas writes None as it does empty text, and ten digits of a float in JSON."""
    rng = random.Random(seed)

    def row():
        cells = {
            "text": "".join(rng.choices(['"', ",", ";", "\n", "\\", " ", "é", "😀", "01", "[", "'"], k=3)),
            "n": rng.choice([0, -7, 2**53 + 1]),
            "x": rng.randrange(-999, 999) / 8,
            "ok": rng.random() < 0.5,
            "day": dt.date(2024, 1, 1) + dt.timedelta(rng.randrange(-9999, 9999)),
        }
        return {name: None if rng.random() < 0.1 else cell for name, cell in cells.items()}

    return [row() for _ in range(60)]


def dated_as_text(rows):
    return [{**row, "day": row["day"] and row["day"].isoformat()} for row in rows]


def duckdb_writes(table, path, kind):
    options = {"csv": "csv", "jsonl": "json", "json": "json, array true"}[kind]
    duckdb.connect().register("rows", table).sql(f"copy rows to '{path}' (format {options})")


def pandas_writes(table, path, kind):
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    if kind == "csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", **({"lines": True} if kind == "jsonl" else {"indent": 2}))


def polars_writes(table, path, kind):
    getattr(pl.from_arrow(table), f"write_{kind.replace('jsonl', 'ndjson')}")(path)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json"])
@pytest.mark.parametrize("write", [duckdb_writes, pandas_writes, polars_writes])
def test_what_they_write_is_read(tmp_path, write, kind):
    for seed in range(3):
        rows = made(seed) if kind == "csv" else dated_as_text(made(seed))
        write(pa.Table.from_pylist(rows), path := tmp_path / f"{seed}.{kind}", kind)
        options = {"types": "infer", "missing": [""]} if kind == "csv" else {}
        assert repr(value(getattr(mr, f"read_{kind}")(path, split_size=700, **options))) == repr(rows)


def duckdb_reads(path, kind):
    return duckdb.sql(f"from read_{kind.removesuffix('l')}('{path}')").to_arrow_table()


def pandas_reads(path, kind):
    if kind == "csv":
        return pa.Table.from_pandas(pd.read_csv(path, dtype={"text": str}, dtype_backend="pyarrow"))
    return pa.Table.from_pandas(pd.read_json(path, lines=True, engine="pyarrow", dtype_backend="pyarrow"))


def polars_reads(path, kind):
    return (pl.read_csv if kind == "csv" else pl.read_ndjson)(path).to_arrow()


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("read", [duckdb_reads, pandas_reads, polars_reads])
def test_they_read_what_is_written(tmp_path, read, kind):
    for seed in range(3):
        rows = [*made(seed), dict.fromkeys(SCHEMA.names)]
        options = {"escape_formulas": False} if kind == "csv" else {}
        result = getattr(mr, f"write_{kind}")(
            bag_of(rows, 1), tmp_path / str(seed), scheduler="sync", **options
        )
        assert read(result.paths[0], kind).cast(SCHEMA).to_pylist() == rows
