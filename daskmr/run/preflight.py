"""Checking a cluster before a job is sent to it."""

from __future__ import annotations

from collections.abc import Sequence

from daskmr.errors import ClusterError
from daskmr.formats.paths import InputFile, Location
from daskmr.run.executors import Executor


def check_cluster(
    executor: Executor, inputs: Sequence[InputFile], scratch: Location | None, output: Location | None
) -> None:
    """Refuse a cluster on which the job could only hang or fail."""
    if executor.client is not None and executor.private_folder is None and not executor.client.nthreads():
        raise ClusterError(f"the scheduler at {executor.client.scheduler.address} has no workers")
