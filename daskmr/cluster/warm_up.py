"""Imported by the process that embedded workers fork from, so that they start with all this done."""

from importlib import import_module

for module in ("daskmr.run.attempts", "daskmr.shuffle.phases"):
    import_module(module)
