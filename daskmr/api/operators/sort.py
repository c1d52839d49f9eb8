"""`sort`: a stable total order over any number of partitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.bag as db

from daskmr.api.bag import Bag, plan_of
from daskmr.execution.keying import Keying
from daskmr.expressions.udf import Udf
from daskmr.plan.nodes import Sort


def sort(bag: db.Bag, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> Bag[Any]:
    """Sort a Bag of any size: `sorted(bag, key=key, reverse=reverse)`, in many partitions.

    Records with equal keys keep their order. Earlier functions of the Bag run once for each record.
    Lines straight from `read_text` are sorted as bytes, with no Python object for each.

    >>> from daskmr import from_sequence
    >>> sort(from_sequence(["pear", "fig", "plum"]), key=len, reverse=True).compute(scheduler="sync")
    ['pear', 'plum', 'fig']
    """
    keying = Keying("sort", Udf(key, role="key") if key else "record")
    return Bag.of(Sort(name="sort", inputs=(plan_of(bag),), keying=keying, reverse=reverse))
