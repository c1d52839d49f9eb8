"""Keeps embedded workers in the driver's folder, import path and environment as those change."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Set
from dataclasses import dataclass

from distributed import Worker, WorkerPlugin


@dataclass
class WorkerEnvironment(WorkerPlugin):
    """A plugin, so that a worker that is restarted gets them too."""

    folder: str
    import_path: list[str]
    environment: dict[str, str]
    removed: Set[str]

    name = "daskmr-worker-environment"

    def setup(self, worker: Worker) -> None:
        os.chdir(self.folder)
        sys.path[:] = self.import_path
        importlib.invalidate_caches()
        os.environ.update(self.environment)
        for name in self.removed:
            os.environ.pop(name, None)
