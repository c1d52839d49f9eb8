"""The options that `compute`, the writers and `Job.run` all take."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypedDict


class RunOptions(TypedDict, total=False):
    """Where and how a job runs. All are optional."""

    #: A `distributed.Client`.
    client: Any
    #: "sync", "threads" or "processes"; or a scheduler's address or scheduler file; or a client.
    scheduler: Any
    #: The embedded cluster's number of one-thread workers. The default is one for each core.
    workers: int | None
    #: The memory of each embedded worker, or of each thread or process of a local scheduler.
    memory_limit: int | str | None
    #: A folder or URL that all workers share, for sorted runs, or "workers" for each worker's own disk.
    scratch: str | os.PathLike[str] | None
    #: Seconds that a cluster may be without any worker before the job fails. The default is 30, or no
    #: limit if the client's cluster object may yet start some.
    wait_for_workers: float | None
    #: Passed to fsspec for the output and scratch.
    storage_options: Mapping[str, Any] | None
    #: How many records may fail to parse, or make the mapper raise, before the job fails.
    max_bad_records: int
    #: False runs every function in Python, one record at a time, as a debugger or a profiler needs.
    vectorize: bool
    #: A folder or URL that keeps each task's result, so that a later run does only what has changed.
    cache: str | os.PathLike[str] | None
    #: Stands for whatever the job reads that the cache cannot see, such as a database.
    cache_key: object
    #: The job's name on the dashboard and in its report.
    name: str | None
    #: The folder in which the run is recorded, or False for none. The default is `DASKMR_HISTORY`, or else
    #: one in the user's state folder.
    history: str | os.PathLike[str] | bool | None
    #: Show no progress.
    quiet: bool


def check_options(options: Mapping[str, Any]) -> None:
    for name in options.keys() - RunOptions.__optional_keys__:
        known = ", ".join(sorted(RunOptions.__optional_keys__))
        raise TypeError(f"unexpected keyword argument {name!r}. The options for running a job are {known}.")
    if "cache_key" in options and options.get("cache") is None:
        raise ValueError("cache_key needs cache=, the folder of the cache")
    if options.get("max_bad_records", 0) < 0:
        raise ValueError("max_bad_records cannot be negative")
    if not (options.get("wait_for_workers") or 0) >= 0:
        raise ValueError("wait_for_workers is a number of seconds, and cannot be negative")
