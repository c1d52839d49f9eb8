"""Making SIGTERM and the program's own handlers end a job as Ctrl-C does, and not its cleaning up."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Any, NoReturn

from daskmr.base import context

_Handler = Callable[[int, FrameType | None], object]

# A closed terminal sends SIGHUP. Windows has none.
_ENDING = [signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else [])]
_ALL = sorted(signal.valid_signals())


class Terminated(BaseException):
    """The process was told to end. Python's default would skip every `finally`."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.number = number


class _HandlerRaised(BaseException):
    """Carries the exception of a program's handler, such as a timeout, past each `except` of the job's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def terminating_cleanly() -> Iterator[None]:
    """On SIGTERM, unwind the block and exit as a shell reports it, unless the program handles that itself.

    Whatever a handler of the program's raises also unwinds the block, and comes out of it unchanged.
    """
    handlers: dict[int, _Handler] = {}
    for number, handler in _handlers().items():
        if handler == signal.SIG_DFL and number in _ENDING:
            handlers[number] = _terminate
        elif callable(handler) and getattr(handler, "func", handler) not in _UNWINDING:
            handlers[number] = partial(_call_handler, handler)
    try:
        with _handling(handlers):
            yield
    except Terminated as signalled:
        if signalled.number not in handlers:
            raise  # to the outer block that set the handler
        say(str(signalled))
        raise SystemExit(128 + signalled.number) from None
    except _HandlerRaised as raised:
        if not handlers:
            raise
        raise raised.error from raised.error.__cause__


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, SIGTERM and the program's own handlers until the end of the block."""
    put_off = {
        number: handler
        for number, handler in _handlers().items()
        if callable(handler) or (handler == signal.SIG_DFL and number in (signal.SIGINT, *_ENDING))
    }
    received: dict[int, FrameType | None] = {}
    try:
        with _handling(dict.fromkeys(put_off, received.__setitem__)):
            yield
    finally:
        with ExitStack() as calls:  # all of them, even if one raises
            for number, frame in reversed(received.items()):
                if callable(handler := put_off[number]):
                    calls.callback(handler, number, frame)  # an event loop would hear a second signal
                else:
                    calls.callback(signal.raise_signal, number)


def say(message: str) -> None:
    """Tell whoever runs the job, if they are still there."""
    with suppress(OSError):
        print(f"daskmr: {message}", file=sys.stderr, flush=True)


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise Terminated(number)


def _call_handler(handler: _Handler, number: int, frame: FrameType | None) -> None:
    try:
        handler(number, frame)
    except Exception as error:
        if context.CURRENT.get() is not None:
            raise  # a function of the user's is running in this thread, and may have set the alarm
        raise _HandlerRaised(error) from None


#: These need no wrapping. Ours are met in a block that is inside another.
_UNWINDING = (signal.default_int_handler, _terminate, _call_handler)


def _handlers() -> dict[int, Any]:
    """Only the main thread runs handlers, and only it may change them."""
    is_main = threading.current_thread() is threading.main_thread()
    return {number: signal.getsignal(number) for number in _ALL} if is_main else {}


@contextmanager
def _handling(handlers: Mapping[int, _Handler]) -> Iterator[None]:
    with ExitStack() as stack:
        for number, handler in handlers.items():
            stack.callback(_put_back, number, handler, signal.getsignal(number))
            signal.signal(number, handler)
        yield


def _put_back(number: int, ours: _Handler, previous: Any) -> None:
    if signal.getsignal(number) is ours:  # the program may have set another since
        signal.signal(number, previous)
