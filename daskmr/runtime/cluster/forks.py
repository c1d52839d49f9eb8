"""Copies of the driver that call a function for it. They start in milliseconds, with everything imported."""

from __future__ import annotations

import ctypes
import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, NoReturn

import psutil

from daskmr.base.signals import uninterrupted

_CHECK_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1


class ForkEndedError(Exception):
    """A fork has died, or has passed its memory limit, or its answer is no longer wanted."""


def can_fork() -> bool:
    """A thread that is not ours may hold a lock, which nothing in the copy would ever release.

    That is true of any thread that runs Python. One that does not holds only the locks of its own library,
    and a fork uses no library but those that are made for forking: C's, NumPy and Arrow.
    """
    ours = {thread.ident for thread in threading.enumerate() if thread.name.startswith("daskmr-")}
    return sys.platform == "linux" and sys._current_frames().keys() <= {*ours, threading.get_ident()}


class Forks:
    """Processes that each call `prepare` once, and then `function` for each `call`."""

    def __init__(
        self, count: int, memory_limit: int, prepare: Callable[[], None], function: Callable[..., object]
    ) -> None:
        self._memory_limit = memory_limit
        self._pids: list[int] = []
        self._idle: SimpleQueue[tuple[int, Connection]] = SimpleQueue()
        if not can_fork():
            raise OSError("the program has started a thread")
        try:
            # Python drops what a signal's handler raises during a fork, and the copy must not handle one.
            with uninterrupted():
                for _ in range(count):
                    self._fork(prepare, function)
        except BaseException:
            self.close()
            raise

    def call(self, is_unwanted: Callable[[], bool], *arguments: object) -> Any:
        """What the function gives, or raises, in an idle fork. Each fork can serve one thread."""
        pid, pipe = self._idle.get()
        try:
            pipe.send(arguments)
            while not pipe.poll(_CHECK_SECONDS):
                if is_unwanted() or psutil.Process(pid).memory_info().rss > self._memory_limit:
                    raise ForkEndedError
            value, error = pipe.recv()
        except (ForkEndedError, OSError, EOFError, psutil.Error):
            pipe.close()  # or the next call would take this one's answer for its own
            raise ForkEndedError from None
        finally:
            self._idle.put((pid, pipe))
        if error:
            raise error
        return value

    def kill(self) -> None:
        """End the calls that are under way."""
        for pid in self._pids:
            with suppress(ProcessLookupError):  # a program that ignores SIGCHLD leaves no zombies
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        """Once this returns, no fork will write anything."""
        with uninterrupted():
            self.kill()
            while self._pids:
                with suppress(ChildProcessError):
                    os.waitpid(self._pids.pop(), 0)
            while not self._idle.empty():
                self._idle.get()[1].close()

    def _fork(self, prepare: Callable[[], None], function: Callable[..., object]) -> None:
        ours, theirs = Pipe()
        driver = os.getpid()
        with theirs, warnings.catch_warnings():
            # Python 3.12 warns of any thread at all. `can_fork` has found none that matters.
            warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning, __name__)
            if not (pid := os.fork()):
                _serve(driver, theirs, prepare, function)
        self._pids.append(pid)
        self._idle.put((pid, ours))


def _serve(
    driver: int, pipe: Connection, prepare: Callable[[], None], function: Callable[..., object]
) -> NoReturn:
    try:
        gc.freeze()  # the program's garbage is for the program to finalize
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():  # and its signals are for it to handle
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_IGN if number == signal.SIGINT else signal.SIG_DFL)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        prepare()
        while os.getppid() == driver:
            arguments = pipe.recv()
            try:
                reply = function(*arguments), None
            except Exception as error:
                reply = None, error  # type: ignore[assignment]
            pipe.send(reply)
    finally:
        os._exit(1)
