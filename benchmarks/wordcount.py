"""Word count against DuckDB, Polars, PySpark, dask.bag and Hadoop. Arguments choose among the cases."""

from __future__ import annotations

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import corpora
from harness import DASKMR, DATA, PEERS, REPEATS, contest, peer, run_cases

EXAMPLES = Path(__file__).parent.parent / "examples"


def _hadoop(source: Path, output: Path, buffer_megabytes: int) -> list[object]:
    """Hadoop's local runner, from the jars that PySpark ships."""
    spark = find_spec("pyspark")
    assert spark is not None and spark.origin is not None
    jars = Path(spark.origin).parent / "jars"
    wanted = ("hadoop-client-*", "slf4j-api-*", "commons-logging-*", "jcl-over-slf4j-*", "snappy-java-*")
    classpath = ":".join([str(DATA), *(str(jar) for pattern in wanted for jar in jars.glob(pattern))])
    subprocess.run(["javac", "-cp", classpath, "-d", DATA, PEERS / "WordCount.java"], check=True)
    return ["java", "-Xmx4g", "-cp", classpath, "WordCount", source, output, buffer_megabytes]


def _against_columnar(title: str, source: Path) -> None:
    contest(
        title,
        {
            "daskmr wordcount": lambda output: [*DASKMR, "wordcount", source, "-o", output],
            "DuckDB": peer("columnar", "duckdb_wordcount", source),
            "Polars": peer("columnar", "polars_wordcount", source),
        },
    )


def zipf() -> None:
    _against_columnar("Word count, 2 GB of Zipf text", corpora.zipf_text(2000))


def dictionary() -> None:
    _against_columnar("Word count, 2 GB of dict-gcide", corpora.dictionary_text(2000))


def python() -> None:
    source = corpora.zipf_text(500)
    contest(
        "Word count in plain Python, 500 MB of Zipf text",
        {
            "daskmr run": lambda output: [*DASKMR, "run", EXAMPLES / "word_count.py", source, "-o", output],
            "PySpark RDD": peer("python_jobs", "spark_wordcount", source),
            "Hadoop": lambda output: _hadoop(source, output, 400),
            "dask.bag": peer("python_jobs", "bag_wordcount", source),
        },
        repeats=1,
    )


def one_line() -> None:
    source = DATA / "hello.txt"
    DATA.mkdir(parents=True, exist_ok=True)
    source.write_text("Hello World Bye World Hello Hadoop Goodbye Hadoop\n")
    contest(
        "Word count, one line",
        {
            "daskmr wordcount": lambda output: [*DASKMR, "wordcount", source, "-o", output],
            "Hadoop": lambda output: _hadoop(source, output, 100),
        },
        repeats=3 * REPEATS,
    )


if __name__ == "__main__":
    run_cases([one_line, zipf, dictionary, python], sys.argv[1:])
