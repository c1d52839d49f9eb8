"""The same rows in 20,000 small files and in one. Arguments choose among the cases."""

from __future__ import annotations

import sys
from pathlib import Path

from harness import DATA, Contestant, contest, remove, run_cases

FILES, ROWS_IN_A_FILE = 20_000, 200

_JOB = """
import sys, daskmr as mr
kind, source, output = sys.argv[1:]
sales = mr.read_csv(source, types={"sold": int}) if kind == "csv" else mr.read_parquet(source)
mr.write_text(mr.fold_by_key(sales, mr.folds.sum.of("sold"), key="shop"), output)
"""


def sales(kind: str) -> Path:
    """A folder with the rows in `one`, and in the files of `many`."""
    folder = DATA / f"small-{kind}-files"
    if folder.exists():
        return folder
    import numpy as np
    import polars as pl

    random, rows = np.random.default_rng(0), FILES * ROWS_IN_A_FILE
    table = pl.DataFrame(
        {name: random.integers(0, most, rows) for name, most in [("shop", 500), ("item", 50), ("sold", 40)]}
    ).with_columns(
        pl.col("shop").cast(str).str.zfill(3),
        pl.format("item {}", "item").alias("item"),
        price=random.integers(1, 10_000, rows) / 100,
    )
    unfinished = folder.with_name(folder.name + ".unfinished")
    remove(unfinished)
    (unfinished / "many").mkdir(parents=True)
    write = getattr(pl.DataFrame, f"write_{kind}")
    write(table, unfinished / "one")
    for number, some in enumerate(table.iter_slices(ROWS_IN_A_FILE)):
        write(some, unfinished / "many" / f"{number:05}.{kind}")
    return unfinished.rename(folder)


def _compare(kind: str) -> None:
    def job(source: Path) -> Contestant:
        return lambda output: [sys.executable, "-c", _JOB, kind, source, output]

    folder = sales(kind)
    megabytes = (folder / "one").stat().st_size / 1e6
    contest(
        f"A sum by key over {FILES * ROWS_IN_A_FILE:,} rows of {kind} ({megabytes:.0f} MB in one file)",
        {"one file": job(folder / "one"), f"{FILES:,} files": job(folder / "many")},
    )


def csv() -> None:
    _compare("csv")


def parquet() -> None:
    _compare("parquet")


if __name__ == "__main__":
    run_cases([csv, parquet], sys.argv[1:])
