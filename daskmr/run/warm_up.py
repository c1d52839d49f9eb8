"""Imported by the process that embedded workers fork from, so that they start with all this done."""

import gc

import distributed  # noqa: F401

import daskmr.run.task
import daskmr.shuffle.graph  # noqa: F401

# Jobs make millions of tuples and lists and few cycles, so the collector's usual pace is mostly waste.
gc.freeze()
gc.set_threshold(200_000, 20, 20)
