"""A cache and its job's input in a bucket, on a cluster."""

import uuid

import daskmr as mr


def test_workers_reach_the_bucket_and_no_credentials_are_stored(s3, client):
    root = f"s3://{s3.bucket}/{uuid.uuid4().hex}"
    s3.fs.pipe(f"{root}/in/a.txt", "".join(f"{n:x<60}\n" for n in range(20_000)).encode())
    bag = mr.read_text(f"{root}/in", storage_options=s3.options).map(repr).groupby(prefix).count()
    options = {"client": client, "cache": f"{root}/cache", "storage_options": s3.options}
    first, again = (mr.compute(bag, **options) for _ in range(2))
    assert first.value == again.value == len({prefix(repr(f"{n:x<60}")) for n in range(20_000)})
    assert "Tasks run" not in again.counters["Cache"]
    secret = s3.options["secret"].encode()
    assert not any(secret in s3.fs.cat(file) for file in s3.fs.find(f"{root}/cache"))


def prefix(text):
    return text[:4]
