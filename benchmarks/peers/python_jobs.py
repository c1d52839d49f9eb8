"""The same Python jobs on daskmr, PySpark and dask.bag. Run as: python_jobs.py FUNCTION INPUT... OUTPUT."""

import os
import sys
from collections.abc import Iterable
from itertools import pairwise
from operator import add, itemgetter
from typing import Any

GAP_SECONDS = 1800
CORES = os.cpu_count() or 1


def click(line: str) -> tuple[str, tuple[int, str]]:
    user, second, page = line.split("\t")
    return user, (int(second), page)


def keyed(line: str) -> tuple[str, str]:
    key, _, rest = line.partition("\t")
    return key, rest


def sessions(user: str, clicks: Iterable[tuple[int, str]]) -> str:
    """A user's number of sessions, and the pages on which the first began and the last ended."""
    ordered = sorted(clicks)
    gaps = sum(later - earlier > GAP_SECONDS for (earlier, _), (later, _) in pairwise(ordered))
    return f"{user}\t{gaps + 1}\t{ordered[0][1]}\t{ordered[-1][1]}"


def joined(row: tuple[str, tuple[str, str]]) -> str:
    return f"{row[0]}\t{row[1][0]}\t{row[1][1]}"


def counted(pair: tuple[str, int]) -> str:
    return f"{pair[0]}\t{pair[1]}"


def daskmr_sessions(source: str, output: str) -> None:
    import daskmr as mr

    def mapper(line: str) -> Any:
        yield click(line)

    def reducer(user: str, clicks: Any) -> Any:
        yield sessions(user, clicks)

    mr.write_text(mr.map_reduce(mr.read_text(source), mapper, reducer), output)


def daskmr_join(clicks: str, users: str, output: str) -> None:
    import daskmr as mr

    mr.write_text(
        mr.join(mr.read_text(clicks).map(keyed), mr.read_text(users).map(keyed)).map(joined), output
    )


def _spark() -> Any:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    from pyspark import SparkConf, SparkContext

    settings = {"spark.ui.enabled": "false", "spark.driver.memory": "6g", "spark.python.worker.memory": "4g"}
    return SparkContext(f"local[{CORES}]", "peer", conf=SparkConf().setAll(list(settings.items())))


def spark_wordcount(source: str, output: str) -> None:
    words = _spark().textFile(source).coalesce(CORES).flatMap(str.split).map(lambda word: (word, 1))
    words.reduceByKey(add).cache().sortByKey().map(counted).saveAsTextFile(output)


def spark_sessions(source: str, output: str) -> None:
    groups = _spark().textFile(source).map(click).groupByKey()
    groups.map(lambda group: sessions(*group)).saveAsTextFile(output)


def spark_join(clicks: str, users: str, output: str) -> None:
    spark = _spark()
    spark.textFile(clicks).map(keyed).join(spark.textFile(users).map(keyed)).map(joined).saveAsTextFile(
        output
    )


def _bag(source: str) -> Any:
    import dask.bag as db

    return db.read_text(source, blocksize="64MB").map(lambda line: line[:-1])


def _save(bag: Any, output: str) -> None:
    bag.to_textfiles(os.path.join(output, "part-*"), last_endline=True, scheduler="processes")


def bag_wordcount(source: str, output: str) -> None:
    _save(_bag(source).map(str.split).flatten().frequencies().map_partitions(sorted).map(counted), output)


def _grouped(pairs: Any) -> Any:
    """`foldby` into lists, which is several times as fast as Bag's `groupby`."""

    def append(values: Any, pair: Any) -> Any:
        values = values or []
        values.append(pair[1])
        return values

    return pairs.foldby(itemgetter(0), append, (), add)


def bag_sessions(source: str, output: str) -> None:
    _save(_grouped(_bag(source).map(click)).starmap(sessions), output)


def bag_join(clicks: str, users: str, output: str) -> None:
    right = _bag(users).map(keyed).repartition(1)  # Bag.join needs one side in a single partition
    rows = _bag(clicks).map(keyed).join(right, itemgetter(0))
    _save(rows.map(lambda row: joined((row[0][0], (row[1][1], row[0][1])))), output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
