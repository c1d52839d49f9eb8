"""Imported by the process that embedded workers fork from, so that they start with all this done."""

from contextlib import suppress
from importlib import import_module

for module in ("daskmr.api.names", "daskmr.runtime.caching", "pyarrow.compute"):
    import_module(module)
with suppress(ImportError, OSError):  # a job can do without
    import_module("llvmlite.binding")
