"""Sparing a short program the garbage collector's passes over the 120,000 objects of Dask, NumPy and Arrow.

They would take a fifth of a second while those are imported, and as long again at exit.
"""

from __future__ import annotations

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader
from itertools import compress
from types import CoroutineType, GeneratorType, ModuleType

#: Their finalizers close connections and free memory, as the end of the process does anyway.
_ONLY_RELEASING = frozenset(
    {
        "asyncio",
        "_asyncio",
        "distributed",
        "llvmlite",
        "multiprocessing",
        "socket",
        "ssl",
        "subprocess",
        "tornado",
    }
)
#: Compiled code can have finalizers that Python does not show. These packages have none that writes.
_COMPILED_AND_KNOWN = (sys.stdlib_module_names - {"_dbm", "_gdbm"}) | {
    *("_cffi_backend", "backports", "cryptography", "markupsafe", "msgpack", "numba"),
    *("numpy", "pandas", "psutil", "pyarrow", "tornado", "yaml"),
}


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, which make no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, and not through each of the others first
        if was_enabled:
            gc.enable()


def skip_last_collections() -> None:
    """At exit, unless anything awaits them: a file that was left open is flushed when it is collected."""
    with suppress(Exception):  # such as from a stream that was detached
        if _may_hide_finalizers():
            return
        everything = gc.get_objects()
        kinds = list(map(type, everything))
        finalized = {kind for kind in set(kinds) if hasattr(kind, "__del__")}
        if all(map(_is_finished, compress(everything, map(finalized.__contains__, kinds)))):
            gc.freeze()


def _may_hide_finalizers() -> bool:
    for name, module in list(sys.modules.items()):
        # Asking a lazy module for its loader would load it.
        loader = vars(module).get("__loader__") if type(module) is ModuleType else None
        if isinstance(loader, ExtensionFileLoader) and _package(name) not in _COMPILED_AND_KNOWN:
            return True
    # An open stream of Arrow's has a buffer.
    return "pyarrow" in sys.modules and sys.modules["pyarrow"].total_allocated_bytes() > 0


def _is_finished(thing: object) -> bool:
    if isinstance(thing, GeneratorType | CoroutineType):
        frame = thing.gi_frame if isinstance(thing, GeneratorType) else thing.cr_frame
        return frame is None or _package(frame.f_globals.get("__name__")) in _ONLY_RELEASING
    if type(thing) in (io.FileIO, io.BufferedReader, io.BytesIO, io.StringIO):  # which hold nothing back
        return True
    if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
        standard = (sys.stdout, sys.stderr)  # which Python flushes itself
        is_standard = any(thing is stream or thing is getattr(stream, "buffer", None) for stream in standard)
        return is_standard or thing.closed or not thing.writable()  # type: ignore[attr-defined]
    return _package(type(thing).__module__) in _ONLY_RELEASING


def _package(module: object) -> str:
    return str(module).partition(".")[0]
