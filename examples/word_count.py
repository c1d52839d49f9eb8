"""Count each word.

daskmr run examples/word_count.py examples/data/text
"""

from collections.abc import Iterable, Iterator

import daskmr as mr


class WordCount(mr.Job):
    def mapper(self, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def reducer(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    combiner = reducer
