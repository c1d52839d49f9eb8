"""Imported by the process that embedded workers fork from, so that they start with all this done."""

import gc
from importlib import import_module

# Jobs make millions of tuples and lists and few cycles, so the collector's usual pace is mostly waste.
gc.set_threshold(200_000, 20, 20)

for module in ("daskmr.run.attempts", "daskmr.shuffle.graph"):
    import_module(module)
gc.freeze()
