"""Connecting to a scheduler by its address or its scheduler file."""

from __future__ import annotations

import json
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from daskmr.base.errors import ClusterError
from daskmr.base.signals import say
from daskmr.io.storage.remote import without_secrets

if TYPE_CHECKING:
    from distributed import Client

#: Enough for a scheduler that a script started on the line before.
CONNECT_SECONDS = 10
_CLOSE_SECONDS = 2
_TLS_ADVICE = "TLS takes Dask's settings distributed.comm.tls.ca-file, client.cert and client.key."


def names_a_scheduler(given: object) -> bool:
    """Whether this is an address or a file, and not the name of one of Dask's local schedulers."""
    return isinstance(given, os.PathLike) or (
        isinstance(given, str) and (":" in given or _is_file_name(given))
    )


@contextmanager
def connected(where: str | os.PathLike[str]) -> Iterator[Client]:
    from distributed import Client

    is_file = isinstance(where, os.PathLike) or _is_file_name(where)
    address = _address_in(Path(where).expanduser()) if is_file else str(where)
    try:
        _handshake(address)
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # a bad address or bad TLS settings come as several kinds
        is_silent = isinstance(error, TimeoutError) or isinstance(error.__cause__, TimeoutError)
        cause = "it does not answer as a Dask scheduler does" if is_silent else error.__cause__ or error
        cause = re.sub(r"in <.*?>: ", "", str(cause))  # Dask's name for its own connector
        advice = f" {_TLS_ADVICE}" if address.startswith("tls://") else ""
        message = f"cannot reach the scheduler at {address}: {cause}.{advice}"
        raise ClusterError(without_secrets(message)) from None
    try:
        yield client
    finally:
        close_client(client)


def _handshake(address: str) -> None:
    """Dask's client would wait for ever on a port that accepts it and then says nothing."""
    from distributed import Security
    from distributed.comm import connect
    from distributed.utils import LoopRunner

    async def shake_hands() -> None:
        comm = await connect(address, CONNECT_SECONDS, **Security().get_connection_args("client"))
        await comm.close()

    LoopRunner().run_sync(shake_hands, callback_timeout=CONNECT_SECONDS * 1.1)


def close_client(client: Client) -> None:
    """Close a client of our own. One that is trying to reconnect would log a page of tracebacks."""
    log = logging.getLogger("distributed.client")
    log.disabled, before = True, log.disabled
    try:
        with suppress(OSError):
            client.close(timeout=_CLOSE_SECONDS)
    finally:
        log.disabled = before


def _is_file_name(text: str) -> bool:
    return "://" not in text and (text.endswith(".json") or os.sep in text)


def _address_in(file: Path) -> str:
    """Dask's own client would wait for ever for a file that never comes."""
    deadline = time.monotonic() + CONNECT_SECONDS
    if not file.exists():
        say(f"waiting up to {CONNECT_SECONDS} s for the scheduler file {file}")
    while True:
        try:
            return str(json.loads(file.read_bytes())["address"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            if time.monotonic() > deadline:
                reason = error.strerror if isinstance(error, OSError) else "it holds no scheduler's address"
                raise ClusterError(f"cannot use the scheduler file {file}: {reason}") from None
        time.sleep(0.1)
