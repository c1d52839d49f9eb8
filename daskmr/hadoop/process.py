"""Starting a program so that neither it nor anything that it starts can outlive the worker."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import signal
import struct
import subprocess
import termios
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

#: With the usual 64 kB, a child would wait for us whenever we cut or sort a block.
PIPE_BYTES = 2**20
# The guard leads the child's process group. Its input ends when the worker does, even by `kill -9`.
_GUARD = ["/bin/sh", "-c", "read _; kill -9 0"]


@dataclass
class Process:
    """A running program, and our ends of its pipes, none of which block."""

    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]
    _program: subprocess.Popen[bytes]
    _guard: subprocess.Popen[bytes]
    #: The child's end of its input. Holding it tells us how much was read, and no write can fail.
    _far_stdin: IO[bytes]

    def exit_status(self) -> int | None:
        return self._program.poll()

    def unread_bytes(self) -> int:
        """How much of what was written to its input is still in the pipe."""
        return struct.unpack("i", fcntl.ioctl(self._far_stdin, termios.FIONREAD, bytes(4)))[0]

    def kill(self) -> None:
        """End the program and its process group."""
        self._program.kill()  # it may have left the group
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)


@contextmanager
def started(words: Sequence[str], folder: str, environment: Mapping[str, str]) -> Iterator[Process]:
    """Run a program in a folder, with no shell, for the length of the block."""
    with ExitStack() as stack:
        (far_in, stdin), (stdout, far_out), (stderr, far_err) = (_pipe(stack) for _ in range(3))
        for end in (stdin, stdout, stderr):
            os.set_blocking(end.fileno(), False)
        guard = stack.enter_context(subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0))

        def start(*command: str) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                command,
                stdin=far_in,
                stdout=far_out,
                stderr=far_err,
                cwd=folder,
                env=environment,
                process_group=guard.pid,
            )

        path = _find(words[0], folder, environment)
        try:
            program = start(path, *words[1:])
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise _explained(error, path) from None
            program = start("/bin/sh", path, *words[1:])  # a script with no #! line, as Java runs it
        stack.enter_context(program)
        process = Process(stdin, stdout, stderr, program, guard, far_in)
        stack.callback(process.kill)
        far_out.close()
        far_err.close()
        yield process


def _pipe(stack: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    with suppress(AttributeError, OSError):  # only Linux can, and only within the user's quota
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    return stack.enter_context(open(reading, "rb", 0)), stack.enter_context(open(writing, "wb", 0))


def _find(name: str, folder: str, environment: Mapping[str, str]) -> str:
    """A program is looked for in the task's folder, and then on PATH: as in Hadoop, also one like `./cat`."""
    if os.path.isfile(path := os.path.join(folder, name)):
        return path
    for entry in os.get_exec_path(environment):
        if found := shutil.which(os.path.join(folder, entry, name)):
            return found
    raise OSError(errno.ENOENT, f"{name} is not in the task's folder or on PATH. Send it with -files")


def _explained(error: OSError, path: str) -> OSError:
    if error.errno != errno.ENOENT:
        return error
    with open(path, "rb") as script:
        first = script.readline(200).decode(errors="replace").rstrip("\n")
    if first.endswith("\r"):
        return OSError(error.errno, "its #! line ends in CR. Save the script with Unix line ends")
    return OSError(error.errno, f"there is no interpreter for its first line, {first!r}")
