"""Imported by the process that embedded workers fork from, so that they start with all this done."""

from importlib import import_module

for module in ("daskmr.api", "daskmr.run.caching", "llvmlite.binding", "pyarrow.compute"):
    import_module(module)
