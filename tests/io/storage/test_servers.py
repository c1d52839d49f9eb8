"""Output over FTP, and objects that Google's store decompresses."""

import gzip
import logging
import threading

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer
from support import value

import daskmr as mr

ROWS = [{"n": str(n), "day": str(n % 2)} for n in range(8)]


@pytest.fixture
def ftp(tmp_path, caplog):
    caplog.set_level(logging.ERROR, "pyftpdlib")
    (users := DummyAuthorizer()).add_user("me", "dummy-word", str(tmp_path), perm="elradfmw")
    server = FTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), {"authorizer": users}), IOLoop())
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    yield f"ftp://me:dummy-word@127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


def test_an_output_is_committed_and_replaced_over_ftp(ftp, tmp_path):
    for rows in (ROWS, ROWS[:4]):
        bag = mr.from_sequence(rows, npartitions=2)
        mr.write_csv(bag, f"{ftp}/out", partition_by="day", overwrite=True, scheduler="threads")
        assert sorted(value(mr.read_csv(f"{ftp}/out")), key=lambda row: row["n"]) == rows
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["_SUCCESS", "_report.json", "day=0", "day=1"]


class Transcoding(MemoryFileSystem):
    """As Google's store does, it lists an object's stored size, and hands it over only whole and decoded."""

    protocol, store, pseudo_dirs = "transcoding", {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("transcoding://"))

    def info(self, path, **options):
        return {**super().info(path), "contentEncoding": "gzip"}

    def get_file(self, path, local, headers):
        with open(local, "wb") as file:
            file.write(gzip.decompress(self.store[path].getvalue()))


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_an_object_with_a_content_encoding_is_read_whole(name):
    fsspec.register_implementation("transcoding", Transcoding, clobber=True)
    lines = [f"line {n}" for n in range(5000)]
    Transcoding().pipe_file(f"/{name}", gzip.compress("\n".join(lines).encode()))
    assert value(mr.read_text(f"transcoding://{name}", split_size=1000)) == lines
