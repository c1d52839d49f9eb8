"""Calling a reducer on sorted groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import Any

from daskmr import counters
from daskmr.data.batches import AnyBatch
from daskmr.data.pickling import chunked
from daskmr.data.snapshots import snapshots
from daskmr.errors import JobError, blame, preview
from daskmr.shuffle.groups import Groups
from daskmr.tasks.mapping import as_generator


def reduce_groups(
    role: str, reducer: Callable[[Any, Any], Any], groups: Groups, *, copy: bool = True
) -> Iterator[AnyBatch]:
    """All that the reducer yields, in batches. One of our own, which reuses nothing, needs no `copy`."""
    records = chain.from_iterable(starmap(as_generator(reducer), groups))
    try:
        yield from chunked(snapshots(records) if copy else records)
    except JobError:
        raise
    except Exception as error:
        raise blame(role, error, [f"key: {preview(groups.key)}"]) from error


def reduce_output(batches: Iterable[AnyBatch]) -> Iterator[AnyBatch]:
    """Count a reduce task's output. Its counters are there even if it has none."""
    for name in (counters.REDUCE_GROUPS, counters.REDUCE_INPUT, counters.REDUCE_OUTPUT):
        counters.count(name, 0)
    for batch in batches:
        counters.count(counters.REDUCE_OUTPUT, len(batch))
        yield batch
