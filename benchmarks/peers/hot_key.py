"""A job with no combiner, so that every value of the largest key goes through one reducer."""

from collections.abc import Iterable, Iterator

import daskmr as mr


class CountTheLetterE(mr.Job):
    def mapper(self, line: str) -> Iterator[tuple[str, str]]:
        key, _, text = line.partition("\t")
        yield key, text

    def reducer(self, key: str, texts: Iterable[str]) -> Iterator[tuple[str, int]]:
        yield key, sum(text.count("e") for text in texts)
