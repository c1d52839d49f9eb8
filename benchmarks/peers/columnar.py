"""DuckDB and Polars. Run as: columnar.py FUNCTION INPUT OUTPUT."""

import os
import sys

_LINES = (
    "read_csv('{}', columns={{'line': 'VARCHAR'}}, delim=e'\\x01', quote='', escape='', auto_detect=false)"
)
_COPY = "COPY ({}) TO '{}' (FORMAT csv, DELIMITER e'\\t', HEADER false, QUOTE '', ESCAPE '')"


def duckdb_wordcount(source: str, output: str) -> None:
    import duckdb

    words = f"SELECT unnest(string_split(line, ' ')) AS word FROM {_LINES.format(source)}"
    duckdb.sql(
        _COPY.format(f"SELECT word, count(*) FROM ({words}) WHERE word <> '' GROUP BY 1 ORDER BY 1", output)
    )


def duckdb_sort(source: str, output: str) -> None:
    import duckdb

    duckdb.sql(_COPY.format(f"SELECT line FROM {_LINES.format(source)} ORDER BY line", output))
    with open(output, "rb") as file:  # daskmr flushes its parts too
        os.fsync(file.fileno())


def polars_wordcount(source: str, output: str) -> None:
    import polars as pl

    lines = pl.scan_csv(
        source, has_header=False, separator="\x01", quote_char=None, schema={"word": pl.String}
    )
    words = lines.select(pl.col("word").str.split(" ")).explode("word").filter(pl.col("word") != "")
    counts = words.group_by("word").len().sort("word")
    counts.sink_csv(output, separator="\t", include_header=False, quote_style="never", engine="streaming")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
