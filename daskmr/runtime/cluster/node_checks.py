"""Whether this node can run a job. Workers are asked before it starts, and late ones ask themselves.

A driver calls `check_node` on nodes of any release of daskmr, so its name and arguments must not change.
"""

from __future__ import annotations

import asyncio
import pickle
import socket
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from daskmr.base.errors import ClusterError, InputError
from daskmr.io.storage.blobs import MARKER, withdraw_if_late
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.location import Location
from daskmr.version import __version__

#: What a worker must have in common with the driver. Code travels as bytecode, which is of one Python.
RELEASE = {"daskmr": __version__, "Python": f"{sys.version_info.major}.{sys.version_info.minor}"}

_ADVICE = {
    "input": "Input must be in a folder or bucket that every worker shares.",
    "output": "The output must be in a folder or bucket that every worker shares.",
    "scratch": "Pass --scratch with a folder or bucket that every worker shares, or --scratch workers.",
}


@dataclass(frozen=True)
class Needs:
    """What a job's workers must be able to reach."""

    inputs: Sequence[InputFile] = ()
    #: "output" or "scratch", and the job's folder there.
    folders: Sequence[tuple[str, Location]] = ()
    #: A worker remembers what it has passed, but only for one job.
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)


class NodeCheckError(ClusterError):
    """A node cannot run the job. The caller puts the node's name before the message."""


async def check_node(release: dict[str, str], needs: bytes | None) -> str | None:
    """What keeps this node from running a job, as the end of a sentence about it, or None."""
    try:
        require_release(release)
        if needs is not None:
            await asyncio.to_thread(require_access, needs)  # a stuck mount must not stop the heartbeat
    except NodeCheckError as error:
        return f"on {socket.gethostname()} {error}"
    return None


def require_release(release: dict[str, str]) -> None:
    for name, version in release.items():
        if RELEASE.get(name) != version:
            raise NodeCheckError(
                f"has {name} {RELEASE.get(name)}, and this job was started with {name} {version}. "
                "Install the same version on every node."
            )


@lru_cache(maxsize=16)
def require_access(pickled: bytes) -> None:
    try:
        needs: Needs = pickle.loads(pickled)
    except ImportError as error:
        raise NodeCheckError(cannot_import(error)) from None
    for file in needs.inputs:
        try:
            file.check()
        except OSError as error:
            problem = f"cannot see the input {file.location}: {error.strerror}. {_ADVICE['input']}"
            raise NodeCheckError(problem) from None
        except InputError as error:
            raise NodeCheckError(f"sees another file than the driver did: {error}") from None
    for role, folder in needs.folders:
        try:
            (folder / MARKER).size()
        except OSError as error:
            problem = f"cannot see the {role} folder {folder}: {error.strerror}. {_ADVICE[role]}"
            raise NodeCheckError(problem) from None
        probe = folder / uuid.uuid4().hex
        try:
            probe.write(b"")
            withdraw_if_late(probe, folder)
            probe.remove()
        except OSError as error:
            raise NodeCheckError(f"cannot write to the {role} folder {folder}: {error.strerror}") from None


def cannot_import(error: ImportError) -> str:
    return f"cannot import {error.name or 'a module'}, which the job uses. Install it there. ({error})"
