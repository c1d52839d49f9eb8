"""Hadoop's word count, on the vector kernel."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import ClassVar

import numpy as np
import pyarrow as pa

from daskmr import context, counters
from daskmr.data import columns
from daskmr.data.batches import AnyBatch, Pairs, records_of
from daskmr.data.columns import Array, Strings
from daskmr.errors import JobError, preview
from daskmr.formats.text.blocks import TextBlock
from daskmr.shuffle.blocks import PARTITION, Block
from daskmr.shuffle.partitioners import hash_partitions
from daskmr.storage.partitions import Records, batches_of
from daskmr.tasks.accumulators import Grouping, merge_sorted, total
from daskmr.tasks.reducing import reduce_output

#: A task with less text than this is done before the kernel would have loaded.
KERNEL_BYTES = 2**19

_WORD = re.compile(rb"[^ \t\n\r\f]+")
_LETTERS = re.compile(r"[^\W\d_]+")
_COUNT = "0"
_TOKENS_AT_A_TIME = 2**16


@dataclass(frozen=True)
class CountWords:
    normalize: bool
    reducers: int | None

    combines: ClassVar = True

    def map(self, partition: Records, number: int, side: int) -> Iterator[Block]:
        for name in (counters.MAP_INPUT, counters.MAP_OUTPUT):
            counters.count(name, 0)
        for words, counts in _tallies(partition):
            if self.normalize:
                words, counts = _normalized(words, counts)
            counters.count(counters.MAP_OUTPUT, int(counts.sum()))
            counters.count(counters.COMBINE_INPUT, int(counts.sum()))
            counters.count(counters.COMBINE_OUTPUT, len(counts))
            routes = {PARTITION: hash_partitions(words, self.reducers)} if self.reducers else {}
            yield Block.of(words, **{_COUNT: counts}, **routes)

    def reduce(self, blocks: Iterator[Block], number: int) -> Iterator[AnyBatch]:
        totals = merge_sorted(blocks, [total])
        return reduce_output(Pairs(one.keys.view(pa.large_string()), one.columns[_COUNT]) for one in totals)


def _tallies(partition: Records) -> Iterator[tuple[Strings, Array]]:
    texts = map(_utf8, batches_of(partition))
    first, size = [], 0
    for text in texts:
        first.append(text)
        size += len(text)
        if size >= KERNEL_BYTES:
            break
    else:
        yield _tally_in_python(b" ".join(first))
        return
    from daskmr.data.word_table import WordTable

    table = WordTable(context.current().buffer_bytes)
    for text in chain(first, texts):
        yield from table.add(text)
    yield table.drain()


def _tally_in_python(text: bytes) -> tuple[Strings, Array]:
    seen = Counter(_WORD.findall(text))
    offsets = np.fromiter(accumulate(map(len, seen), initial=0), np.int64)
    return columns.strings(offsets, b"".join(seen)), np.fromiter(seen.values(), np.int64)


def _utf8(batch: AnyBatch) -> bytes:
    counters.count(counters.MAP_INPUT, len(batch))
    if isinstance(batch, TextBlock) and not batch.binary:
        return batch.data
    records = records_of(batch)
    try:
        return "\n".join(records).encode()
    except TypeError:
        wrong = next(record for record in records if not isinstance(record, str))
        raise JobError(
            f"count_words: expected text, but got the {type(wrong).__name__} {preview(wrong)}"
        ) from None
    except UnicodeEncodeError as error:
        raise JobError(f"count_words: the text is not valid Unicode: {error}") from None


def _normalized(tokens: Strings, counts: Array) -> tuple[Strings, Array]:
    """No run of letters crosses a separator, so it is enough to normalise each distinct token once."""
    pieces = [tokens[:0]]
    repeats: list[int] = []
    for start in range(0, len(tokens), _TOKENS_AT_A_TIME):
        some = tokens[start : start + _TOKENS_AT_A_TIME].view(pa.large_string()).to_pylist()
        found = [_LETTERS.findall(token.lower()) for token in some]
        pieces.append(pa.array([word for words in found for word in words], pa.large_binary()))
        repeats += map(len, found)
    words = pa.concat_arrays(pieces)
    if not len(words):
        return words, counts[:0]
    grouping = Grouping.by_hashing(words)
    return columns.take(words, grouping.firsts), total(np.repeat(counts, repeats), grouping)
