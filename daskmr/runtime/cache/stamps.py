"""Stamps: text that changes when something outside a job does. A stamp gives away nothing of a secret."""

from __future__ import annotations

import decimal
import glob
import hashlib
import locale
import os
import stat
import sys
import time
from collections.abc import Callable
from typing import Literal

Kind = Literal["file", "folder", "table", "path", "link", "status of", "access to", "variable", "setting"]

# A larger file counts by its size and times, and is not read again.
_MAX_HASHED_BYTES = 2**24


def _time_zone() -> object:
    return time.tzname, time.timezone, os.environ.get("TZ"), stamp("file", "/etc/localtime")


def _locale() -> object:
    chosen = sorted(item for item in os.environ.items() if item[0].startswith(("LC_", "LANG")))
    return locale.setlocale(locale.LC_ALL), locale.getpreferredencoding(False), chosen


#: What compiled code takes from the process, with no call that could be watched.
ALWAYS_READ: dict[str, Callable[[], object]] = {
    "time zone": _time_zone,
    "locale": _locale,
    "-O": lambda: sys.flags.optimize,
}
_SETTINGS = {**ALWAYS_READ, "working folder": os.getcwd, "hash seed": lambda: hash("daskmr")}


def decimal_settings() -> str:
    """This thread's decimal context, without the flags that arithmetic raises."""
    context = decimal.getcontext().copy()
    context.clear_flags()
    return repr(context)


def stamp(kind: Kind, name: str) -> str:
    try:
        return hashlib.sha256(ascii(_state(kind, name)).encode()).hexdigest()
    except (OSError, ValueError) as error:
        return type(error).__name__


def _state(kind: Kind, name: str) -> object:
    match kind:
        case "setting":
            return _SETTINGS[name]()
        case "variable":
            return sorted(os.environ) if name == "*" else os.environ.get(name)
        case "folder":
            with os.scandir(name) as entries:
                return sorted((entry.name, entry.is_dir(), entry.is_symlink()) for entry in entries)
        case "table":
            return [(path, stamp("path", path)) for path in sorted(_files_of_table(name))]
        case "access to":
            return [os.access(name, mode) for mode in (os.F_OK, os.R_OK, os.W_OK, os.X_OK)]
        case "link" if os.path.islink(name):
            return os.readlink(name)
    found = os.stat(name)
    if stat.S_ISDIR(found.st_mode) and kind != "status of":
        return "folder"
    if kind == "file" and stat.S_ISREG(found.st_mode) and found.st_size <= _MAX_HASHED_BYTES:
        with open(name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def _files_of_table(name: str) -> set[str]:
    """All that a library may read when it is given a file, a folder or a pattern."""
    matches = {name, *glob.glob(name, recursive=True, include_hidden=True)}
    walks = (walk for match in matches for walk in os.walk(match, followlinks=True))
    return matches | {os.path.join(folder, file) for folder, _, files in walks for file in files}
