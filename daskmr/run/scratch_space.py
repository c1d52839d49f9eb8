"""Choosing, making and removing a job's scratch folder."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from daskmr.errors import OutputError
from daskmr.formats.paths import Location
from daskmr.run.executors import Executor
from daskmr.run.options import RunOptions


@contextmanager
def scratch_space(
    executor: Executor, options: RunOptions, shared_folder: Location | None, job_id: str
) -> Iterator[Location | None]:
    """A folder for a job's sorted runs. With None they stay in Dask's memory."""
    on_this_machine = executor.client is None or executor.private_folder is not None
    if given := options.get("scratch"):
        parent = Location.parse(given, options.get("storage_options"))
    elif on_this_machine:
        parent = Location.parse(executor.private_folder or tempfile.gettempdir())
    elif shared_folder:
        parent = shared_folder
    else:
        yield None
        return
    folder = parent / f"daskmr-{job_id}"
    try:
        folder.fs.makedirs(folder.path)
        if on_this_machine and folder.is_local:
            folder.fs.chmod(folder.path, 0o700)
    except OSError as error:
        raise OutputError(f"{parent}: cannot be used for scratch space: {error.strerror or error}") from None
    try:
        yield folder
    finally:
        folder.remove_tree()
