"""The parts of a run's preparation that only the cache needs. A run without one never imports this."""

from __future__ import annotations

import posixpath
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from dask.typing import Key

from daskmr.base.errors import JobError
from daskmr.io.storage.location import Location, credentials_withheld
from daskmr.plan.lowering import Lowering
from daskmr.plan.steps import Step, Write, files_of
from daskmr.runtime.cache.attempts import JobCache
from daskmr.runtime.cache.entries import CacheFolder
from daskmr.runtime.cache.fingerprints import NoFingerprintError
from daskmr.runtime.cache.planning import Recipes, checkpoints
from daskmr.runtime.cache.splits import split_by_file
from daskmr.runtime.cache.upkeep import made_if_accepted, refuse_overlap, running_job
from daskmr.runtime.options import RunOptions


class Caching:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self.folder = CacheFolder(Location.parse(options["cache"] or "", options.get("storage_options")))

    def pinned(self, steps: Sequence[Step], pin: Callable[[Sequence[Step]], list[Step]]) -> list[Step]:
        """`pin(steps)`, unless the cache overlaps an input or an output."""
        location = self.folder.location
        refuse_overlap(location, "output", [step.location for step in steps if isinstance(step, Write)])
        with made_if_accepted(location):  # first, so that a listing shows whether it lies in an input
            steps = pin(steps)
            files = {posixpath.dirname(file.name): file.location for file in files_of(steps)}
            refuse_overlap(location, "input", list(files.values()))
        return steps

    def open(self, steps: Sequence[Step], until: ExitStack | None) -> None:
        """Make `job`, for some pinned steps. With no stack to close it, nothing will run."""
        identifier = until.enter_context(running_job(self.folder)) if until else uuid.uuid4().hex
        locations = *(file.location for file in files_of(steps)), self.folder.location
        stores = list({one.root: one for one in locations}.values())
        self.job = JobCache(self.folder, identifier, "cache_key" in self._options, stores)
        self._will_run = until is not None

    def split(self, steps: Sequence[Step]) -> list[Step]:
        with credentials_withheld(self.job.stores):  # from its notes. The tasks must take theirs along
            return split_by_file(steps, self.folder, remember=self._will_run)

    def checkpoints(self, steps: Sequence[Step], lowering: Lowering) -> Sequence[Key]:
        return checkpoints(steps, lowering)

    def recipes(self, lowering: Lowering, *, in_this_process: bool) -> Recipes:
        salt = self._options.get("cache_key"), self._options.get("max_bad_records", 0) > 0
        try:
            return Recipes(self.job, lowering, salt, in_this_process=in_this_process)
        except NoFingerprintError as error:
            raise JobError(f"cache_key cannot be used: {error}") from None
