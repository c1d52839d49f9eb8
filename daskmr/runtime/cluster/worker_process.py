"""Tuning a process that is ours alone, and that runs one task at a time."""

from __future__ import annotations

import ctypes
import gc
import os
import sys

_MOST_FREED_BYTES = 64 * 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def collect_rarely() -> None:
    """Jobs make millions of tuples and few cycles, so the collector's usual pace is mostly waste."""
    gc.set_threshold(200_000, 20, 20)
    gc.enable()


def reuse_freed_memory(memory_limit: int) -> None:
    """Have glibc keep buffers of some megabytes, since fresh pages cost more than the work done in them."""
    is_set = any(name in os.environ for name in ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"))
    if sys.platform == "linux" and not is_set and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        kept = min(memory_limit // 16, _MOST_FREED_BYTES)
        set_option(_M_TRIM_THRESHOLD, kept)
        set_option(_M_MMAP_THRESHOLD, kept // 4)
