"""Delta and Iceberg tables in a store, read with the same options as any other file there."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from support import run, value

import daskmr as mr

ROWS = [{"n": n, "shop": "a b"} for n in range(3)]


def test_a_delta_table(s3, tmp_path):
    write_deltalake(tmp_path / "t", pa.Table.from_pylist(ROWS), partition_by="shop")
    s3.fs.put(str(tmp_path / "t"), f"{s3.bucket}/delta", recursive=True)
    url, options = f"s3://{s3.bucket}/delta", {**s3.options, "client_kwargs": {"region_name": "us-east-1"}}
    assert value(mr.read_delta(url, storage_options=options)) == ROWS
    total = mr.read_delta(url, storage_options=options).map(lambda row: row["n"]).repartition(2).sum()
    first, again = (run(total, cache=tmp_path / "cache") for _ in range(2))
    assert first.value == again.value == 3 and again.counters["Cache"]["Tasks reused"]
    with pytest.raises(mr.InputError, match="Use read_delta"):
        mr.read_parquet(f"{url}/*/*.parquet", storage_options=options)


def test_an_iceberg_table_by_its_catalog_or_its_path(s3):
    properties = {
        "s3.endpoint": s3.options["endpoint_url"],
        "s3.access-key-id": s3.options["key"],
        "s3.secret-access-key": s3.options["secret"],
        "s3.region": "us-east-1",
        "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",
    }
    with SqlCatalog("test", uri="sqlite:///:memory:", warehouse=f"s3://{s3.bucket}", **properties) as catalog:
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", pa.Table.from_pylist(ROWS).schema)
        table.append(pa.Table.from_pylist(ROWS))
        assert value(mr.read_iceberg(table)) == ROWS
    assert value(mr.read_iceberg(table.location(), storage_options=s3.options)) == ROWS
    with pytest.raises(mr.InputError, match="Use read_iceberg"):
        mr.read_parquet(f"{table.location()}/data", storage_options=s3.options)
