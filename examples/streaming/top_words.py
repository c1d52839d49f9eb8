"""The most used words of some text, as an mrjob job of two steps."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

from mrjob.job import MRJob
from mrjob.step import MRStep

Pairs = Iterator[tuple[Any, Any]]


class TopWords(MRJob):
    def configure_args(self) -> None:
        super().configure_args()
        self.add_passthru_arg("--top", type=int, default=10)

    def steps(self) -> list[MRStep]:
        return [
            MRStep(mapper=self.words, combiner=self.add_up, reducer=self.under_one_key),
            MRStep(reducer=self.most_used),
        ]

    def words(self, _: None, line: str) -> Pairs:
        for word in line.lower().split():
            yield word, 1

    def add_up(self, word: str, counts: Iterable[int]) -> Pairs:
        yield word, sum(counts)

    def under_one_key(self, word: str, counts: Iterable[int]) -> Pairs:
        self.increment_counter("Words", "Distinct")
        yield None, (sum(counts), word)

    def most_used(self, _: None, totals: Iterable[tuple[int, str]]) -> Pairs:
        for total, word in heapq.nlargest(self.options.top, totals):
            yield word, total


if __name__ == "__main__":
    TopWords.run()
