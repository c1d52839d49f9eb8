"""`sort`: a stable total order over any number of partitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.bag as db

from daskmr.bag import Bag, plan_of
from daskmr.formats.text.reader import TextReader
from daskmr.plan.steps import Read, Shuffle
from daskmr.shuffle.phases import Operation
from daskmr.tasks.sorting import SortLines, SortRecords


def sort(bag: db.Bag, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> Bag[Any]:
    """Sort a Bag of any size: `sorted(bag, key=key, reverse=reverse)`, in many partitions.

    Records with equal keys keep their order. Earlier functions of the Bag run once for each record.
    Lines straight from `read_text` are sorted as bytes, with no Python object for each.

    >>> from daskmr import from_sequence
    >>> sort(from_sequence(["pear", "fig", "plum"]), key=len, reverse=True).compute(scheduler="sync")
    ['pear', 'plum', 'fig']
    """
    source = plan_of(bag)
    reader = source.source.latest.read if isinstance(source, Read) else None
    operation: Operation = SortRecords(key, reverse)
    if isinstance(reader, TextReader) and key is None and not reverse:
        operation = SortLines(binary=reader.encoding is None)
    return Bag.of(Shuffle(name="sort", inputs=(source,), operation=operation, passes_rows_on=True))
