"""Rank pages by their links: one job for each round, until the ranks stop changing.

Each round reads the output of the one before. Counters tell the driver how much the ranks moved, and how
much rank sits on pages with no links, which the next round shares among all pages.

python examples/pagerank.py examples/data/links.csv ranks
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

from dask.bag import Bag

import daskmr as mr

DAMPING = 0.85
UNIT = 10**15  # counters hold whole numbers

Page = tuple[str, dict[str, Any]]


class Start(mr.Job):
    """From links to pages. Ranks are kept at an average of 1."""

    def mapper(self, link: dict[str, str]) -> Iterator[tuple[str, str | None]]:
        yield link["source"], link["target"]
        yield link["target"], None

    def reducer(self, page: str, targets: Iterable[str | None]) -> Iterator[Page]:
        yield counted(page, 1.0, sorted({target for target in targets if target is not None}), moved=1.0)


@dataclass
class Round(mr.Job):
    stranded_share: float

    def mapper(self, record: Page) -> Iterator[tuple[str, Any]]:
        page, state = record
        yield page, state
        for target in state["links"]:
            yield target, state["rank"] / len(state["links"])

    def reducer(self, page: str, values: Iterable[Any]) -> Iterator[Page]:
        received = self.stranded_share
        for value in values:
            if isinstance(value, dict):
                state = value
            else:
                received += value
        rank = 1 - DAMPING + DAMPING * received
        yield counted(page, rank, state["links"], moved=abs(rank - state["rank"]))


def counted(page: str, rank: float, links: list[str], moved: float) -> Page:
    mr.increment("PageRank", "pages")
    mr.increment("PageRank", "moved", round(moved * UNIT))
    mr.increment("PageRank", "stranded", 0 if links else round(rank * UNIT))
    return page, {"rank": rank, "links": links}


def pagerank(links: Bag, folder: str, tolerance: float = 1e-4, **options: Unpack[mr.RunOptions]) -> Bag:
    """`(page, rank)` pairs whose ranks add up to 1. The rounds are kept under `folder`."""
    pages, rounds = Start()(links), 0
    while True:
        totals = mr.write_jsonl(pages, f"{folder}/round-{rounds}", **options).counters["PageRank"]
        pages, rounds = mr.read_jsonl(f"{folder}/round-{rounds}"), rounds + 1
        if totals["moved"] / UNIT / totals["pages"] < tolerance:
            return pages.starmap(
                lambda page, state, count: (page, state["rank"] / count), count=totals["pages"]
            )
        pages = Round(totals["stranded"] / UNIT / totals["pages"])(pages)


if __name__ == "__main__":
    ranks = pagerank(mr.read_csv(sys.argv[1]), sys.argv[2])
    for page, rank in mr.compute(ranks.topk(10, key=1)).value:
        print(f"{rank:.3f}\t{page}")
