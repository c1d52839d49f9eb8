"""Results that refer to files on workers: how a task hands one on, and how the driver gets its bytes."""

from __future__ import annotations

import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from daskmr.base import dask_internals
from daskmr.base.errors import OutputError
from daskmr.base.shipping.records import Sealed
from daskmr.io.storage.fetching import REQUEST_BYTES, retried
from daskmr.io.storage.worker_files import LostFileError, WorkerFile, WorkerFolder, files_in
from daskmr.runtime.task import Counted

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Client, Worker

_ANSWER_SECONDS = 5


@dataclass
class WithFiles:
    """A task's result that has handles to workers' files in it."""

    result: Sealed[Counted]

    def __sizeof__(self) -> int:
        return self.result.__sizeof__()


def without_files(value: object) -> object:
    return value.result if isinstance(value, WithFiles) else value


def unsealed(result: object) -> Counted:
    sealed = without_files(result)
    assert isinstance(sealed, Sealed)
    return sealed.open()


def announced(worker: Worker, result: Sealed[Counted]) -> Sealed[Counted] | WithFiles:
    """Tell the scheduler, along with a task's result, the workers without which it is of no use."""
    from daskmr.runtime.cluster.worker_scratch import HOLDERS

    holders = sorted({file.worker for file in files_in(result)})
    dask_internals.set_task_metadata(worker, HOLDERS, holders)
    return WithFiles(result) if holders else result


def report_lost_input(worker: Worker, key: Key, error: LostFileError) -> bool:
    """Have Dask make a running task's inputs again. False means that this has not helped before."""
    report = dask_internals.ask(worker, None, "daskmr_lost", key=key, worker=error.worker, is_reader=True)
    return bool(dask_internals.on_loop(worker, report))


@contextmanager
def worker_folder(client: Client) -> Iterator[WorkerFolder]:
    """A folder on each worker that asks for it."""
    from daskmr.runtime.cluster.worker_scratch import open_folder

    folder = WorkerFolder(f"daskmr-{uuid.uuid4().hex}")
    try:
        client.run_on_scheduler(open_folder, folder.name, client.id)
        yield folder
    finally:
        clear_folder(client, folder, for_good=True)


@contextmanager
def keeping_results(connection: ExitStack) -> Iterator[ExitStack]:
    """A stack that takes over a job's connection to its cluster, and may be closed from any thread."""
    lease = connection.pop_all()
    try:
        yield lease
    finally:
        # Garbage may be collected on the client's event loop, which could not wait for itself. If the
        # program is ending, the scheduler clears up when the client has gone.
        with suppress(RuntimeError):
            threading.Thread(target=lease.close, name="daskmr-lease", daemon=True).start()


def clear_folder(client: Client, folder: WorkerFolder, *, for_good: bool) -> None:
    if client.status == "running":
        with suppress(OSError):  # the scheduler clears it when this client has gone
            retried(
                partial(_ask, client, "daskmr_clear", _ANSWER_SECONDS, folder=folder.name, for_good=for_good)
            )


class Downloads:
    """Copies of workers' files, in one nameless file of the driver's that lasts as long as their handles."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._size = 0

    def fetch(self, key: Key, result: WithFiles) -> Counted | None:
        """A result that no longer needs any worker. None means that it was lost, and Dask makes it again."""
        counted = result.result.open()
        try:
            for file in files_in(counted):
                self._copy(file)
        except LostFileError as error:
            if not _ask(self._client, "daskmr_lost", key=key, worker=error.worker, is_reader=False):
                raise
            return None
        return counted

    def _copy(self, file: WorkerFile) -> None:
        first = self._size
        for start in range(0, file.size, REQUEST_BYTES):
            span = start, min(start + REQUEST_BYTES, file.size)
            data = retried(partial(_ask, self._client, "daskmr_read", file=file.fields, span=span))
            if data is None:
                raise file.lost()
            try:
                self._size += self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise OutputError(
                    f"{tempfile.gettempdir()}: cannot hold the result: {error.strerror}"
                ) from None
        file.read_copy = partial(self._read, first)

    def _read(self, first: int, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(first + start)
            return self._file.read(end - start)


def _ask(client: Client, handler: str, seconds: float | None = None, **arguments: object) -> Any:
    return client.sync(dask_internals.call_scheduler, client, handler, callback_timeout=seconds, **arguments)
