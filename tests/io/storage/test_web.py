"""Web servers as they come: with or without ranges, and with or without a length."""

import gzip
import io
import re
import tarfile
import threading
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import value

import daskmr as mr

LINES = [f"line {number}" for number in range(20_000)]
TEXT = "\n".join(LINES).encode()


@pytest.fixture(scope="module")
def web():
    """Serves `files` under /ranges/, /whole/ and /unsized/."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, manner, name = self.path.partition("?")[0].split("/", 2)
            if name not in server.files:
                return self.send_error(int(name) if name.isdigit() else 404)
            data = whole = server.files[name]
            wanted = manner == "ranges" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            self.send_response(206 if wanted else 200)
            if wanted:
                data = whole[int(wanted[1]) : int(wanted[2]) + 1]
            if manner != "unsized":
                self.send_header("Content-Length", len(data))
            self.send_header("Content-Type", "text/html" if whole.startswith(b"<html") else "text/plain")
            self.send_header("ETag", f'"{zlib.crc32(whole)}"')
            self.end_headers()
            return data

        def do_GET(self):
            try:
                self.wfile.write(self.do_HEAD() or b"")
            except ConnectionError:
                return  # the client wanted only the head

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("manner", ["ranges", "whole", "unsized"])
def test_a_file_is_split_where_the_server_allows_and_otherwise_streamed(web, manner):
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        header = tarfile.TarInfo("a.txt")
        header.size = len(TEXT)
        archive.addfile(header, io.BytesIO(TEXT))
    web.files |= {"a.txt": TEXT, "a.gz": gzip.compress(TEXT), "a.tar": tar.getvalue(), "empty": b""}
    lines = mr.read_text(f"{web.url}/{manner}/a.txt?key=1", split_size=50_000)
    assert value(lines) == LINES and (lines.npartitions > 1) == (manner == "ranges")
    for name in ("a.gz", "a.tar", "a.tar?key=1"):
        assert value(mr.read_text(f"{web.url}/{manner}/{name}")) == LINES
    assert len(value(mr.read_csv(f"{web.url}/{manner}/a.txt"))) == len(LINES) - 1
    assert value(mr.read_text(f"{web.url}/{manner}/empty")) == []


def test_a_zip_needs_ranges(web):
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", TEXT)
    web.files["a.zip"] = stored.getvalue()
    assert value(mr.read_text(f"{web.url}/ranges/a.zip")) == LINES
    with pytest.raises(mr.InputError, match="this server sends no ranges"):
        value(mr.read_text(f"{web.url}/whole/a.zip"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("folder/", "a folder's web page"), ("page.csv", "sends a web page"), ("typo", "no such file")],
)
def test_what_is_not_the_file_is_refused(web, name, message):
    web.files |= dict.fromkeys(["folder", "folder/", "page.csv"], b"<html><a href='a.txt'>a.txt</a></html>")
    with pytest.raises(mr.InputError, match=message):
        value(mr.read_text(f"{web.url}/whole/{name}"))


@pytest.mark.parametrize("manner", ["ranges", "whole"])
def test_a_file_that_is_replaced_is_refused(web, manner):
    web.files["b.txt"] = TEXT
    (file,) = mr.list_files(f"{web.url}/{manner}/b.txt")
    web.files["b.txt"] = TEXT.upper()
    with pytest.raises(mr.InputError, match="changed or replaced"), file.open() as stream:
        stream.read()


@pytest.mark.parametrize(
    ("status", "message"),
    [(403, "cannot be read: .*HTTP 403 Forbidden"), (503, "HTTP 503"), (404, "no such file")],
)
def test_a_refusal_is_not_called_a_missing_file(web, status, message):
    with pytest.raises(mr.InputError, match=message):
        mr.read_text(f"{web.url}/whole/{status}")
