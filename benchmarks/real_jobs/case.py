"""One job in its three forms, and how each is run and its answer read."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import daskmr as mr

PLAIN = "quote='', escape='', auto_detect=false"
LINES = f"read_csv($input, columns={{'line': 'VARCHAR'}}, delim=e'\\x01', {PLAIN})"

_WRITERS = {"parquet": mr.write_parquet, "json": mr.write_text, "text": mr.write_text}
_COPY_OPTIONS = {
    "parquet": "FORMAT parquet",
    "json": "FORMAT json",
    "text": "FORMAT csv, HEADER false, QUOTE '', ESCAPE ''",
}
_READERS = {"parquet": "read_parquet($input)", "json": "read_json($input)", "text": LINES}


@dataclass(frozen=True)
class Case:
    #: From a size in MB to the input's path.
    make_input: Callable[[int], Path]
    #: From that path to a Bag.
    bag: Callable[[Path], Any]
    #: From that path to the same records, if the job has a plain loop.
    loop: Callable[[Path], Iterable[Any]] | None
    #: `$input` is that path.
    sql: str
    #: "parquet", "json" or "text" if the records are written. Otherwise they are collected.
    writes: str | None = None

    @property
    def name(self) -> str:
        return self.bag.__name__

    def on_daskmr(self, source: Path, output: Path, **options: Any) -> Any:
        if self.writes:
            return _WRITERS[self.writes](self.bag(source), output, **options)
        return self.bag(source).compute(**options)

    def in_a_loop(self, source: Path, output: Path) -> Any:
        records = iter(self.loop(source))
        if not self.writes:
            return list(records)
        output.mkdir()
        if self.writes == "parquet":
            for number, rows in enumerate(iter(lambda: list(islice(records, 100_000)), [])):
                pq.write_table(pa.Table.from_pylist(rows), output / f"part-{number:05}")
        else:
            with (output / "part-00000").open("w", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in records)
        return None

    def on_duckdb(self, source: Path, output: Path, connection: Any) -> Any:
        query = self.sql.replace("$input", f"'{source}'")
        if not self.writes:
            return connection.sql(query).fetchall()
        output.mkdir()
        return connection.sql(f"COPY ({query}) TO '{output}/part-00000' ({_COPY_OPTIONS[self.writes]})")

    def answer(self, returned: Any, output: Path, connection: Any) -> list[tuple[Any, ...]]:
        """What a run gave, as sorted flat rows. Of files, it is their columns, a count and a checksum."""
        if not self.writes:
            return sorted(tuple(_flat(record)) for record in returned)
        table = _READERS[self.writes].replace("$input", f"'{output}/part*'")
        names = connection.sql(f"FROM {table}").columns
        cells = ", ".join(f'"{name}"::VARCHAR' for name in names)
        return [(*names, *connection.sql(f"SELECT count(*), sum(hash({cells})) FROM {table}").fetchall()[0])]


def _flat(record: Any) -> Iterator[Any]:
    if isinstance(record, tuple | list):
        for item in record:
            yield from _flat(item)
    else:
        yield record


def lines(source: Path) -> Iterator[str]:
    with source.open(encoding="utf-8") as file:
        for line in file:
            yield line.rstrip("\n")


def csv_rows(source: Path) -> Iterator[dict[str, str]]:
    with source.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file)


def job_in_a_loop(job: mr.Job, records: Iterable[Any]) -> Iterator[Any]:
    """A job's mapper over the records, and its reducer over a dict of lists."""
    groups: dict[Any, list[Any]] = {}
    for record in records:
        for key, value in job.mapper(record):
            groups.setdefault(key, []).append(value)
    for key, values in groups.items():
        yield from job.reducer(key, iter(values))
