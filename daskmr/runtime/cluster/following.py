"""Keeps embedded workers in the driver's state as that changes."""

from __future__ import annotations

from dataclasses import dataclass

from distributed import Worker, WorkerPlugin

from daskmr.runtime.cluster.driver_state import DriverState


@dataclass
class FollowDriver(WorkerPlugin):
    """A plugin, so that a worker that is restarted gets it too."""

    state: DriverState

    name = "daskmr-follow-driver"

    def setup(self, worker: Worker) -> None:
        self.state.adopt()
