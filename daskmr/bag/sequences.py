"""Records that the driver holds, as a step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from daskmr import context
from daskmr.data.batches import Placed, Places
from daskmr.data.pickling import chunked, estimate_bytes
from daskmr.errors import JobError, Place
from daskmr.plan.steps import Read
from daskmr.storage.sources import InputSource, Listing

#: Enough to share out slow functions, and few enough that the tasks cost little.
_USUAL_PARTITIONS, _PARTITION_BYTES = 100, 2**23


def sequence_step(
    records: list[Any], partition_size: int | None = None, npartitions: int | None = None
) -> Read:
    if (partition_size is not None and partition_size < 1) or (npartitions is not None and npartitions < 1):
        raise JobError("from_sequence: partition_size and npartitions must be at least 1")
    nbytes = estimate_bytes(records)
    if not partition_size:
        count = max(min(npartitions or max(_USUAL_PARTITIONS, nbytes // _PARTITION_BYTES), len(records)), 1)
        cuts = [-(-len(records) * number // count) for number in range(count)]
    else:
        cuts = list(range(0, len(records), partition_size))
    pieces = [_Slice(records[start:end], start) for start, end in pairwise([*cuts, len(records)])]
    listing = Listing(_Slice.batches, pieces, size=(len(records), nbytes))
    return Read(name="from_sequence", source=InputSource.fixed(listing))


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
