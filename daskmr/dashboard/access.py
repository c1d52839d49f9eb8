"""Who may open the embedded cluster's dashboard.

Loopback is open to every user of a machine, and the page shows input paths and the records that errors quote.
"""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from pathlib import Path

_LOCAL, _REMOTE, _OWNER = 1, 2, 7


def is_another_user(connection: socket.socket) -> bool:
    """Whether the other end of a loopback connection is neither this user's nor root's. Only Linux says."""
    theirs, ours = (f":{end[1]:04X}" for end in (connection.getpeername(), connection.getsockname()))
    owners = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(OSError):
            rows = map(str.split, Path(table).read_text().splitlines()[1:])
            owners |= {
                int(row[_OWNER])
                for row in rows
                if row[_LOCAL].endswith(theirs) and row[_REMOTE].endswith(ours)
            }
    return any(owner not in (0, os.geteuid()) for owner in owners)
