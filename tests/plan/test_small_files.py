"""Statistics skip whole files, however small."""

import pyarrow as pa
import pyarrow.parquet as pq

import daskmr as mr


def test_one_day_of_small_daily_files_reads_one_file(tmp_path):
    for day in range(20):
        pq.write_table(
            pa.table({"day": [day] * 50, "sold": range(day, day + 50)}), tmp_path / f"{day}.parquet"
        )
    one_day = mr.read_parquet(tmp_path).filter(lambda row: row["day"] == 7).pluck("sold").sum()
    result = mr.compute(one_day, scheduler="sync")
    assert result.value == sum(range(7, 57))
    assert result.counters["Map-Reduce Framework"]["Bytes Read"] < (tmp_path / "7.parquet").stat().st_size
