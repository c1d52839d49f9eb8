"""Removing a temporary file or folder after `kill -9`, which only another process can do."""

from __future__ import annotations

import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from daskmr.base.signals import uninterrupted

# A line dismisses it. Its input ends without one when this process and all its forks have ended.
_JANITOR = ["/bin/sh", "-c", 'read -r line || command -p rm -rf -- "$0"*']
_LAUNCH = "import os, sys; os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)"


def detached(command: list[str]) -> list[str]:
    """A command that starts another and ends. That one is then not a child for `os.wait()` to wait for."""
    return [sys.executable, "-I", "-S", "-c", _LAUNCH, *command]


@contextmanager
def removed_if_killed(path: str) -> Iterator[None]:
    """Have a shell wait until the block ends, and remove `path` if this process dies first.

    So is all that begins with `path`, which must therefore have a random part.
    """
    with ExitStack() as stack:
        with uninterrupted(), suppress(OSError):  # there may be no shell, or no room for a process
            janitor = _start([*_JANITOR, os.path.abspath(path)], subprocess.PIPE)
            stack.callback(janitor.communicate, b"\n")
        yield


@cache
def lasting_prefix(folder: str, pid: int) -> str:
    """How to begin names in `folder` that outlive their job. One shell removes them once the process ends."""
    prefix = f"daskmr-persisted-{uuid.uuid4().hex}-"
    with uninterrupted(), suppress(OSError):
        theirs, _ours = os.pipe()  # which stays open for good
        with open(theirs, "rb"):
            _start(detached([*_JANITOR, os.path.abspath(os.path.join(folder, prefix))]), theirs).wait()
    return prefix


def _start(command: list[str], stdin: int) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it survives the killing of a whole process group."""
    silent = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=stdin, stdout=silent, stderr=silent, start_new_session=True)
