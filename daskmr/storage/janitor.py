"""Removing a temporary file or folder after `kill -9`, which only another process can do."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from daskmr.signals import uninterrupted

# A line dismisses it. Its input ends without one when this process and all its forks have died.
_JANITOR = ["/bin/sh", "-c", 'read -r line || command -p rm -rf -- "$0"']
_LAUNCH = "import os, sys; os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)"


def detached(command: list[str]) -> list[str]:
    """A command that starts another and ends. That one is then not a child for `os.wait()` to wait for."""
    return [sys.executable, "-I", "-S", "-c", _LAUNCH, *command]


@contextmanager
def removed_if_killed(path: str, *, outlives_job: bool = False) -> Iterator[None]:
    """Have a shell wait until the block ends, and remove `path` if this process dies first."""
    command = [*_JANITOR, os.path.abspath(path)]
    with ExitStack() as stack:
        with uninterrupted(), suppress(OSError):  # there may be no shell, or no room for a process
            janitor = subprocess.Popen(
                detached(command) if outlives_job else command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # so that it survives the killing of a whole process group
            )
            stack.callback(janitor.communicate, b"\n")
            if outlives_job:
                janitor.wait()
        yield
