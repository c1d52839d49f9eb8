"""Making SIGTERM clean up as Ctrl-C does, and keeping both out of the cleaning up."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

# A closed terminal sends SIGHUP. Windows has none.
_ENDING = [signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else [])]


class Terminated(BaseException):
    """The process was told to end. Python's default would skip every `finally`."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.number = number


@contextmanager
def terminating_cleanly() -> Iterator[None]:
    """On SIGTERM, unwind the block and exit as a shell reports it, unless the program handles that itself."""

    def terminate(number: int, frame: FrameType | None) -> NoReturn:
        raise Terminated(number)

    unhandled = [number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL]
    try:
        with _handling(unhandled, terminate):
            yield
    except Terminated as signalled:
        if signalled.number not in unhandled:
            raise  # to the outer block that set the handler
        say(str(signalled))
        raise SystemExit(128 + signalled.number) from None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the end of the block."""
    received: list[int] = []
    try:
        with _handling([signal.SIGINT, *_ENDING], lambda number, frame: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def say(message: str) -> None:
    """Tell whoever runs the job, if they are still there."""
    with suppress(OSError):
        print(f"daskmr: {message}", file=sys.stderr, flush=True)


@contextmanager
def _handling(
    numbers: list[signal.Signals], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    # A handler that was set outside Python could not be put back.
    previous = {
        number: signal.signal(number, handler) for number in numbers if signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
