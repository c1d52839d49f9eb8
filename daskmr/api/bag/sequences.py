"""Records that the driver holds, as a step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from daskmr.base import context
from daskmr.base.errors import JobError, Place
from daskmr.columns.batches import Placed, Places
from daskmr.columns.sizes import chunked, estimate_bytes
from daskmr.io.storage.sources import InputSource, Listing
from daskmr.plan.steps import Read


def sequence_step(
    records: list[Any], partition_size: int | None = None, npartitions: int | None = None
) -> Read:
    if (partition_size is not None and partition_size < 1) or (npartitions is not None and npartitions < 1):
        raise JobError("from_sequence: partition_size and npartitions must be at least 1")
    if npartitions and not partition_size:
        slices = _in_slices(records, npartitions)
    else:
        size = partition_size or math.ceil(math.sqrt(len(records)) / 10) or 1
        slices = [_Slice(records[start : start + size], start) for start in range(0, len(records), size)]
    recut = None if npartitions or partition_size else partial(_in_slices, records)
    listing = Listing(_Slice.batches, slices, size=(len(records), estimate_bytes(records)), recut=recut)
    return Read(name="from_sequence", source=InputSource.fixed(listing))


def _in_slices(records: list[Any], most: int) -> list[_Slice]:
    count = max(min(most, len(records)), 1)
    cuts = [-(-len(records) * number // count) for number in range(count + 1)]
    return [_Slice(records[start:end], start) for start, end in pairwise(cuts)]


@dataclass(frozen=True)
class _Slice:
    records: list[Any]
    start: int

    def __str__(self) -> str:
        return f"records {self.start + 1:,} to {self.start + len(self.records):,} of a sequence"

    def batches(self) -> Iterator[Placed]:
        number = self.start + 1
        for chunk in chunked(self.records):
            context.current().input_read = (number - self.start - 1 + len(chunk)) / len(self.records)
            yield Placed(chunk, Places(Place("the sequence", number, "record"), range(len(chunk))))
            number += len(chunk)
