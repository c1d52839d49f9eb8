"""Choosing, making and removing a job's scratch folder."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from daskmr.cluster.preflight import all_workers_share
from daskmr.errors import OutputError
from daskmr.run.executors import Executor
from daskmr.run.options import RunOptions
from daskmr.signals import uninterrupted
from daskmr.storage.blobs import MARKER, remove_job_folder
from daskmr.storage.location import Location


@contextmanager
def scratch_space(
    executor: Executor,
    options: RunOptions,
    shared_folder: Location | None,
    job_id: str,
    *,
    lasting: bool = False,
) -> Iterator[Location | None]:
    """A folder for a job's sorted runs. With None they stay in Dask's memory.

    A `lasting` folder may outlive the job and its cluster.
    """
    # The workers of any other cluster may be elsewhere, or another user's.
    own_workers = executor.client is None or executor.private_folder is not None
    name = f"daskmr-{'persisted-' * lasting}{job_id}"
    if given := options.get("scratch"):
        parent = Location.parse(given, options.get("storage_options"))
        with _job_folder(parent, name, private=own_workers) as folder:
            yield folder
    elif shared_folder and not own_workers:
        with _job_folder(shared_folder, name, private=False) as folder:
            yield folder
    else:
        parent = Location.parse((not lasting and executor.private_folder) or tempfile.gettempdir())
        with _job_folder(parent, name, private=True) as folder:
            yield folder if own_workers or all_workers_share(executor.client, folder) else None


@contextmanager
def _job_folder(parent: Location, name: str, *, private: bool) -> Iterator[Location]:
    folder = parent / name
    try:
        try:
            folder.make_folder(0o700 if private else 0o777)
            (folder / MARKER).write(b"")
        except OSError as error:
            raise OutputError(f"{parent}: cannot be used for scratch space: {error.strerror}") from None
        yield folder
    finally:
        with uninterrupted():
            remove_job_folder(folder)
