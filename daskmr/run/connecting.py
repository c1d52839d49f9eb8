"""Connecting to a scheduler by its address or its scheduler file."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from daskmr.errors import ClusterError
from daskmr.formats.remote import without_secrets
from daskmr.run.signals import say

#: Enough for a scheduler that a script started on the line before.
CONNECT_SECONDS = 10
_CLOSE_SECONDS = 2
_TLS_ADVICE = "TLS takes Dask's settings distributed.comm.tls.ca-file, client.cert and client.key."


def names_a_scheduler(given: Any) -> bool:
    """Whether this is an address or a file, and not the name of one of Dask's local schedulers."""
    return isinstance(given, os.PathLike) or (
        isinstance(given, str) and (":" in given or _is_file_name(given))
    )


@contextmanager
def connected(where: str | os.PathLike[str]) -> Iterator[Any]:
    from distributed import Client

    is_file = isinstance(where, os.PathLike) or _is_file_name(where)
    address = _address_in(Path(where).expanduser()) if is_file else str(where)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # a bad address or bad TLS settings come as several kinds
        cause = error.__cause__ or error
        advice = f" {_TLS_ADVICE}" if address.startswith("tls://") else ""
        message = f"cannot reach the scheduler at {address}: {str(cause) or 'it does not answer'}.{advice}"
        raise ClusterError(without_secrets(message)) from None
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=_CLOSE_SECONDS)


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
