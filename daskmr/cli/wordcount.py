"""`daskmr wordcount`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import daskmr as mr
from daskmr.cli.invocation import Invocation, job_options, text_options

if TYPE_CHECKING:
    from dask.bag import Bag

# Each map task sends on its whole vocabulary, so few large tasks do the least work.
_LARGEST_SPLIT = 2**30


@click.command("wordcount")
@job_options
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
        # Ties keep input order, which is word order unless words were sent to reducers by their hash.
        counts = (mr.sort(counts) if reducers else counts).topk(top, key=1)
    run.emit(counts)


def _lines(run: Invocation, encoding: str, errors: str) -> Bag:
    """What `read_text` gives, in larger splits where the number of workers is known."""
    from dask.system import CPU_COUNT

    from daskmr.io.formats.text.reader import TextReader
    from daskmr.io.storage.splits import choose_split_size, plan_splits

    reader, files = TextReader(encoding, errors), mr.list_files(run.inputs)
    workers = run.options.get("workers") or CPU_COUNT
    split_size = None if "scheduler" in run.options else choose_split_size(files, workers, _LARGEST_SPLIT)
    return mr.from_splits(
        reader, plan_splits(files, split_size, reader.can_split), files=files, name="read_text"
    )
