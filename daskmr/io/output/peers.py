"""How a journal names the other outputs of its commit, and how a later job finds them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from daskmr.base.errors import OutputError
from daskmr.io.storage.location import Location, StorageOptions


class Stores(NamedTuple):
    """What a job has with which to reach a store. A journal holds no credentials."""

    outputs: Sequence[Location] = ()
    options: StorageOptions = None


class Peer(NamedTuple):
    """Another output of the same commit."""

    #: A URL or a path. From disk to disk it is relative, since both may be moved or mounted elsewhere.
    output: str
    #: The name of the job's folder under its `_temporary/`.
    work: str
    needs_options: bool

    @classmethod
    def of(cls, output: Location, work: Location, seen_from: Location) -> Peer:
        address = str(output)
        if output.is_local and seen_from.is_local:
            with suppress(ValueError):  # on Windows, no relative path leads to another drive
                address = os.path.relpath(os.path.realpath(output.path), os.path.realpath(seen_from.path))
        return cls(address, work.name, not output.is_local and bool(output.fs.storage_options))

    def locate(self, seen_from: Location, stores: Stores) -> Location:
        if "://" not in self.output:
            start = os.path.realpath(seen_from.path) if seen_from.is_local else ""
            return Location.parse(os.path.join(start, self.output))
        for known in sorted([seen_from, *stores.outputs], key=lambda known: str(known) != self.output):
            if not known.is_local and self.output.startswith(f"{known.root}/"):
                return Location(known.fs, known.fs._strip_protocol(self.output))
        if self.needs_options and not stores.options:
            raise OutputError(
                f"{seen_from}: a job stopped while it committed this output together with {self.output}. "
                "Run that job again, or give this one the storage_options for that store."
            )
        return Location.parse(self.output, stores.options if self.needs_options else None)
