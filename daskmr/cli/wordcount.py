"""`daskmr wordcount`."""

from __future__ import annotations

import heapq
from functools import partial
from itertools import chain
from typing import Any

import click

import daskmr as mr
from daskmr.cli.invocation import Invocation, job_options, text_options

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
    lines = mr.read_text(
        run.inputs, encoding=encoding or "utf-8", errors=errors or "strict", split_size=_split_size(run)
    )
    counts = mr.count_words(lines, normalize=normalize, reducers=reducers)
    if top:
        most_used = partial(heapq.nsmallest, top, key=_rank)
        counts = counts.reduction(most_used, lambda parts: most_used(chain(*parts)), out_type=type(counts))
    run.emit(counts)


def _rank(pair: tuple[str, int]) -> Any:
    return -pair[1], pair[0]


def _split_size(run: Invocation) -> int | None:
    from dask.system import CPU_COUNT

    from daskmr.formats.splits import choose_split_size

    if "scheduler" in run.options:
        return None
    return choose_split_size(
        mr.list_files(run.inputs), run.options.get("workers") or CPU_COUNT, _LARGEST_SPLIT
    )
