"""Making SIGTERM clean up as Ctrl-C does, and keeping both out of a commit."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


class Terminated(SystemExit):
    """The process got SIGTERM. Python's default would skip every `finally`."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextmanager
def terminating_cleanly() -> Iterator[None]:
    """Turn SIGTERM into `Terminated`, unless the program handles it itself."""

    def terminate(*_: Any) -> NoReturn:
        raise Terminated

    with _handling([signal.SIGTERM] if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL else [], terminate):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the end of the block."""
    received: list[int] = []
    try:
        with _handling([signal.SIGINT, signal.SIGTERM], lambda number, frame: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[..., Any]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
