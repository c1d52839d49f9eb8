"""The claim on an output folder, which keeps two jobs from writing it at once.

A claim is `_temporary/claim.json`, made only if it is not there. It names its driver, and a nonce: the
folder under `_temporary/` in which that job's tasks write. A claim whose driver has died is taken over by
making the next file of a chain, again only if it is not there. So of any number of jobs that come at once,
one ends the chain, and that one holds the output.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from daskmr.base.errors import OutputBusyError
from daskmr.base.signals import say
from daskmr.io.storage.blobs import MARKER, remove_job_folder
from daskmr.io.storage.location import TEMPORARY, Location
from daskmr.io.storage.unfinished import CLAIM

#: A driver shows other machines that it is alive by rewriting its folder's marker this often.
BEAT_SECONDS = 2.0
_MISSED_BEATS = 5

# The nonces of this process's running jobs.
_running: set[str] = set()


class _Link(NamedTuple):
    file: Location
    data: bytes

    @property
    def owner(self) -> dict[str, Any]:
        """Empty while the file is being written, or if a crash cut it short."""
        with suppress(ValueError, TypeError, KeyError):
            owner = json.loads(self.data)
            if uuid.UUID(owner["nonce"]).hex == owner["nonce"]:
                return owner
        return {}

    @property
    def next_name(self) -> str:
        return f"claim-{hashlib.sha256(self.file.name.encode() + self.data).hexdigest()[:32]}.json"


class Claim:
    """This job's hold on an output folder."""

    def __init__(self, output: Location) -> None:
        self._output = output
        self._temporary = output / TEMPORARY
        self._nonce = uuid.uuid4().hex
        #: Where this job's tasks write.
        self.folder = self._temporary / self._nonce
        self._file: Location | None = None
        self._stopped = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="daskmr-claim", daemon=True)

    def is_contested(self) -> bool:
        """Whether another job, living or dead, has claimed this output."""
        return bool(self._chain())

    def take(self) -> bool:
        """Hold the output, and say whether it was taken over from a dead job."""
        chain = self._chain()
        if chain and self._is_alive(chain[-1]):
            raise self._busy(chain)
        _running.add(self._nonce)
        self._file = self._temporary / (chain[-1].next_name if chain else CLAIM)
        self._temporary.make_folder()
        with suppress(FileExistsError):  # the chain decides: the file may be ours, from a request sent twice
            self._file.create(json.dumps({**_this_process(), "nonce": self._nonce}).encode())
        if not self.is_held():
            raise self._busy(self._chain())
        self.folder.make_folder()
        (self.folder / MARKER).write(b"0")
        self._heart.start()
        return bool(chain)

    def flush(self) -> None:
        """Make sure that after a power cut the next job finds this one's folder, and the journal in it."""
        for path in [*(link.file for link in self._chain()), self.folder, self._temporary, self._output]:
            path.flush()

    def is_held(self) -> bool:
        return bool(self.folders())

    def folders(self) -> list[Location]:
        """The folders that this job answers for: the dead jobs' and its own, or none without the claim."""
        chain = self._chain()
        if not chain or chain[-1].owner.get("nonce") != self._nonce:
            return []
        return [self._temporary / link.owner["nonce"] for link in chain if link.owner]

    def stop(self) -> None:
        """Show no more sign of life. Unless `release` follows, the next job takes this one for dead."""
        self._stopped.set()
        if self._heart.is_alive():
            self._heart.join()
        _running.discard(self._nonce)

    def release(self) -> None:
        """Remove this job's files, and then the claim."""
        self.stop()
        if folders := self.folders():
            for folder in folders:
                remove_job_folder(folder)
            # Removing many files takes time, in which another job may have taken over.
            for link in self._chain() if self.is_held() else ():
                link.file.remove()
        elif self._file is not None:
            remove_job_folder(self.folder)
            # In the chain, this job's file leads to the job that took over. Out of it, it is litter.
            ours = self._nonce.encode() in (_read(self._file) or b"")
            if ours and all(link.file != self._file for link in self._chain()):
                self._file.remove()
        self._temporary.remove_if_empty()

    def _chain(self) -> list[_Link]:
        chain: list[_Link] = []
        file = self._temporary / CLAIM
        while (data := _read(file)) is not None:
            chain.append(_Link(file, data))
            file = self._temporary / chain[-1].next_name
        return chain

    def _is_alive(self, link: _Link) -> bool:
        owner, here = link.owner, _this_process()
        if owner.get("machine") == here["machine"]:
            if owner["pid"] == here["pid"]:
                return owner["nonce"] in _running
            try:
                process = psutil.Process(owner["pid"])
                if process.status() == psutil.STATUS_ZOMBIE:
                    return False
                if abs(process.create_time() - owner["since"]) < BEAT_SECONDS:
                    return True
            except psutil.NoSuchProcess:
                return False
            except psutil.AccessDenied:
                pass
        patience = _MISSED_BEATS * BEAT_SECONDS
        say(
            f"{self._output}: claimed by {_describe(owner)}. Waiting up to {patience:g} s for a sign of life."
        )
        pulse = self._temporary / owner["nonce"] / MARKER if owner else link.file
        first, deadline = _read(pulse) if owner else link.data, time.monotonic() + patience
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 8)
            if _read(pulse) != first:
                return True
        return False

    def _beat(self) -> None:
        while not self._stopped.wait(BEAT_SECONDS):
            with suppress(OSError):
                (self.folder / MARKER).write(str(time.time()).encode())

    def _busy(self, chain: list[_Link]) -> OutputBusyError:
        return OutputBusyError(
            f"{self._output}: {_describe(chain[-1].owner if chain else {})} is writing this output"
        )


def is_work_in_progress(name: str) -> bool:
    """Whether a path within an output is a claim, or in a claim's folder. Hadoop's `_temporary` is not."""
    return bool(re.match(rf"{TEMPORARY}/(claim(-\w+)?\.json$|[0-9a-f]{{32}}/)", name))


def _describe(owner: dict[str, Any]) -> str:
    return f"another job (process {owner['pid']} on {owner['host']})" if owner else "another job"


def _this_process() -> dict[str, Any]:
    machine = host = socket.gethostname()
    with suppress(OSError):  # machines and containers can share a host name and not their process numbers
        machine += Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        machine += os.readlink("/proc/self/ns/pid")
    return {"host": host, "machine": machine, "pid": os.getpid(), "since": psutil.Process().create_time()}


def _read(file: Location) -> bytes | None:
    try:
        return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
