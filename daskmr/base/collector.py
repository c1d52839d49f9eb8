"""Sparing a short program the garbage collector's passes over the 120,000 objects of Dask, NumPy and Arrow.

They would take a fifth of a second while those are imported.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, which make no garbage."""
    if not gc.isenabled():
        yield
        return
    gc.collect(1)  # or the program's own young garbage would be taken for old below
    try:
        gc.disable()
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, and not through each of the others first
        gc.enable()
