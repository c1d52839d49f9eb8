"""`daskmr check`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from daskmr.base.errors import Place
from daskmr.cli.invocation import text_options
from daskmr.cli.job_files import JobCommand, load_job, set_option

if TYPE_CHECKING:
    from dask.bag import Bag


@click.command("check", cls=JobCommand)
@click.argument("target", metavar="JOB.PY[:CLASS]")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "--sample",
    metavar="N",
    type=click.IntRange(min=1),
    default=5_000,
    show_default=True,
    help="How many records to take from the start of the input.",
)
@set_option
@text_options
def command(
    target: str, inputs: Sequence[str], sample: int, settings: Sequence[str], **reading: str | None
) -> None:
    """Check that a job's answer does not depend on how it is run.

    Runs a sample with several partitionings, and with the combiner off, once and twice. Shows the first key
    whose answer changes, and then exits with status 1.
    """
    from daskmr.testing import CheckError, check_job

    try:
        with redirect_stdout(sys.stderr):  # the job may print
            job = load_job(target, settings)
            bag = job.read(inputs, **{name: value for name, value in reading.items() if value})
            taken = _first_records(bag, sample)
            trials = check_job(job, [record for _, record in taken], places=[place for place, _ in taken])
    except CheckError as error:
        click.echo(f"{type(job).__name__}: {error}")
        sys.exit(1)
    partitions = ", ".join(dict.fromkeys(str(trial.partitions) for trial in trials))
    combiner = ", with the combiner off, once and twice" if trials[-1].combiner != "off" else ""
    verdict = f"the same answer for {len(taken):,} records in {partitions} partitions{combiner}"
    click.echo(f"{type(job).__name__}: {verdict}.")


def _first_records(bag: Bag, count: int) -> list[tuple[Place | None, Any]]:
    """Records with their places. No more of the input is read than they need."""
    from daskmr.api.bag import plan_of
    from daskmr.plan.steps import Transform
    from daskmr.runtime.persisting import first_records

    step = Transform(name="sample", inputs=(plan_of(bag),), function=_with_places)
    return first_records(step, count, None, {"scheduler": "sync", "quiet": True})


def _with_places(partition: Iterable[Any], number: int) -> Iterator[list[tuple[Place | None, Any]]]:
    from daskmr.columns.batches import place_in, records_of
    from daskmr.io.storage.partitions import batches_of

    for batch in batches_of(partition):
        yield [(place_in(batch)(index), record) for index, record in enumerate(records_of(batch))]
