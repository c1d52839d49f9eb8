"""Compiled kernels on disk: those that `daskmr compile` put in the install, and those that jobs compiled."""

from __future__ import annotations

import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import locket
import numpy as np
from platformdirs import user_cache_path

#: The folder's name has the number of its format: a SHA-256 of the file's name and code, then the code.
_FOLDER = "kernels-1"
#: A few megabytes, and the kernels of ten installs.
MOST_FILES = 1000
#: A process that holds the lock for longer has been suspended, so the others compile without it.
PATIENCE_SECONDS = 30.0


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


def made_once(name: str, make: Callable[[], bytes], *, wait: bool) -> bytes | None:
    """A missing kernel's code, which one process makes for all. None if another is at it, unless we `wait`.

    The system frees the lock when its holder dies. With no folder to write to, each process makes its own.
    """
    if (folder := own_folder()) is None:
        return make()
    lock = folder / f"{name}.lock"
    with ExitStack() as held:
        try:
            held.enter_context(locket.lock_file(str(lock), timeout=PATIENCE_SECONDS * wait))
        except locket.LockError:
            if not wait:
                return None
        except OSError:  # a file system may have no locks
            pass
        if (code := read(name)) is None:
            code = make()
            with suppress(OSError):
                write(folder, name, code)
    with suppress(OSError):
        (folder / f"{name}.charges").unlink(missing_ok=True)
        lock.unlink()  # whoever has it open finds the code
    return code


def charge(name: str, amount: int) -> None:
    """The sum of a kernel's charges is the size of a file, so that all may add to it at once."""
    if folder := own_folder():
        with suppress(OSError), open(folder / f"{name}.charges", "ab") as file:
            file.write(bytes(amount))


def charges(name: str) -> int:
    if folder := own_folder():
        with suppress(OSError):
            return (folder / f"{name}.charges").stat().st_size
    return 0


def read(name: str) -> bytes | None:
    """A kernel's code, if it is whole and no other user but root could have written it."""
    for folder in filter(_is_safe, chain([_installed()], _own_folders())):
        with suppress(OSError), open(folder / name, "rb") as file:
            content = file.read()
            if _is_private(os.fstat(file.fileno())) and content[:32] == _checksum(name, content[32:]):
                with suppress(OSError):
                    os.utime(file.name)  # the least recently used go first
                return content[32:]
    return None


def write(folder: Path, name: str, code: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(".draft", dir=folder)
    with open(descriptor, "wb") as file:
        file.write(_checksum(name, code) + code)
    os.chmod(draft, 0o644)  # the folder decides who may read it
    os.replace(draft, folder / name)
    with suppress(FileNotFoundError):  # another process is tidying up too
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
            old.unlink()


def own_folder() -> Path | None:
    """Where this user's jobs keep kernels. All installs and Python versions share it."""
    return next((folder for folder in _own_folders() if _can_write(folder, 0o700)), None)


def installed_folder() -> Path | None:
    """Where kernels are kept for every user of this install, if this user may write there."""
    return _installed() if _can_write(_installed(), 0o755) else None


def _installed() -> Path:
    return Path(sys.prefix, "share", "daskmr", _FOLDER)


def _own_folders() -> Iterator[Path]:
    yield user_cache_path("daskmr", appauthor=False) / _FOLDER
    with suppress(OSError):  # there may be no temporary folder either
        yield Path(tempfile.gettempdir(), f"daskmr-{_FOLDER}-of-{0 if os.name == 'nt' else os.geteuid()}")


def _checksum(name: str, code: bytes) -> bytes:
    """A damaged file would crash LLVM, and one that was renamed would be another kernel."""
    return hashlib.sha256(name.encode() + code).digest()


def _can_write(folder: Path, mode: int) -> bool:
    if folder.is_absolute():
        with suppress(OSError):
            folder.mkdir(mode, parents=True, exist_ok=True)
    return _is_safe(folder) and os.access(folder, os.W_OK)


def _is_safe(folder: Path) -> bool:
    """A user with no home gets a relative path. A link is not followed, as anyone can plant one in /tmp."""
    with suppress(OSError):
        return folder.is_absolute() and _is_private(folder.lstat())
    return False


def _is_private(status: os.stat_result) -> bool:
    """On Windows, the permissions of the user's profile and of the install see to this."""
    return os.name == "nt" or (status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022)
