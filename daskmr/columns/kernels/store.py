"""Compiled kernels on disk, in a folder of the user's own that all installs and Python versions share."""

from __future__ import annotations

import hashlib
import inspect
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
from platformdirs import user_cache_path

#: The folder's name has the number of its format: a SHA-256 of the file's name and code, then the code.
_FOLDER = "kernels-1"
#: A few megabytes, and the kernels of ten installs.
MOST_FILES = 1000


def fingerprint(*things: object) -> str:
    """Changes with any code or constant that these reach, as it was imported. Its source may have changed."""
    digest, seen = hashlib.sha256(), set[int]()
    for thing in things:
        for part in _described(thing, seen):
            digest.update(f"{part}\0".encode())
    return digest.hexdigest()[:24]


def _described(thing: object, seen: set[int]) -> Iterator[object]:
    thing = inspect.unwrap(thing) if callable(thing) else thing
    if isinstance(thing, FunctionType):
        yield thing.__qualname__
        if id(thing) not in seen:
            seen.add(id(thing))
            used = [thing.__globals__[name] for name in names_in(thing.__code__) if name in thing.__globals__]
            yield from _described((thing.__code__, getattr(thing, "returns", None), *used), seen)
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names, thing.co_argcount
        yield from _described(thing.co_consts, seen)
    elif isinstance(thing, tuple):
        yield len(thing)
        for item in thing:
            yield from _described(item, seen)
    elif isinstance(thing, frozenset):
        yield sorted(map(repr, thing))
    elif isinstance(thing, np.ndarray | np.generic):
        yield thing.dtype.str, thing.shape, thing.tobytes()
    else:
        yield thing.__name__ if isinstance(thing, ModuleType) else repr(thing)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def read(name: str) -> bytes | None:
    """A kernel's code, if it is whole and nobody else could have written it."""
    with suppress(OSError), open(_private_folder() / name, "rb") as file:
        content = file.read()
        if _is_private(os.fstat(file.fileno())) and content[:32] == _checksum(name, content[32:]):
            with suppress(OSError):
                os.utime(file.name)  # the least recently used go first
            return content[32:]
    return None


def write(name: str, code: bytes) -> None:
    """Keep a kernel's code. If that cannot be done, each process compiles for itself."""
    with suppress(OSError):
        folder = _private_folder(make=True)
        descriptor, draft = tempfile.mkstemp(".draft", dir=folder)
        with open(descriptor, "wb") as file:
            file.write(_checksum(name, code) + code)
        os.replace(draft, folder / name)
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
            old.unlink(missing_ok=True)


def _checksum(name: str, code: bytes) -> bytes:
    """A damaged file would crash LLVM, and one that was renamed would be another kernel."""
    return hashlib.sha256(name.encode() + code).digest()


def _private_folder(*, make: bool = False) -> Path:
    folder = user_cache_path("daskmr", appauthor=False) / _FOLDER
    if make and folder.is_absolute():
        folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (folder.is_absolute() and _is_private(folder.stat())):  # a user may have no home folder
        raise PermissionError(folder)
    return folder


def _is_private(status: os.stat_result) -> bool:
    """On Windows, the permissions of the user's profile see to this."""
    return os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
