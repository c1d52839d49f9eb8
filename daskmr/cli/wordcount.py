"""`daskmr wordcount`."""

from __future__ import annotations

import heapq
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

import daskmr as mr
from daskmr.cli.invocation import Invocation, job_options, text_options

if TYPE_CHECKING:
    from dask.bag import Bag

# Each map task sends on its whole vocabulary, so few large tasks do the least work.
_LARGEST_SPLIT = 2**30


@click.command("wordcount")
@partial(job_options, preload=["daskmr.operators.words"])
@click.option(
    "--top", metavar="N", type=click.IntRange(min=1), help="Only the N most used words, largest first."
)
@click.option("--reducers", metavar="N", type=click.IntRange(min=1), help="N parts, by Hadoop's hash.")
@click.option("--normalize", is_flag=True, help="Count runs of letters, in lower case.")
@text_options
def command(
    run: Invocation,
    top: int | None,
    reducers: int | None,
    normalize: bool,
    encoding: str | None,
    errors: str | None,
) -> None:
    """Count words, as Hadoop's WordCount does."""
    counts = mr.count_words(
        _lines(run, encoding or "utf-8", errors or "strict"), normalize=normalize, reducers=reducers
    )
    if top:
        most_used = partial(heapq.nsmallest, top, key=_rank)
        counts = counts.reduction(most_used, lambda parts: most_used(chain(*parts)), out_type=type(counts))
    run.emit(counts)


def _rank(pair: tuple[str, int]) -> Any:
    return -pair[1], pair[0]


def _lines(run: Invocation, encoding: str, errors: str) -> Bag:
    """What `read_text` gives, in larger splits where the number of workers is known."""
    from dask.system import CPU_COUNT

    from daskmr.formats.text.reader import TextReader
    from daskmr.operators.read_text import text_bag
    from daskmr.storage.splits import choose_split_size

    reader, files = TextReader(encoding, errors), mr.list_files(run.inputs)
    workers = run.options.get("workers") or CPU_COUNT
    split_size = None if "scheduler" in run.options else choose_split_size(files, workers, _LARGEST_SPLIT)
    return text_bag("read_text", files, reader, split_size)
