"""A shuffle through S3, with and without 30 ms added to each request. Arguments choose among the cases.

.ci/s3-server python benchmarks/object_store.py
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
import sys
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import corpora
import s3fs
from harness import run_cases

import daskmr as mr

DELAY_SECONDS = 0.03
KEYS = {"key": "daskmr-test-key", "secret": "daskmr-test-secret"}
_REQUEST = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) /\S* HTTP/1\.1\r\n")


class Proxy:
    """Listens on loopback, and holds each request up on its way to the server."""

    def __init__(self, endpoint: str) -> None:
        self._server = urlsplit(endpoint)
        self.delay, self.requests = 0.0, Counter[str]()
        loop = asyncio.new_event_loop()
        listener = loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1", 0))
        self.options = {**KEYS, "endpoint_url": f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"}
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection(self._server.hostname, self._server.port)
        await asyncio.gather(self._copy(reader, requests), self._copy(replies, writer))

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(2**18):
                if request := _REQUEST.match(data):
                    self.requests[request[1].decode()] += 1
                    await asyncio.sleep(self.delay)
                sink.write(data)
                await sink.drain()
        sink.close()


def _bucket() -> tuple[Proxy, Any, str]:
    endpoint, bucket = os.environ["DASKMR_TEST_S3"], f"bench-{uuid.uuid4().hex}"
    fs = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False, **KEYS)
    fs.mkdir(bucket)
    fs.pipe(f"{bucket}/ready", bytes(2**20))  # a new server holds up its first write
    return Proxy(endpoint), fs, bucket


def _words(line: str) -> Any:
    for word in line.split():
        yield word, 1


def _total(word: str, counts: Any) -> Any:
    yield word, sum(counts)


def _lines(path: Path, maps: int) -> Any:
    return mr.read_text(path, split_size=-(-path.stat().st_size // maps))


def _with_and_without_delay(title: str, proxy: Proxy, job: Any) -> None:
    """`job(number)` gives a digest of its output."""
    print(f"\n{title}")
    seconds, digests = [], set()
    for number, proxy.delay in enumerate([0, DELAY_SECONDS]):
        proxy.requests.clear()
        started = time.perf_counter()
        digests.add(job(number))
        seconds.append(time.perf_counter() - started)
        taken = f"{seconds[-1]:7.2f} s {seconds[-1] / seconds[0]:6.2f} x"
        print(f"  {proxy.delay * 1000:2.0f} ms a request {taken}  {dict(proxy.requests)}", flush=True)
    if len(digests) > 1:
        raise SystemExit("the outputs differ")


def _digest(fs: Any, result: mr.Result) -> str:
    parts = fs.cat([path.removeprefix("s3://") for path in result.paths])
    return hashlib.sha256(b"".join(parts[path] for path in sorted(parts))).hexdigest()


def delay() -> None:
    """Scratch space and the output are in the store."""
    proxy, fs, bucket = _bucket()

    def job(number: int, megabytes: int = 30, maps: int = 60, reducers: int = 30) -> str:
        counts = mr.map_reduce(_lines(corpora.zipf_text(megabytes), maps), _words, _total, reducers=reducers)
        options: dict[str, Any] = {"storage_options": proxy.options, "workers": 2, "quiet": True}
        return _digest(
            fs, mr.write_text(counts, f"s3://{bucket}/{number}", scratch=f"s3://{bucket}/s", **options)
        )

    corpora.zipf_text(30)
    job(-1, 1, 2, 2)  # so that the workers have started and connected
    _with_and_without_delay("Word count of 30 MB with no combiner, 60 maps by 30 reducers", proxy, job)


def small_inputs(files: int = 1000) -> None:
    proxy, fs, bucket = _bucket()
    fs.pipe({f"{bucket}/in/{number:04}.txt": b"%d words\n" % number * 500 for number in range(files)})

    def job(number: int) -> object:
        counts = mr.count_words(mr.read_text(f"s3://{bucket}/in", storage_options=proxy.options))
        return tuple(counts.compute(workers=2, quiet=True))

    job(-1)
    _with_and_without_delay(f"Word count of {files:,} small objects", proxy, job)


def requests(maps: int = 1000, reducers: int = 200) -> None:
    """A reducer that read each run's table and then its blocks would make two requests for each run."""
    proxy, _, bucket = _bucket()
    pairs = mr.map_reduce(_lines(corpora.sort_lines(100), maps), lambda line: [(line, 1)], reducers=reducers)
    total = pairs.count().compute(
        scratch=f"s3://{bucket}/s", storage_options=proxy.options, workers=2, quiet=True
    )
    made, direct = proxy.requests.total(), 2 * maps * reducers
    print(f"\n{total:,} records through {maps:,} maps by {reducers} reducers: {dict(proxy.requests)}")
    print(f"  {made:,} requests, or {made / direct:.1%} of two for each pair of a map and a reducer")


if __name__ == "__main__":
    run_cases([delay, small_inputs, requests], sys.argv[1:])
