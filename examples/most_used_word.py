"""Find the most used word, in two steps: count the words, then take the largest count.

daskmr run examples/most_used_word.py examples/data/text
"""

import re
from collections.abc import Iterable, Iterator

from dask.bag import Bag

import daskmr as mr

Count = tuple[str, int]


def words(line: str) -> Iterator[Count]:
    for word in re.findall(r"\w+", line.lower()):
        yield word, 1


def total(word: str, counts: Iterable[int]) -> Iterator[Count]:
    yield word, sum(counts)


def under_one_key(count: Count) -> Iterator[tuple[None, Count]]:
    yield None, count


def largest(key: None, counts: Iterable[Count]) -> Iterator[tuple[None, Count]]:
    yield key, max(counts, key=lambda count: count[1])  # of a tie, the first in the alphabet


class MostUsedWord(mr.Job):
    def __call__(self, lines: Bag) -> Bag:
        counts = mr.map_reduce(lines, words, total, combiner=total)
        return mr.map_reduce(counts, under_one_key, largest, combiner=largest).pluck(1)
