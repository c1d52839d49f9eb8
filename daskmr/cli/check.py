"""`daskmr check`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from daskmr import context
from daskmr.cli.invocation import text_options
from daskmr.cli.job_files import load_job
from daskmr.errors import Place

if TYPE_CHECKING:
    from dask.bag import Bag


@click.command("check")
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
@text_options
def command(target: str, inputs: Sequence[str], sample: int, **reading: str | None) -> None:
    """Check that a job's answer does not depend on how it is run.

    Runs a sample with several partitionings, and with the combiner off, once and twice. Shows the first key
    whose answer changes, and then exits with status 1.
    """
    from daskmr.testing import CheckError, check_job

    try:
        with redirect_stdout(sys.stderr):  # the job may print
            job = load_job(target)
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
    from dask.task_spec import TaskRef

    from daskmr.run.session import compute
    from daskmr.stages import Stage, bag_of, require_bag

    taken: list[tuple[Place | None, Any]] = []
    for number in range(require_bag(bag).npartitions):
        more = bag_of(
            Stage("sample", "read", _take), [[TaskRef((bag.name, number)), count - len(taken)]], [bag]
        )
        taken += compute(more, scheduler="sync", quiet=True).value
        if len(taken) == count:
            break
    return taken


def _take(partition: Iterable[Any], count: int) -> list[tuple[Place | None, Any]]:
    from daskmr.storage.partitions import each_record

    task = context.current()
    records = islice(each_record(partition), count)
    return [(task.cursor.last()[0] if task.cursor else None, record) for record in records]
