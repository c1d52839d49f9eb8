"""A cache folder, and the entries in it.

    daskmr-cache.json           says that this is a cache
    entries/FINGERPRINT         a digest, a line of JSON, and the task's pickled result
    data/JOB/FINGERPRINT-ID/    the blobs that the result refers to
    used/FINGERPRINT            rewritten whenever the entry is used
    running/JOB/                a running job's heartbeat, and a pin for each entry that it uses
    notes/                      what earlier runs leave for planning later ones

An entry is written after its data, and both are checked before use. So nothing needs flushing or locking.
"""

from __future__ import annotations

import hashlib
import json
import uuid
import zlib
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from daskmr.io.storage.location import Location
from daskmr.io.storage.versions import RemoteVersion
from daskmr.runtime.cache.stamps import Kind

#: An entry of another format is a miss.
FORMAT = 1
SIGN = "daskmr-cache.json"
ENTRIES, DATA, USED, RUNNING, NOTES = FOLDERS = "entries", "data", "used", "running", "notes"


class DamagedError(Exception):
    """A file of the cache is not as it was written."""


@dataclass(frozen=True)
class Header:
    """What is known of an entry without unpickling it."""

    step: str
    #: Names this result. Tasks that take it have that in their fingerprints.
    identity: str
    seconds: float
    #: The folder of its blobs within `data`, and each one's size and checksum.
    folder: str
    files: dict[str, tuple[int, str]] = field(default_factory=dict)
    #: The side files and variables that it read, each with its stamp.
    reads: list[tuple[Kind, str, str]] = field(default_factory=list)
    #: If the result was not kept, the reason.
    not_kept: str | None = None
    format: int = FORMAT


class CacheEntry(NamedTuple):
    header: Header
    result: bytes


@dataclass(frozen=True)
class CacheFolder:
    location: Location

    def read(self, fingerprint: str) -> CacheEntry | None:
        """The entry, if there is one of this format. Its data is not looked at."""
        if (data := self.read_checked(f"{ENTRIES}/{fingerprint}")) is None:
            return None
        line, _, result = data.partition(b"\n")
        fields = json.loads(line)
        return CacheEntry(Header(**fields), result) if fields.get("format") == FORMAT else None

    def write(self, fingerprint: str, entry: CacheEntry) -> None:
        line = json.dumps(asdict(entry.header)).encode()
        self.write_checked(f"{ENTRIES}/{fingerprint}", b"\n".join([line, entry.result]))

    def check_data(self, header: Header) -> None:
        for name, written in header.files.items():
            try:
                is_same = checksum(self.location / DATA / header.folder / name) == tuple(written)
            except FileNotFoundError:
                is_same = False
            if not is_same:
                raise DamagedError

    def read_checked(self, name: str) -> bytes | None:
        try:
            digest, _, data = (self.location / name).read().partition(b"\n")
        except FileNotFoundError:
            return None
        if digest != _digest(name, data):
            raise DamagedError
        return data

    def write_checked(self, name: str, data: bytes) -> None:
        """Of two jobs that write one file at once, one's stays whole."""
        file = self.location / name
        draft = self.location / f"{name}.{uuid.uuid4().hex}" if file.is_local else file
        draft.write(b"\n".join([_digest(name, data), data]))
        if draft is not file:
            draft.move_to(file)


def _digest(name: str, data: bytes) -> bytes:
    digest = hashlib.sha256(name.encode())
    digest.update(data)
    return digest.hexdigest().encode()


def checksum(file: Location) -> tuple[int, str]:
    """A blob's size and checksum. A store keeps its own, so there nothing is downloaded."""
    if not file.is_local:
        if (info := file.info()) is None:
            raise FileNotFoundError(file)
        return info["size"], str(RemoteVersion.of(info).tag)
    size = total = 0
    with file.open() as stream:
        while block := stream.read(2**20):
            size, total = size + len(block), zlib.crc32(block, total)
    return size, f"{total:08x}"
