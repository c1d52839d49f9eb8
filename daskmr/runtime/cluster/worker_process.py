"""Tuning a process that is ours alone, and that runs one task at a time."""

from __future__ import annotations

import ctypes
import gc
import mmap
import os
import sys

_MOST_FREED_BYTES = 64 * 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MADV_HUGEPAGE = 14


def collect_rarely() -> None:
    """Jobs make millions of tuples and few cycles, so the collector's usual pace is mostly waste."""
    gc.set_threshold(200_000, 20, 20)
    gc.enable()


def reuse_freed_memory(memory_limit: int) -> None:
    """Have glibc keep buffers of some megabytes, since fresh pages cost more than the work done in them."""
    is_set = any(name in os.environ for name in ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"))
    if sys.platform == "linux" and not is_set and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        kept = min(memory_limit // 16, _MOST_FREED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, kept)
        libc.mallopt(_M_MMAP_THRESHOLD, kept // 4)
        _ask_for_huge_pages(libc, kept // 5)


def _ask_for_huge_pages(libc: ctypes.CDLL, piece: int) -> None:
    """For the next four pieces of the heap. Faults on small pages would take a tenth of a short job."""
    libc.malloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(piece)
    starts = list(filter(None, (libc.malloc(size) for _ in range(4))))
    for start in starts:
        libc.madvise(ctypes.c_void_p(start - start % mmap.PAGESIZE), size, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
