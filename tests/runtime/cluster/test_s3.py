"""Input, scratch and output on a real S3 server, and credentials that show nowhere."""

import gzip
import json
import os
import signal
import socket
import threading
import traceback
import urllib.request
import uuid
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

import dask.bag as db
import pytest
from runtime.cluster.gated import Gated
from runtime.cluster.stock import until

import daskmr as mr
from daskmr.base import context
from daskmr.base.redaction import without_secrets
from daskmr.io.storage.blobs import BlobWriter
from daskmr.io.storage.location import Location


@pytest.fixture
def root(s3):
    return f"s3://{s3.bucket}/{uuid.uuid4().hex}"


def names_under(s3, url):
    names = (path[len(url) - len("s3://") + 1 :] for path in s3.fs.find(url))
    return sorted(name for name in names if name and not name.endswith("/"))


PARTS = [f"part-0000{number}" for number in range(4)]


@pytest.mark.parametrize("scratch", [None, "scratch"])
def test_a_job_reads_shuffles_and_writes_on_s3(cluster, s3, root, books, scratch):
    for file in books.folder.iterdir():
        s3.fs.pipe(f"{root}/in/{file.name}", file.read_bytes())
    lines = mr.read_text(f"{root}/in", split_size="130kB", storage_options=s3.options)
    options = {
        "client": cluster.client,
        "storage_options": s3.options,
        "scratch": scratch and f"{root}/{scratch}",
    }
    result = mr.write_text(Gated()(lines), f"{root}/out", **options)
    assert [s3.fs.cat(path) for path in result.paths] == books.parts and result.counters == books.counters
    assert names_under(s3, f"{root}/out") == ["_SUCCESS", "_report.json", *PARTS]
    assert names_under(s3, f"{root}/scratch") == []
    assert len(result.to_pandas()) == books.expected.count(b"\n")


def test_files_are_split_unpacked_and_matched_as_on_a_disk(s3, root):
    lines = [f"line {number}" for number in range(3000)]
    text = "".join(f"{line}\r\n" for line in lines).encode()
    s3.fs.pipe({f"{root}/a.txt": text, f"{root}/b.txt.gz": gzip.compress(text), f"{root}/_c.txt": text})
    for paths, copies in ((root, 2), (f"{root}/*.txt", 1), (f"{root}/**", 2)):
        bag = mr.read_text(paths, split_size=9000, storage_options=s3.options)
        assert bag.npartitions > 3 and bag.compute(scheduler="sync") == lines * copies


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", ["d//a", "d/b", "logs", "logs/x"]),
        ("/logs", ["logs", "logs/x"]),
        ("/logs/", ["logs/x"]),
        ("/l*", ["logs", "logs/x"]),
        ("/d/*", ["d/b"]),
        ("/**", ["d//a", "d/b", "logs", "logs/x"]),
        ("/_hidden/*", ["_hidden/y"]),
    ],
)
def test_every_object_is_listed_once_and_no_folders_mark(path, expected):
    """The S3 server of these tests keeps real folders, so it cannot hold such names."""
    marks = ["d", "d/", "d_$folder$", "logs/sub_$folder$"]
    store = FlatStore(
        {"d//a": 1, "d/b": 1, "logs": 1, "logs/x": 1, "_hidden/y": 1, **dict.fromkeys(marks, 0)}
    )
    with store:
        listed = mr.list_files(f"s3://bucket/top{path}", store.options)
        assert [file.name.removeprefix("s3://bucket/top/") for file in listed] == expected
        for file in listed:
            with file.open() as stream:
                assert stream.read() == b"x"


class FlatStore(HTTPServer):
    """As much of S3 as listing and reading need, over objects of these sizes."""

    def __init__(self, sizes):
        self.sizes = {f"top/{name}": size for name, size in sorted(sizes.items())}
        super().__init__(("127.0.0.1", 0), FlatStoreHandler)
        self.options = {"key": "k", "secret": "s", "endpoint_url": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class FlatStoreHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        url, sizes = urlsplit(self.path), self.server.sizes
        key, query = unquote(url.path).removeprefix("/bucket/"), dict(parse_qsl(url.query))
        if "list-type" in query:
            entry = '<Contents><Key>{}</Key><Size>{}</Size><ETag>"1"</ETag></Contents>'
            found = [(name, size) for name, size in sizes.items() if name.startswith(query.get("prefix", ""))]
            entries = "".join(entry.format(*pair) for pair in found)
            body = f"<ListBucketResult><KeyCount>{len(found)}</KeyCount>{entries}</ListBucketResult>".encode()
        else:
            body = b"x" * sizes.get(key, 0)
        self.send_response(200 if "list-type" in query or key in sizes else 404)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", '"1"')
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def test_an_object_that_is_replaced_is_refused_before_and_while_it_is_read(s3, root):
    data = os.urandom(5 * 2**20)
    s3.fs.pipe(f"{root}/a", data)
    (file,) = mr.list_files(root, s3.options)
    assert mr.list_files(f"{root}/a", s3.options) == [file]
    with pytest.raises(mr.InputError, match="changed or replaced"), file.open() as stream:
        assert stream.read(10) == data[:10]
        s3.fs.pipe(f"{root}/a", data[::-1])
        stream.read()
    with pytest.raises(mr.InputError, match="changed or replaced"), file.open() as stream:
        stream.read(10)
    assert mr.list_files(root, s3.options) != [file]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_part_larger_than_one_upload_comes_back_whole(s3, root, compression):
    lines = [os.urandom(2**19).hex() for _ in range(18 if compression is None else 2)]
    options = {"storage_options": s3.options, "scheduler": "sync"}
    mr.write_text(db.from_sequence(lines, npartitions=1), root, compression=compression, **options)
    assert mr.compute(mr.read_text(root, storage_options=s3.options), **options).value == lines


def test_a_task_that_resumes_after_success_leaves_no_object(cluster, s3, root, books, gate, background):
    """An object store has no folder whose absence would stop it. Its worker does not know that it is late."""

    def drop(address, dask_scheduler):
        return dask_scheduler.loop.add_callback(
            dask_scheduler.remove_worker, address, close=False, stimulus_id="test"
        )

    job = background(books.count, gate.job("write"), root, client=cluster.client, storage_options=s3.options)
    held = gate.held()
    address = cluster.joined()[held]
    os.kill(held, signal.SIGSTOP)
    try:
        cluster.client.run_on_scheduler(drop, address)
        result = job.result()
        gate.open()
    finally:
        os.kill(held, signal.SIGCONT)
    until(gate.left)
    (resumed,) = (worker for worker in cluster.workers if worker.pid == held)
    resumed.wait()
    assert [s3.fs.cat(path) for path in result.paths] == books.parts and result.counters == books.counters
    assert names_under(s3, root) == ["_SUCCESS", "_report.json", *PARTS]


def test_a_run_that_is_finished_after_its_job_is_withdrawn(s3, root):
    with context.entered(context.TaskContext(scratch=Location.parse(root, s3.options))):
        writer = BlobWriter(context.current().scratch)
        writer.append(b"late", None)
        with pytest.raises(mr.ClusterError):
            writer.finish()
    assert names_under(s3, root) == []


def test_a_misspelt_bucket_is_named_and_not_made(s3):
    Location.parse("s3://no-such-bucket/in", s3.options).make_folder()
    with pytest.raises(mr.InputError, match="s3://no-such-bucket/in: no such file"):
        mr.read_text("s3://no-such-bucket/in", storage_options=s3.options)
    assert "no-such-bucket" not in s3.fs.ls("")


def shown(caught):
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value)


@pytest.mark.parametrize("fault", ["wrong key", "wrong secret", "no server"])
def test_a_store_that_refuses_gives_a_message_with_no_credentials(s3, root, fault):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        change = {
            "wrong key": {"key": "mistyped-key"},
            "wrong secret": {"secret": "mistyped-secret"},
            "no server": {"endpoint_url": f"http://127.0.0.1:{closed.getsockname()[1]}"},
        }
        options = {**s3.options, **change[fault], "config_kwargs": {"retries": {"max_attempts": 0}}}
        with pytest.raises(mr.InputError, match=f"{root}: cannot be read: ") as reading:
            mr.read_text(root, storage_options=options)
        with pytest.raises(mr.OutputError, match=f"{root}: cannot be written: ") as writing:
            mr.write_text(db.from_sequence("a"), root, storage_options=options, scheduler="sync")
    for secret in (options["key"], options["secret"]):
        assert secret not in shown(reading) + shown(writing)


def test_keys_in_an_s3_address_are_refused_and_not_repeated():
    address = "s3://AKIA123:hunter/2@bucket/in"
    with pytest.raises(mr.JobError, match=r"^s3://bucket/in: keys cannot go in the URL") as caught:
        mr.read_text(address)
    assert "hunter" not in shown(caught)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ftp://me:p@ss@host/a", "ftp://host/a"),
        ("http://host:8080/mail/me@home.txt", "http://host:8080/mail/me@home.txt"),
        ("s3://bucket/logs?/2020", "s3://bucket/logs?/2020"),
        ("simplecache::https://t0ken@host/a?sig=1", "simplecache::https://host/a"),
        ("403, url='https://host/a?sig=1&b=2', sorry", "403, url='https://host/a', sorry"),
    ],
)
def test_only_secrets_are_taken_out_of_an_address(text, expected):
    assert without_secrets(text) == expected


@pytest.fixture
def web(tmp_path):
    """Serves the test's folder, and refuses a file once there is one of its name with `.revoked` added."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if os.path.exists(self.translate_path(self.path) + ".revoked"):
                return self.send_error(403)
            return super().send_head()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_credentials_reach_no_report_page_log_or_error(cluster, s3, root, web, tmp_path):
    class Revoking(mr.Job):
        def setup(self):
            (tmp_path / "in.txt.revoked").touch()

        def mapper(self, line):
            yield line, 1

    (tmp_path / "in.txt").write_text("a b\n")
    s3.fs.pipe(f"{root}/in.txt", b"c\n")
    signed, secrets = f"http://me:hunter2@{web}/in.txt?signature=opensesame", ["hunter2", "opensesame"]
    lines = db.concat([mr.read_text(signed), mr.read_text(f"{root}/in.txt", storage_options=s3.options)])
    options = {"client": cluster.client, "storage_options": s3.options}
    result = mr.write_text(Gated()(lines), f"{root}/out", **options)
    with pytest.raises(mr.InputError, match=f"http://{web}/in.txt: cannot be read") as caught:
        mr.write_text(Revoking()(lines), f"{root}/failed", **options)

    def page(path):
        port = cluster.client.scheduler_info()["services"]["dashboard"]
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}") as reply:
            return reply.read().decode()

    until(lambda: "Revoking" in page("mapreduce/jobs.json"))
    report = s3.fs.cat(f"{root}/out/_report.json").decode()
    assert [file["path"] for file in json.loads(report)["inputs"]] == [
        f"http://{web}/in.txt",
        f"{root}/in.txt",
    ]
    texts = [report, repr(result), shown(caught), *map(page, ["mapreduce/jobs.json", "metrics"])]
    texts += [log.read_text() for log in cluster.folder.glob("*.log")]
    for secret in (*secrets, s3.options["key"], s3.options["secret"]):
        assert not [text for text in texts if secret in text]


def test_a_cache_on_s3_goes_by_etags_and_holds_no_credentials(s3, root):
    def count():
        lines = mr.read_text(f"{root}/in", storage_options=s3.options)
        words = (
            lines.map(lambda line: [repr(line)[1] * 9] * 99_000)
            .flatten()
            .groupby(len)
            .map(lambda pair: pair[1])
        )
        options = {"cache": f"{root}/cache", "storage_options": s3.options, "memory_limit": "1MB"}
        return mr.compute(words.flatten().distinct(), scheduler="sync", **options)

    s3.fs.pipe({f"{root}/in/1": b"a\n", f"{root}/in/2": b"b\n"})
    assert count().value == ["a" * 9, "b" * 9]
    assert "Tasks run" not in count().counters["Cache"]
    s3.fs.pipe(f"{root}/in/2", b"c\n")
    changed = count()
    assert changed.value == ["a" * 9, "c" * 9] and changed.counters["Cache"]["Tasks reused"]
    stored = b"".join(s3.fs.cat(f"{root}/cache", recursive=True).values())
    assert stored and s3.options["secret"].encode() not in stored and s3.options["key"].encode() not in stored
