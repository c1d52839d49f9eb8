"""Piping blocks of lines through a child process.

The task's own thread makes the input and takes the output, so all that it counts or raises is the task's.
A second thread only moves bytes between two bounded queues and the three pipes. It waits on all of them at
once, so no order of reading and writing can block it, and it keeps the child busy while the task sorts.
"""

from __future__ import annotations

import os
import select
import shlex
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from dask.utils import format_bytes

from daskmr.base import context
from daskmr.base.counters import printable
from daskmr.base.dask_internals import current_worker
from daskmr.base.errors import UserCodeError
from daskmr.hadoop.process import PIPE_BYTES, Process, started
from daskmr.hadoop.stderr import StandardError
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.formats.text.reader import BLOCK_BYTES, MAX_LINE_BYTES, LineTooLongError, whole_lines

#: Hadoop does not notice that input was left unread if it fits in its own buffer and the pipe.
FORGIVEN_UNREAD_BYTES = 192 * 2**10
_QUEUE_BYTES = 8 * 2**20
_TICK_SECONDS = 0.1
# A child that writes line by line would wake us for each, so after a small read we let more gather.
_SMALL_READ_BYTES, _GATHER_SECONDS = 2**14, 0.002
_SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>"}


@dataclass(frozen=True)
class ChildRules:
    """What a job asks of its children."""

    #: How long one may go without reading, writing or reporting. 0 is for ever.
    timeout_seconds: float = 600
    must_exit_with_zero: bool = True
    must_read_all: bool = True
    reporter_prefix: bytes = b"reporter:"
    #: Pass the end of a successful child's log on to the worker's standard error.
    shows_log: bool = True


@dataclass(frozen=True)
class Command:
    """A program with its arguments."""

    words: Sequence[str]
    #: What messages call it, if not its words.
    shown: str = ""

    def __str__(self) -> str:
        return printable(self.shown or shlex.join(self.words))


class _ChildError(Exception):
    """Ends the sentence "The mapper ..."."""


def piped(
    who: str,
    command: Command,
    blocks: Iterable[TextBlock],
    folder: str,
    environment: Mapping[str, str],
    rules: ChildRules,
) -> Generator[TextBlock, None, None]:
    """The lines that a command prints when it is given these. `who` names it in messages."""
    stderr = StandardError(rules.reporter_prefix)
    try:
        with ExitStack() as stack:
            try:
                process = stack.enter_context(started(command.words, folder, environment))
            except OSError as error:
                raise _ChildError(f"did not start: {error.strerror}") from None
            exchange = _Exchange(process, stderr, (block.with_line_feeds() for block in blocks), rules)
            stack.callback(exchange.close)
            try:
                for data in whole_lines(exchange.read, BLOCK_BYTES, MAX_LINE_BYTES):
                    yield TextBlock(data, binary=True)
            except LineTooLongError:
                raise _ChildError(f"printed a line of more than {format_bytes(MAX_LINE_BYTES)}") from None
    except _ChildError as error:
        raise UserCodeError(_described(f"{who} {error}", command, environment, stderr)) from None
    if rules.shows_log:
        sys.stderr.write("".join(f"{who}: {line}\n" for line in stderr.last_lines()))


def _described(problem: str, command: Command, environment: Mapping[str, str], stderr: StandardError) -> str:
    lines = [problem, f"command: {command}"]
    if _SHELL_WORDS.intersection(command.words):
        lines.append("Commands run with no shell. For a pipe or a redirection, write sh -c '...'.")
    if source := environment.get("mapreduce_map_input_file"):
        start, length = environment["mapreduce_map_input_start"], environment["mapreduce_map_input_length"]
        lines.append(f"input: {printable(source)}, {int(length):,} bytes from offset {int(start):,}")
    lines.append(f"worker: {context.current().worker}")
    if log := stderr.last_lines():
        lines += ["last lines of standard error:", *(f"  {line}" for line in log)]
    return "\n  ".join(lines)


class _Exchange:
    """The two queues, and the thread between them and the pipes. `_changed` guards all that they share."""

    def __init__(
        self, process: Process, stderr: StandardError, feed: Iterator[bytes], rules: ChildRules
    ) -> None:
        self._process, self._stderr, self._feed, self._rules = process, stderr, feed, rules
        self._is_abandoned = _abandonment_check()
        self._room = min(_QUEUE_BYTES, max(context.current().buffer_bytes // 2, BLOCK_BYTES))
        self._changed = threading.Condition()
        self._unsent: deque[memoryview] = deque()
        self._unsent_bytes = 0
        self._received = bytearray()
        self._fed = self._ended = self._closing = False
        self._error: BaseException | None = None
        self._bell, self._button = os.pipe()
        os.set_blocking(self._button, False)
        self._thread = threading.Thread(target=self._run, name="daskmr-pipes", daemon=True)
        self._thread.start()

    def read(self, size: int) -> bytes:
        """The next of the child's output, or nothing once it has ended well. Feeds it meanwhile."""
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._ended or self._wants_input() or len(self._received) >= size, _TICK_SECONDS
                )
                self._stderr.publish()
                if self._error:
                    raise self._error
                if not self._wants_input() and (self._ended or len(self._received) >= size):
                    data = bytes(self._received[:size])
                    del self._received[:size]
                    break
            if self._wants_input():
                self._send(next(self._feed, None))
        self._ring()
        if not data:
            self._check_all_read()
        return data

    def close(self) -> None:
        self._closing = True
        self._ring()
        self._thread.join()
        os.close(self._bell)
        os.close(self._button)

    def _wants_input(self) -> bool:
        return not (self._fed or self._ended) and self._unsent_bytes < self._room

    def _send(self, data: bytes | None) -> None:
        with self._changed:
            if data is None:
                self._fed = True
            elif data:
                self._unsent.append(memoryview(data))
                self._unsent_bytes += len(data)
        self._ring()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._button, b"!")

    def _check_all_read(self) -> None:
        unread = self._process.unread_bytes() + self._unsent_bytes
        while unread <= FORGIVEN_UNREAD_BYTES or not self._rules.must_read_all:
            if (data := next(self._feed, None)) is None:  # read to the end, so that counters are whole
                return
            unread += len(data)
        raise _ChildError(
            "stopped reading before the end of its input. "
            "If it is meant to, as head is, pass -D stream.minRecWrittenToEnableSkip_=0."
        )

    # The rest runs in the second thread.

    def _run(self) -> None:
        try:
            try:
                self._move_bytes()
            finally:
                self._process.kill()
                self._take_errors(
                    os.read(self._process.stderr.fileno(), PIPE_BYTES) if self._has_errors() else b""
                )
                self._take_errors(b"")
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _has_errors(self) -> bool:
        return bool(_ready({self._process.stderr.fileno(): select.POLLIN}, 0))

    def _move_bytes(self) -> None:
        process, timeout = self._process, self._rules.timeout_seconds
        stdin, stdout, stderr = process.stdin.fileno(), process.stdout.fileno(), process.stderr.fileno()
        unfinished = {stdout, stderr, self._bell}
        active, unread = time.monotonic(), 0
        while not (self._closing or (self._has_exited() and stdout not in unfinished)):
            if self._is_abandoned():
                raise _ChildError("was stopped, since its job has ended")
            with self._changed:
                if self._fed and not self._unsent:
                    process.stdin.close()
                held_up = len(self._received) >= self._room
                wanted = dict.fromkeys(unfinished - {stdout} if held_up else unfinished, select.POLLIN)
                if self._unsent:
                    wanted[stdin] = select.POLLOUT
            moved, progressed = 0, False
            for pipe in _ready(wanted, _TICK_SECONDS if stdout in unfinished else _GATHER_SECONDS):
                if pipe == stdin:
                    moved, progressed = moved + self._give_input(stdin), True
                    continue
                chunk = os.read(pipe, BLOCK_BYTES)
                moved += len(chunk) if chunk and pipe != self._bell else _SMALL_READ_BYTES
                if not chunk:
                    unfinished.remove(pipe)
                elif pipe == stdout:
                    progressed = self._take_output(chunk)
                elif pipe == stderr:
                    progressed |= self._take_errors(chunk)
            before, unread = unread, process.unread_bytes()
            # The clock stands still while it is we who keep the child waiting.
            if progressed or unread != before or held_up or not (unread or self._fed):
                active = time.monotonic()
            elif timeout and time.monotonic() - active > timeout:
                raise _ChildError(
                    f"was stopped after {timeout:g} s in which it did not read, write or report. "
                    "The limit is mapreduce.task.timeout, in milliseconds."
                )
            if 0 < moved < _SMALL_READ_BYTES:
                time.sleep(_GATHER_SECONDS)

    def _has_exited(self) -> bool:
        status = self._process.exit_status()
        if status and self._rules.must_exit_with_zero:
            raise _ChildError(
                f"exited with status {status}"
                if status > 0
                else f"was killed by signal {-status} ({signal.strsignal(-status)})"
            )
        return status is not None

    def _give_input(self, pipe: int) -> int:
        try:
            sent = os.write(pipe, self._unsent[0])
        except BlockingIOError:
            return 0
        with self._changed:
            if rest := self._unsent.popleft()[sent:]:
                self._unsent.appendleft(rest)
            self._unsent_bytes -= sent
            if self._wants_input():
                self._changed.notify()
        return sent

    def _take_output(self, chunk: bytes) -> bool:
        with self._changed:
            self._received += chunk
            if len(self._received) >= BLOCK_BYTES:
                self._changed.notify()
        return True

    def _take_errors(self, chunk: bytes) -> bool:
        with self._changed:
            return self._stderr.add(chunk)


def _ready(wanted: dict[int, int], seconds: float) -> list[int]:
    poll = select.poll()
    for pipe, events in wanted.items():
        poll.register(pipe, events)
    return [pipe for pipe, _ in poll.poll(seconds * 1000)]


def _abandonment_check() -> Callable[[], bool]:
    """Tells whether the running task has ended. An error's traceback can keep us from being closed."""
    if worker := current_worker():
        task = worker.state.tasks.get(worker.get_current_task())
        return lambda: task is None or task.state not in ("executing", "long-running", "resumed", "cancelled")
    scratch = context.current().scratch  # which the driver removes as the job ends
    return lambda: scratch is not None and scratch.is_local and not os.path.isdir(scratch.path)
