"""The claim on an output folder, which keeps two jobs from writing it at once.

A claim is `_temporary/claim.json`, made only if it is not there. It names its driver, and a nonce: the
folder under `_temporary/` in which that job's tasks write. A claim whose driver has died can be taken over.
"""

from __future__ import annotations

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from daskmr.errors import OutputError
from daskmr.formats.paths import TEMPORARY, Location

#: A driver on another machine shows that it is alive by rewriting a file this often.
BEAT_SECONDS = 2.0
_MISSED_BEATS = 5
_CLAIM, BEAT = "claim.json", "alive"


class Claim:
    """This job's hold on an output folder."""

    def __init__(self, output: Location) -> None:
        self._output = output
        self._temporary = output / TEMPORARY
        self._owner = {**_this_process(), "nonce": uuid.uuid4().hex}
        #: Where this job's tasks write.
        self.folder = self._temporary / self._owner["nonce"]
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="daskmr-claim", daemon=True)

    def take(self) -> None:
        fs = self._output.fs
        fs.makedirs(self._temporary.path, exist_ok=True)
        try:
            (self._temporary / _CLAIM).write(json.dumps(self._owner).encode(), "xb")
        except FileExistsError:
            raise _busy(self._output, _read_claim(self._output)) from None
        self._heart.start()
        fs.makedirs(self.folder.path, exist_ok=True)
        (self.folder / BEAT).write(b"0")

    def is_held(self) -> bool:
        return _read_claim(self._output) == self._owner

    def release(self) -> None:
        self._released.set()
        if self._heart.is_alive():
            self._heart.join()
        self.folder.remove_tree()
        if self.is_held():
            self._temporary.remove_tree()

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(OSError):
                (self.folder / BEAT).write(str(time.time()).encode())


def abandoned_folder(output: Location) -> Location | None:
    """The folder of a job that claimed this output and died. If that job still runs, this is an error."""
    owner = _read_claim(output)
    if owner is None:
        return None
    folder = output / TEMPORARY / owner.get("nonce", "unknown")
    if _is_alive(owner, folder) or _read_claim(output) != owner:
        raise _busy(output, owner)
    return folder


def _is_alive(owner: dict[str, Any], folder: Location) -> bool:
    if owner.get("machine") == _this_process()["machine"]:
        try:
            process = psutil.Process(owner["pid"])
            return (
                abs(process.create_time() - owner["since"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
            )
        except psutil.NoSuchProcess:
            return False
    first, deadline = _read(folder / BEAT), time.monotonic() + _MISSED_BEATS * BEAT_SECONDS
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 8)
        if _read(folder / BEAT) != first:
            return True
    return False


def _this_process() -> dict[str, Any]:
    host = socket.gethostname()
    namespace = ""
    with suppress(OSError):  # containers can share a host name and not their process numbers
        namespace = os.readlink("/proc/self/ns/pid")
    return {
        "host": host,
        "machine": host + namespace,
        "pid": os.getpid(),
        "since": psutil.Process().create_time(),
    }


def _read(file: Location) -> bytes | None:
    try:
        file.fs.invalidate_cache()
        return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _read_claim(output: Location) -> dict[str, Any] | None:
    data = _read(output / TEMPORARY / _CLAIM)
    try:
        return None if data is None else json.loads(data)
    except ValueError:
        return {}  # being written at this moment, or cut short by a crash


def _busy(output: Location, owner: dict[str, Any] | None) -> OutputError:
    who = f" (process {owner['pid']} on {owner['host']})" if owner else ""
    return OutputError(f"{output}: another job{who} is writing this output")
