"""Imported by the process that embedded workers fork from, so that they start with all this done."""

from importlib import import_module

for module in ("daskmr.api", "llvmlite.binding"):
    import_module(module)
