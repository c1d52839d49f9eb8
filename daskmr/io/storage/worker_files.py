"""Scratch files on a worker's own disk. Others read them over Dask's connections, so its TLS holds.

`daskmr.runtime.cluster.worker_scratch` is the scheduler's part, which removes the files and makes lost ones
again.
"""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from daskmr.base import dask_internals
from daskmr.base.errors import ClusterError, OutputError
from daskmr.columns.sizes import dumps
from daskmr.io.storage.location import Location

if TYPE_CHECKING:
    from distributed import Scheduler, Worker

# How long to wait for a reply before asking the scheduler whether the worker has left.
_FIRST_CHECK_SECONDS, _LAST_CHECK_SECONDS = 0.25, 8.0

#: The folders of this process: from a worker's id and a folder's name to the worker's address and a path.
_folders: dict[tuple[str, str], tuple[str, str]] = {}
_found: ContextVar[list[WorkerFile] | None] = ContextVar("daskmr_worker_files", default=None)


class LostFileError(ClusterError):
    """A scratch file went with its worker. Running the task that wrote it again would bring it back."""

    #: The id of that worker.
    worker: str = ""


@dataclass(frozen=True)
class WorkerFolder:
    """A folder of one name on every worker. The driver has told the scheduler of it."""

    name: str

    def here(self) -> Location:
        """This worker's folder, which is made when it is first asked for."""
        worker = dask_internals.current_worker()
        assert worker is not None
        key, path = (worker.id, self.name), os.path.join(worker.local_directory, self.name)
        if key not in _folders:
            try:
                os.makedirs(path, 0o700, exist_ok=True)
            except OSError as error:
                raise OutputError(f"worker {worker.address} cannot make {path}: {error.strerror}") from None
            dask_internals.add_handlers(worker, daskmr_read=_read, daskmr_clear=_clear)
            # It is there before the scheduler knows, so an order to clear it cannot come too early.
            _folders[key], is_open = (worker.address, path), False
            try:
                join = dask_internals.ask(worker, None, "daskmr_join", folder=self.name, worker=worker.id)
                is_open = dask_internals.on_loop(worker, join)
            finally:
                if not is_open:
                    _folders.pop(key, None)
                    with suppress(OSError):
                        os.rmdir(path)
            if not is_open:
                raise ClusterError(f"worker {worker.address} has no scratch space, since the job has ended")
        return Location.parse(path)


@dataclass
class WorkerFile:
    """The handle to a file in one worker's folder."""

    #: The worker's id. One that is restarted may get the same address, but not the same id.
    worker: str
    address: str
    folder: str
    name: str
    size: int
    #: Reads a copy that the driver has made.
    read_copy: Callable[[int, int], bytes] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, file: Location, size: int) -> WorkerFile | None:
        """The handle to a file, if it is in the folder of a worker of this process."""
        parent, name = os.path.split(file.path)
        for (worker, folder), (address, path) in list(_folders.items()) if file.is_local else ():
            if os.path.abspath(path) == os.path.abspath(parent):
                return cls(worker, address, folder, name, size)
        return None

    def __str__(self) -> str:
        return f"{self.name} on worker {self.address}"

    def __reduce__(self) -> tuple[object, ...]:
        if (found := _found.get()) is not None:
            found.append(self)
        return WorkerFile, (self.worker, self.address, self.folder, self.name, self.size)

    @property
    def fields(self) -> list[str]:
        """What a request says to name it."""
        return [self.worker, self.folder, self.name]

    def local_path(self) -> str | None:
        return None if self.read_copy else _path_of(*self.fields)

    def read(self, start: int, end: int) -> bytes:
        if self.read_copy:
            return self.read_copy(start, end)
        if (worker := dask_internals.any_worker()) is None:
            raise ClusterError(f"only a worker of the same cluster can read the scratch file {self}")
        is_there = partial(dask_internals.ask, worker, None, "daskmr_is_there", worker=self.worker)
        data = dask_internals.on_loop(
            worker, request(worker, self.address, self.fields, start, end, is_there)
        )
        if data is None:
            raise self.lost()
        return data

    def remove(self) -> None:
        if path := self.local_path():
            os.remove(path)

    def lost(self) -> LostFileError:
        error = LostFileError(f"the scratch file {self} is gone")
        error.worker = self.worker
        return error


def files_in(value: object) -> list[WorkerFile]:
    """The handles anywhere inside a task's result."""
    found: list[WorkerFile] = []
    token = _found.set(found)
    try:
        dumps(value)
    finally:
        _found.reset(token)
    return found


async def request(
    node: Worker | Scheduler,
    address: str,
    file: list[str],
    start: int,
    end: int,
    is_there: Callable[[], Awaitable[bool]],
) -> bytes | None:
    """Some bytes of another worker's file, or None if the file or the worker is gone.

    A silent worker is waited for until the scheduler gives up on it.
    """
    reply = asyncio.ensure_future(
        dask_internals.ask(node, address, "daskmr_read", file=file, span=(start, end))
    )
    seconds = _FIRST_CHECK_SECONDS
    try:
        while True:
            await asyncio.wait([reply], timeout=seconds)
            if not (reply.done() and not reply.exception()) and not await is_there():
                return None
            if reply.done():
                return reply.result()
            seconds = min(2 * seconds, _LAST_CHECK_SECONDS)
    finally:
        reply.cancel()


def _path_of(worker: str, folder: str, name: str) -> str | None:
    known = _folders.get((worker, folder))
    path = known and os.path.join(known[1], os.path.basename(name))
    return path if path and os.path.isfile(path) else None


async def _read(file: list[str], span: tuple[int, int]) -> bytes | None:
    def read() -> bytes | None:
        if (path := _path_of(*file)) is None:
            return None
        with open(path, "rb") as stream:
            stream.seek(span[0])
            return stream.read(span[1] - span[0])

    return await asyncio.to_thread(read)  # a slow disk must not stop the heartbeat


async def _clear(worker: str, folder: str) -> None:
    if known := _folders.pop((worker, folder), None):
        ended = f"{known[1]}-{os.urandom(4).hex()}"
        with suppress(OSError):
            os.rename(known[1], ended)  # so that a task that is still running can add nothing
        await asyncio.to_thread(shutil.rmtree, ended, ignore_errors=True)
