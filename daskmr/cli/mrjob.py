"""`daskmr mrjob`."""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace

import click

from daskmr.cli.invocation import Invocation, job_options
from daskmr.cli.job_files import load_class


class _WithJobOptions(click.Command):
    """Keeps what follows `--` for the job."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:cut])
        except click.NoSuchOption as error:
            raise click.UsageError(
                f"{error.format_message()}\nThe job's own options go after --.", ctx
            ) from None
        ctx.params["job_arguments"] = args[cut + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- JOB OPTIONS]"]


@click.command("mrjob", cls=_WithJobOptions)
@click.argument("target", metavar="JOB.PY[:CLASS]")
@job_options
def command(run: Invocation, target: str, job_arguments: list[str]) -> None:
    """Run the MRJob class in a file. An INPUT of - is standard input."""
    from daskmr.hadoop.mrjob_jobs import lines_of, loading_script, steps_of
    from daskmr.hadoop.output import write_output

    with redirect_stdout(sys.stderr):  # standard output is for records
        with loading_script(target, job_arguments) as base:
            kind = load_class(target, base)
        script = target.removesuffix(f":{kind.__name__}")
        steps = steps_of(kind, script, job_arguments, as_main=script == target, quiet=run.quiet)
    run = replace(run, options={**run.options, "name": kind.__name__})
    with _with_standard_input(run.inputs) as inputs:
        lines = lines_of(steps, inputs)
        if run.output is None:
            run.emit(lines)
        else:
            run.report(
                write_output(lines, run.output, steps[-1].properties, run.options, overwrite=run.overwrite)
            )


@contextmanager
def _with_standard_input(inputs: Sequence[str]) -> Iterator[Sequence[str]]:
    """Tasks can split a file and read it again, but not a pipe."""
    if "-" not in inputs:
        yield inputs
        return
    with tempfile.NamedTemporaryFile(prefix="stdin-") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        yield [copy.name if path == "-" else path for path in inputs]
